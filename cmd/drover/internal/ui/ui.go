// Package ui serves Drover's web pages, on loopback, to the one person who has its token. It
// calls the cluster through the public client, so it can do just what that person's key can.
//
// Every page is rendered on the server, and works without JavaScript. The one script fetches
// the page again and patches in what differs. A page shows only fresh data from a cluster that
// has a leader, and the cost of making it does not grow with the size of a job.
package ui

import (
	"context"
	"crypto/rand"
	"embed"
	"errors"
	"fmt"
	"html/template"
	"net"
	"net/http"
	"time"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

//go:embed static templates
var files embed.FS

// Config says what to show, and where.
type Config struct {
	// Listen is a HOST:PORT on loopback.
	Listen string
	Client *client.Client
	// Caller is whose key the client has. It decides which actions are offered.
	Caller identity.Identity
}

// A Server is one launch of the UI, with a token of its own.
type Server struct {
	client    *client.Client
	caller    identity.Identity
	listener  net.Listener
	token     token
	templates map[string]*template.Template

	throughput meter
	samples    cache[string, *taskSample]
	logEnds    cache[logID, uint64]
}

// Listen opens the listener, which only Serve closes. The cluster need not be up, but it is an
// error if the cluster refuses the key.
func Listen(ctx context.Context, config Config) (*Server, error) {
	host, port, err := net.SplitHostPort(config.Listen)
	if err != nil || !isLoopback(host) {
		return nil, fmt.Errorf("cannot listen on %q: the UI acts with your key over plain HTTP, so it takes only a loopback address such as 127.0.0.1:7480; "+
			"reach it from elsewhere with ssh -L", config.Listen)
	}
	if net.ParseIP(host) == nil {
		host = "127.0.0.1" // whatever a resolver makes of localhost
	}

	s := &Server{client: config.Client, caller: config.Caller, token: token(rand.Text()), templates: parseTemplates()}
	if _, err := s.status(ctx); err != nil && !errors.Is(err, client.ErrNoAnswer) {
		return nil, err
	}
	if s.listener, err = net.Listen("tcp", net.JoinHostPort(host, port)); err != nil {
		return nil, fmt.Errorf("%w; give --listen another address", err)
	}
	return s, nil
}

// URL is the address of the first page, with the token.
func (s *Server) URL() string { return fmt.Sprintf("http://%s/?token=%s", s.listener.Addr(), s.token) }

// Serve answers requests until ctx ends.
func (s *Server) Serve(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go s.measureThroughput(ctx)

	server := &http.Server{Handler: guard(s.token.require(s.routes())), ReadHeaderTimeout: 10 * time.Second}
	context.AfterFunc(ctx, func() { server.Close() })
	if err := server.Serve(s.listener); ctx.Err() == nil {
		return err
	}
	return nil
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /static/{file}", http.FileServerFS(files))
	mux.Handle("GET /{$}", s.show(s.clusterPage))
	mux.Handle("GET /jobs", s.show(s.jobsPage))
	mux.Handle("GET /jobs/{job}", s.show(s.jobPage))
	mux.HandleFunc("GET /jobs/{job}/tasks", goToTask)
	mux.Handle("GET /jobs/{job}/tasks/{task}", s.show(s.taskPage))
	mux.HandleFunc("GET /jobs/{job}/tasks/{task}/{stream}", s.wholeLog)
	mux.Handle("GET /schedules", s.show(s.schedulesPage))
	mux.Handle("GET /schedules/{user}/{schedule}", s.show(s.schedulePage))
	mux.Handle("GET /events", s.show(s.eventsPage))
	mux.Handle("GET /usage", s.show(s.usagePage))
	mux.Handle("GET /trackers", s.show(s.trackersPage))
	mux.Handle("GET /trackers/{tracker}", s.show(s.trackerPage))
	for path, a := range map[string]action{
		"/jobs/{job}/kill":           {s.askKill, s.kill},
		"/jobs/{job}/retry":          {s.askRetry, s.retry},
		"/trackers/{tracker}/drain":  {s.askDrain, s.drain},
		"/trackers/{tracker}/resume": {s.askResume, s.resume},

		"/schedules/{user}/{schedule}/pause":  {s.askOfSchedule("Pause", "Its ticks make no job until it is resumed. The jobs that it has made go on."), s.pauseSchedule},
		"/schedules/{user}/{schedule}/resume": {s.askOfSchedule("Resume", "It goes on with its next tick. The ticks during the pause make no job."), s.resumeSchedule},
		"/schedules/{user}/{schedule}/run":    {s.askOfSchedule("Run", "Its job is submitted now, even if an earlier one has not ended."), s.runSchedule},
		"/schedules/{user}/{schedule}/remove": {s.askOfSchedule("Remove", "This cannot be undone. The jobs that it has made go on."), s.removeSchedule},
	} {
		mux.Handle("GET "+path, s.show(a.ask))
		mux.Handle("POST "+path, s.perform(a.do))
	}
	mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) {
		s.render(w, r, nil, errorPage(notFound("there is no page at %.200s", r.URL.Path)))
	})
	return mux
}

// owns reports whether the cluster will let the caller end a job, and read its output.
func (s *Server) owns(job *api.Job) bool { return s.actsFor(job.User) }

// actsFor reports whether the cluster will let the caller change what belongs to a user.
func (s *Server) actsFor(user string) bool {
	return s.isAdmin() || s.caller.Role == identity.User && s.caller.Name == user
}

func (s *Server) isAdmin() bool { return s.caller.Role == identity.Admin }
