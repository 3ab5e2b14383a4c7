package ui

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"html/template"
	"io"
	"io/fs"
	"net/http"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

const (
	// statusTimeout is how long a cluster may be silent before a page says so.
	statusTimeout = 2 * time.Second
	// leaderCheck is how often a page that is slow to load asks whether there is still a leader.
	leaderCheck = 500 * time.Millisecond
	// electionCheck is how often an action that waits for an election asks whether that is over.
	electionCheck = 100 * time.Millisecond
	// refreshHeader marks the script's requests.
	refreshHeader = "Drover-Refresh"
)

// A page is a template, and what to fill it with.
type page struct {
	Title    string
	Body     any
	template string
	// code is the HTTP status, if that is not 200.
	code int
	// NoRefresh means that the page does not refresh itself. It then does not show the
	// cluster's health, which would go out of date.
	NoRefresh bool
	// Outage, if set, is why nothing that is known of the cluster can be trusted.
	Outage *outage
}

// An outage is a cluster with no leader, or none within reach.
type outage struct {
	Headline string
	Details  []string
}

// A view loads a page from a cluster that has a leader.
type view func(ctx context.Context, r *http.Request, status *api.StatusResponse) (*page, error)

func (s *Server) status(ctx context.Context) (*api.StatusResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	return s.client.Status(ctx)
}

// awaitLeader is like status, but asks again during an election, until the time is up.
func (s *Server) awaitLeader(ctx context.Context) (*api.StatusResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	status, err := s.client.Status(ctx)
	for err == nil && status.Leader == "" && wait.For(ctx, electionCheck) {
		if later, err := s.client.Status(ctx); err == nil {
			status = later
		}
	}
	return status, err
}

// whileLed calls work, and cancels it if check finds that the cluster has no leader. It then returns the outage page.
// Without this the client would wait for a leader, and the browser would go on showing the old page as if it
// were current.
func whileLed(ctx context.Context, check func(context.Context) (*api.StatusResponse, error), work func(context.Context)) (lost *page) {
	ctx, cancel := context.WithCancel(ctx)
	var watch sync.WaitGroup
	watch.Go(func() {
		for wait.For(ctx, leaderCheck) {
			if status, err := check(ctx); status.GetLeader() == "" && ctx.Err() == nil {
				lost = leaderlessPage(status, err)
				cancel()
			}
		}
	})
	work(ctx)
	cancel()
	watch.Wait()
	return lost
}

// show serves a view, or an outage page if the cluster has no leader or loses it while the
// view loads.
func (s *Server) show(load view) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var p *page
		status, err := s.status(r.Context())
		if status.GetLeader() == "" {
			p = leaderlessPage(status, err)
		} else if lost := whileLed(r.Context(), s.status, func(ctx context.Context) { p, err = load(ctx, r, status) }); lost != nil {
			p = lost
		} else if err != nil {
			p = errorPage(err)
		}
		if p.Outage != nil && r.URL.Path == "/" { // the cluster's page is the place to see an outage, so it is no error there
			p.template, p.code = "leaderless", http.StatusOK
		}
		s.render(w, r, status, p)
	}
}

// leaderlessPage returns the outage page. It takes the status from a jobtracker that knows no
// leader, or the error if none answered.
func leaderlessPage(status *api.StatusResponse, err error) *page {
	p := &page{Title: "No leader", template: "outage", Body: status.GetJobtrackers(), code: http.StatusServiceUnavailable}
	switch {
	case err == nil:
		p.Outage = &outage{"No leader: an election is under way, or the cluster has no quorum", status.Warnings}
	case errors.Is(err, client.ErrNoAnswer):
		p.Outage = &outage{"No jobtracker answers: the cluster is out of reach, or has no quorum", []string{err.Error()}}
	default:
		return errorPage(err)
	}
	return p
}

// A refusal is an error in a request that the UI finds by itself, with its HTTP status.
type refusal struct {
	code    int
	message string
}

func (r *refusal) Error() string { return r.message }

func notFound(format string, args ...any) error {
	return &refusal{http.StatusNotFound, fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) error {
	return &refusal{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

func conflict(format string, args ...any) error {
	return &refusal{http.StatusConflict, fmt.Sprintf(format, args...)}
}

func errorPage(err error) *page {
	p := &page{Title: "That did not work", template: "error", Body: err.Error(), code: http.StatusBadGateway}
	if own, ok := errors.AsType[*refusal](err); ok {
		p.code = own.code
	}
	switch {
	case errors.Is(err, client.ErrNotFound), p.code == http.StatusNotFound:
		p.Title, p.code = "Not found", http.StatusNotFound
	case errors.Is(err, client.ErrRefused), p.code == http.StatusForbidden:
		p.Title, p.code = "Refused", http.StatusForbidden
	case errors.Is(err, client.ErrNoAnswer):
		p.Title, p.code = "No answer", http.StatusGatewayTimeout
	}
	return p
}

// A frame is what the layout shows: a page, and what surrounds every one.
type frame struct {
	*page
	Section string
	Status  *api.StatusResponse
	Caller  identity.Identity
	Time    string
}

func (s *Server) render(w http.ResponseWriter, r *http.Request, status *api.StatusResponse, p *page) {
	section, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	var html bytes.Buffer
	if err := s.templates[p.template].Execute(&html, frame{p, section, status, s.caller, time.Now().Format(time.TimeOnly)}); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	if r.Header.Get(refreshHeader) == "" { // or a browser would log every second of an outage as an error
		w.WriteHeader(cmp.Or(p.code, http.StatusOK))
	}
	// The templates have escaped markup. This escapes control and other invisible characters.
	_, _ = io.WriteString(w, escapeInvisible(html.String())) // the browser may have left
}

// renderError shows an error on a page that does not refresh itself, since that would repeat
// the request.
func (s *Server) renderError(w http.ResponseWriter, r *http.Request, err error) {
	p := errorPage(err)
	p.NoRefresh = true
	s.render(w, r, nil, p)
}

// parseTemplates returns each page's template, inside the layout, by its name.
func parseTemplates() map[string]*template.Template {
	layout := template.Must(template.New("layout.html").Funcs(formats).ParseFS(files, "templates/*.html"))
	names, _ := fs.Glob(files, "templates/pages/*.html") // the pattern is good
	all := map[string]*template.Template{}
	for _, name := range names {
		all[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(layout.Clone()).ParseFS(files, name))
	}
	return all
}
