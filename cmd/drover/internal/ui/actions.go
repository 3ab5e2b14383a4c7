package ui

import (
	"context"
	"errors"
	"fmt"
	"net/http"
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
	// Options are checkboxes: their names, and what they do.
	Options []present.Fact
	// Key makes a second POST of the form create nothing.
	Key string
}

func (c *confirmation) page(question string, args ...any) *page {
	return &page{Title: fmt.Sprintf(question, args...), template: "confirm", Body: c, NoRefresh: true}
}

func (s *Server) perform(do change) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		// Closing the tab must not leave an action half done.
		next, err := do(context.WithoutCancel(r.Context()), r)
		if errors.Is(err, client.ErrNoAnswer) {
			err = fmt.Errorf("%w. It may or may not have been done; reloading this page to send it again is safe", err)
		}
		if err != nil {
			s.renderError(w, r, err)
			return
		}
		http.Redirect(w, r, next, http.StatusSeeOther)
	}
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
		Consequences: []string{fmt.Sprintf("It takes no more work until it is resumed, also after a restart. It has %s now.", present.Plural(t.Attempts, "attempt"))},
		Options:      []present.Fact{{"now", "End its attempts now, within their --kill-grace, rather than let them finish"}, {"host", "Drain every tracker on " + t.Host}},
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
		Consequences: []string{"It takes work again."}, Options: []present.Fact{{"host", "Resume every tracker on its host"}},
	}
	return c.page("Resume tracker %s?", clip(100, name)), s.requireAdmin("resume a tracker")
}

func (s *Server) resume(ctx context.Context, r *http.Request) (string, error) {
	_, err := s.client.Resume(ctx, &api.ResumeTrackersRequest{Name: r.PathValue("tracker"), Host: r.PostFormValue("host") != ""})
	return "/trackers", err
}
