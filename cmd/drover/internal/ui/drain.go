package ui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

// trackerForm begins the form for an action on the tracker that a request names.
func trackerForm(r *http.Request, action, button string) *confirmation {
	return &confirmation{
		Path: trackerURL(r.PathValue("tracker")) + "/" + action, Back: origin(r), Button: button, Fields: url.Values{"from": {r.FormValue("from")}},
	}
}

// origin returns the page on which an action on a tracker began.
func origin(r *http.Request) string {
	if r.FormValue("from") == "tracker" {
		return trackerURL(r.PathValue("tracker"))
	}
	return "/trackers"
}

// target returns what a form acts on: its tracker or, if that box is ticked, a host. The host is given by its own
// name, since the cluster would take a tracker's name for a host's if there is such a host.
func target(r *http.Request) (name string, isHost bool) {
	host := r.PostFormValue("host")
	return cmp.Or(host, r.PathValue("tracker")), host != ""
}

func (s *Server) askDrain(ctx context.Context, r *http.Request, _ *api.StatusResponse) (*page, error) {
	if err := s.requireAdmin("drain a tracker"); err != nil {
		return nil, err
	}
	detail, err := s.client.Tracker(ctx, r.PathValue("tracker"))
	if err != nil {
		return nil, err
	}
	t, c := detail.Tracker, trackerForm(r, "drain", "Drain")
	c.Destructive = true
	if t.DrainedBy != "" {
		c.Button, c.Fields["now"] = "End its tasks", []string{"on"}
		c.Consequences = []string{fmt.Sprintf("Its attempts are ended within their --kill-grace, and run elsewhere without using a retry. It has %s now.", present.Plural(t.Attempts, "attempt"))}
		return c.page("End the tasks of tracker %s?", t.Name), nil
	}
	c.Consequences = []string{fmt.Sprintf("It takes no more work until it is resumed, also after a restart. It has %s now.", present.Plural(t.Attempts, "attempt"))}
	c.Options = []checkbox{{"now", "on", "End its attempts now, within their --kill-grace, rather than let them finish"}, {"host", t.Host, "Drain every tracker on " + t.Host}}
	return c.page("Drain tracker %s?", t.Name), nil
}

func (s *Server) drain(ctx context.Context, r *http.Request) (string, error) {
	name, isHost := target(r)
	_, err := s.client.Drain(ctx, &api.DrainTrackersRequest{Name: name, Host: isHost, Now: r.PostFormValue("now") != ""})
	return origin(r), err
}

func (s *Server) askResume(ctx context.Context, r *http.Request, _ *api.StatusResponse) (*page, error) {
	if err := s.requireAdmin("resume a tracker"); err != nil {
		return nil, err
	}
	detail, err := s.client.Tracker(ctx, r.PathValue("tracker"))
	if err != nil && !errors.Is(err, client.ErrNotFound) { // a drained tracker may be absent
		return nil, err
	}
	t, name, c := detail.GetTracker(), clip(100, r.PathValue("tracker")), trackerForm(r, "resume", "Resume")
	c.Consequences = []string{"Then " + present.Resumed(name, t) + "."}
	if t != nil {
		c.Options = []checkbox{{"host", t.Host, "Resume every tracker on " + t.Host}}
	}
	return c.page("Resume tracker %s?", name), nil
}

func (s *Server) resume(ctx context.Context, r *http.Request) (string, error) {
	name, isHost := target(r)
	_, err := s.client.Resume(ctx, &api.ResumeTrackersRequest{Name: name, Host: isHost})
	return origin(r), err
}
