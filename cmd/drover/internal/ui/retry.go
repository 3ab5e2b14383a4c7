package ui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/jobspec"
	"github.com/drover/drover/node/launch"
)

// A retryOffer is how a job's owner can run it again. At most one field is set.
type retryOffer struct {
	// Button means that the UI can make the retry.
	Button bool
	// Made is the id of the job's first retry.
	Made string
	// Command is what makes the retry if that needs files or secrets, which the UI cannot give.
	Command string
	// Refusal names the jobs to retry first.
	Refusal string
}

// offerRetry takes a nil spec for a job that has left no record.
func offerRetry(why *api.ExplainJobResponse, spec *model.JobSpec, related *api.RelatedJobs) retryOffer {
	switch retries, command := related.GetRetries().GetJobs(), present.RetryCommand(why, spec); {
	case len(retries) > 0:
		return retryOffer{Made: retries[0].Id}
	case command == "":
		return retryOffer{Refusal: present.When(launch.NeedsRetry(why), why.RetryRefusal)}
	case present.RetiredFlags(why.Job, spec) != "":
		return retryOffer{Command: command}
	default:
		return retryOffer{Button: true}
	}
}

// A retryCandidate is a job that the UI can retry, or that has a retry already.
type retryCandidate struct {
	job     *api.Job
	spec    *model.JobSpec
	related *api.RelatedJobs
	retryOffer
}

func (s *Server) jobToRetry(ctx context.Context, r *http.Request) (c retryCandidate, err error) {
	if c.job, err = s.ownJob(ctx, r, "retry it"); err != nil {
		return c, err
	}
	why, err := s.client.Explain(ctx, c.job.Id)
	if err != nil {
		return c, err
	}
	if c.spec, err = s.client.Spec(ctx, c.job.Id); err != nil {
		return c, err
	}
	if c.related, err = s.client.Related(ctx, c.job.Id); err != nil {
		return c, err
	}
	switch c.retryOffer = offerRetry(why, c.spec, c.related); {
	case c.Button, c.Made != "":
		return c, nil
	case c.Command != "":
		return c, conflict("%s was retired, and the history keeps no shipped files or secrets; give them again in a terminal: %s", c.job.Id, c.Command)
	case !launch.NeedsRetry(why):
		return c, conflict("only a job that failed or was killed, or has lost results, can be retried, and the state of %s is %s", c.job.Id, present.Lower(c.job.State))
	default:
		return c, conflict("%s", cmp.Or(c.Refusal, "the history has no whole record of "+c.job.Id+", so it cannot be retried; submit it anew"))
	}
}

func (s *Server) askRetry(ctx context.Context, r *http.Request, _ *api.StatusResponse) (*page, error) {
	old, err := s.jobToRetry(ctx, r)
	if err != nil {
		return nil, err
	}
	job := old.job
	c := &confirmation{Path: jobURL(job.Id) + "/retry", Back: jobURL(job.Id), Job: job}
	if old.Made != "" {
		c.Consequences = []string{"If its retry does not succeed, retry that."}
		c.Affected = []present.LinkList{present.SampleLinks("retried by", old.related.Retries)}
		return c.page("%s has been retried", job.Id), nil
	}

	c.Button, c.Consequences = "Retry the job", []string{"A new job runs the tasks that did not succeed or whose results are gone, and keeps the results of the rest."}
	if job.Maps != nil {
		c.Consequences = []string{"A new job runs all the maps and reduces again."}
	}
	if output := present.OutputFolder(old.spec); output != "" {
		c.Consequences = append(c.Consequences, fmt.Sprintf("It publishes to %s, which must be within reach of this machine.", output))
	}
	return c.page("Retry %s?", job.Id), nil
}

// retry makes at most one retry of a job, however often its form is sent.
func (s *Server) retry(ctx context.Context, r *http.Request) (string, error) {
	old, err := s.jobToRetry(ctx, r)
	if err != nil || old.Made != "" {
		return jobURL(old.Made), err
	}
	// Two requests that both get this far have the same key.
	retry, err := launch.Launcher{Client: s.client}.Retry(ctx, old.job, old.spec, jobspec.New(), "web retry of "+old.job.Id)
	if errors.Is(err, jobspec.ErrOutputExists) {
		err = conflict("%v", err)
	}
	return jobURL(retry.ID), err
}
