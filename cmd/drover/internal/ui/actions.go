package ui

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
	"github.com/drover/drover/node/jobspec"
	"github.com/drover/drover/node/launch"
	"github.com/drover/drover/node/storage"
)

// An action has one URL. A GET of it asks whether to go on, and a POST does.
type action struct {
	ask view
	do  deed
}

// A deed changes the cluster, and returns the URL of the page that shows the result.
type deed func(ctx context.Context, r *http.Request) (string, error)

// A confirmation is the form that leads to a deed.
type confirmation struct {
	// Path is the action's, with any job's whole id, and Back is where Cancel leads.
	Path, Back  string
	Button      string
	Destructive bool
	// Job is what it is about, if that is no tracker.
	Job          *api.Job
	Consequences []string
	// Options are checkboxes: their names, and what they do.
	Options []fact
	// Key makes a second POST of the form create nothing.
	Key string
}

func (c *confirmation) page(question string, args ...any) *page {
	return &page{Title: fmt.Sprintf(question, args...), template: "confirm", Body: c, Still: true}
}

func (s *Server) perform(do deed) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// Closing the tab must not leave a deed half done.
		next, err := do(context.WithoutCancel(r.Context()), r)
		if errors.Is(err, client.ErrNoAnswer) {
			err = fmt.Errorf("%w. It may or may not have been done; reloading this page to send it again is safe", err)
		}
		if err != nil {
			p := errorPage(err)
			p.Still = true
			s.render(w, r, nil, p)
			return
		}
		http.Redirect(w, r, next, http.StatusSeeOther)
	}
}

// requireOwner and requireAdmin refuse early what the cluster would.
func (s *Server) requireOwner(job *api.Job, what string) error {
	if s.owns(job) {
		return nil
	}
	return s.denied("%s belongs to %s, and only they or an admin may %s", job.Id, job.User, what)
}

func (s *Server) requireAdmin(what string) error {
	if s.isAdmin() {
		return nil
	}
	return s.denied("only an admin may %s", what)
}

func (s *Server) denied(format string, args ...any) error {
	return &refusal{http.StatusForbidden, fmt.Sprintf("%s; this UI has the key of %s, with the role %s, so start `drover ui` with another --key",
		fmt.Sprintf(format, args...), s.caller.Name, s.caller.Role)}
}

func (s *Server) ownJob(ctx context.Context, r *http.Request, what string) (*api.Job, error) {
	job, err := s.job(ctx, r)
	if err != nil {
		return nil, err
	}
	return job, s.requireOwner(job, what)
}

func (s *Server) askKill(ctx context.Context, r *http.Request, _ *api.StatusResponse) (*page, error) {
	job, err := s.ownJob(ctx, r, "kill it")
	if err != nil {
		return nil, err
	} else if job.State.Finished() {
		return nil, &refusal{http.StatusConflict, fmt.Sprintf("%s has ended (%s), so there is nothing to kill", job.Id, lower(job.State))}
	}
	c := &confirmation{Path: jobURL(job.Id) + "/kill", Back: jobURL(job.Id), Button: "Kill the job", Destructive: true, Job: job}
	c.Consequences = []string{"Its running tasks are ended, and its pending ones never start. You can retry it afterwards."}
	return c.page("Kill %s?", job.Id), nil
}

func (s *Server) kill(ctx context.Context, r *http.Request) (string, error) {
	job, err := s.job(ctx, r)
	if err == nil {
		job, err = s.client.Kill(ctx, job.Id)
	}
	return jobURL(job.GetId()), err
}

func (s *Server) jobToRetry(ctx context.Context, r *http.Request) (*api.Job, *model.JobSpec, error) {
	job, err := s.ownJob(ctx, r, "retry it")
	if err != nil {
		return nil, nil, err
	} else if !launch.Retriable(job) {
		return nil, nil, &refusal{http.StatusConflict, fmt.Sprintf("only a job that failed or was killed can be retried, and the state of %s is %s", job.Id, lower(job.State))}
	}
	spec, err := s.client.Spec(ctx, job.Id)
	return job, spec, err
}

func (s *Server) askRetry(ctx context.Context, r *http.Request, _ *api.StatusResponse) (*page, error) {
	job, spec, err := s.jobToRetry(ctx, r)
	if err != nil {
		return nil, err
	}
	c := &confirmation{Path: jobURL(job.Id) + "/retry", Back: jobURL(job.Id), Button: "Retry the job", Job: job, Key: rand.Text()}
	c.Consequences = []string{"A new job runs the tasks that did not succeed, and keeps the results of the rest."}
	if job.Maps != nil {
		c.Consequences = []string{"A new job runs all the maps and reduces again."}
	}
	if output := spec.GetOutput(); output != nil {
		c.Consequences = append(c.Consequences, fmt.Sprintf("It publishes to %s, which must be within reach of this machine.", storage.Display(output.Url)))
	}
	return c.page("Retry %s?", job.Id), nil
}

func (s *Server) retry(ctx context.Context, r *http.Request) (string, error) {
	job, spec, err := s.jobToRetry(ctx, r)
	if err != nil {
		return "", err
	}
	retry, err := launch.Launcher{Client: s.client}.Retry(ctx, job, spec, jobspec.New(), r.PostFormValue("key"))
	if errors.Is(err, jobspec.ErrOutputExists) {
		err = &refusal{http.StatusConflict, err.Error()}
	}
	return jobURL(retry.ID), err
}

func (s *Server) askDrain(ctx context.Context, r *http.Request, _ *api.StatusResponse) (*page, error) {
	if err := s.requireAdmin("drain a tracker"); err != nil {
		return nil, err
	}
	detail, err := s.client.Tracker(ctx, r.PathValue("tracker"))
	if err != nil {
		return nil, err
	}
	t := detail.Tracker
	c := &confirmation{
		Path: trackerURL(t.Name) + "/drain", Back: "/trackers", Button: "Drain", Destructive: true,
		Consequences: []string{fmt.Sprintf("It takes no more work until it is resumed, also after a restart. It has %s now.", plural(t.Attempts, "attempt"))},
		Options:      []fact{{"now", "End its attempts at once, rather than let them finish"}, {"host", "Drain every tracker on " + t.Host}},
	}
	return c.page("Drain tracker %s?", t.Name), nil
}

func (s *Server) drain(ctx context.Context, r *http.Request) (string, error) {
	_, err := s.client.Drain(ctx, &api.DrainTrackersRequest{Name: r.PathValue("tracker"), Host: r.PostFormValue("host") != "", Now: r.PostFormValue("now") != ""})
	return "/trackers", err
}

// askResume does not look the tracker up, since a drained one may be absent.
func (s *Server) askResume(_ context.Context, r *http.Request, _ *api.StatusResponse) (*page, error) {
	name := r.PathValue("tracker")
	c := &confirmation{
		Path: trackerURL(name) + "/resume", Back: "/trackers", Button: "Resume",
		Consequences: []string{"It takes work again."}, Options: []fact{{"host", "Resume every tracker on its host"}},
	}
	return c.page("Resume tracker %s?", clip(100, name)), s.requireAdmin("resume a tracker")
}

func (s *Server) resume(ctx context.Context, r *http.Request) (string, error) {
	_, err := s.client.Resume(ctx, &api.ResumeTrackersRequest{Name: r.PathValue("tracker"), Host: r.PostFormValue("host") != ""})
	return "/trackers", err
}
