package ui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

// An action is something that the user can do to the cluster, such as to kill a job. A GET of
// its URL asks for confirmation, and a POST performs it.
type action struct {
	ask view
	do  change
}

// A change performs an action, and returns the URL of the page that shows the result.
type change func(ctx context.Context, r *http.Request) (string, error)

// A confirmation is the form that asks whether to perform an action.
type confirmation struct {
	// Path is the action's URL, with the full id of any job in it. Back is where Cancel leads.
	Path, Back string
	// Button is "" if there is nothing to confirm.
	Button      string
	Destructive bool
	// Job is the job to act on, or nil if the action is on a tracker or a schedule.
	Job          *api.Job
	Consequences []string
	// Affected are the other jobs that the action changes.
	Affected []present.LinkList
	Options  []checkbox
	// Fields are sent with the form, unseen.
	Fields url.Values
}

type checkbox struct{ Name, Value, Label string }

func (c *confirmation) page(question string, args ...any) *page {
	return &page{Title: fmt.Sprintf(question, args...), template: "confirm", Body: c, NoRefresh: true}
}

// perform serves the POST of an action. It waits out a short election, but not an outage.
func (s *Server) perform(do change) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx := context.WithoutCancel(r.Context()) // closing the tab must not leave an action half done
		if status, err := s.awaitLeader(ctx); status.GetLeader() == "" {
			s.offerAgain(w, r, leaderlessPage(status, err), "Nothing was done")
			return
		}
		var next string
		var err error
		lost := whileLed(ctx, s.awaitLeader, func(ctx context.Context) { next, err = do(ctx, r) })
		switch {
		case err == nil:
			http.Redirect(w, r, next, http.StatusSeeOther)
		case lost != nil, errors.Is(err, client.ErrNoAnswer):
			s.offerAgain(w, r, cmp.Or(lost, leaderlessPage(nil, err)), "It may or may not have been done")
		default:
			s.renderError(w, r, err)
		}
	}
}

// offerAgain shows an outage, with a form that repeats the request.
func (s *Server) offerAgain(w http.ResponseWriter, r *http.Request, p *page, title string) {
	if p.NoRefresh = true; p.Outage != nil {
		_ = r.ParseForm() // a form that cannot be read has no fields to repeat
		p.Title, p.template, p.Body = title, "confirm", &confirmation{
			Path: r.URL.EscapedPath(), Back: "/", Button: "Try again", Fields: r.PostForm,
			Consequences: []string{"It is safe to try again, once the cluster has a leader."},
		}
	}
	s.render(w, r, nil, p)
}

// requireOwner and requireAdmin refuse what the cluster would refuse, before the user is asked
// to confirm it.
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
	switch {
	case err != nil:
		return nil, err
	case job.State.Finished():
		return nil, conflict("%s has ended (%s), so there is nothing to kill", job.Id, present.Lower(job.State))
	case job.Stopping:
		return nil, conflict("%s", present.Stopping(job))
	}
	c := &confirmation{Path: jobURL(job.Id) + "/kill", Back: jobURL(job.Id), Button: "Kill the job", Destructive: true, Job: job}
	c.Consequences = []string{"Its running tasks are ended, and its pending ones never start. You can retry it afterwards."}
	downstream, err := s.client.Downstream(ctx, job.Id)
	if err != nil {
		return nil, err
	}
	c.Affected = slices.DeleteFunc([]present.LinkList{
		present.SampleLinks("also kills", downstream.GetWouldEnd()),
		present.SampleLinks("skips waiting tasks of", downstream.GetWouldSkip()),
	}, present.LinkList.IsEmpty)
	return c.page("Kill %s?", job.Id), nil
}

func (s *Server) kill(ctx context.Context, r *http.Request) (string, error) {
	job, err := s.job(ctx, r)
	if err == nil {
		job, err = s.client.Kill(ctx, job.Id)
	}
	return jobURL(job.GetId()), err
}
