// Package telemetry serves a daemon's metrics and health over plain HTTP.
//
// Raft and memberlist emit through github.com/hashicorp/go-metrics/compat, and
// Drover's own code must too: what is sent to go-metrics itself is not seen.
// That path carries float32, so an index, a size or a timestamp belongs in
// Prometheus's default registry, which is served as well.
//
// Metrics belong to the process, so all servers in one show the same. Those
// emitted before the first [Listen] are dropped.
package telemetry

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	metrics "github.com/hashicorp/go-metrics/compat"
	metricsprom "github.com/hashicorp/go-metrics/compat/prometheus"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// The port takes no key, so no caller may hold a connection for long.
const (
	requestTimeout = 30 * time.Second
	idleTimeout    = 2 * time.Minute
)

var installSink = sync.OnceValue(func() error {
	// With an expiration, a counter that rests would vanish and restart at zero.
	sink, err := metricsprom.NewPrometheusSinkFrom(metricsprom.PrometheusOpts{Expiration: 0})
	if err != nil {
		return err
	}
	config := metrics.DefaultConfig("drover")
	config.EnableHostname = false       // It would become part of each gauge's name.
	config.EnableRuntimeMetrics = false // Prometheus has them, without a goroutine that never ends.
	_, err = metrics.NewGlobal(config, sink)
	return err
})

// A Server answers /metrics, /healthz and /readyz, and nothing else.
type Server struct {
	addr   string
	http   *http.Server
	served chan struct{}
}

// Listen serves on addr until Close. /healthz answers 200 all that time.
// /readyz calls ready, which must be quick and safe for concurrent use, and
// answers 503 with its error, which anyone may read.
func Listen(addr string, ready func() error, log hclog.Logger) (*Server, error) {
	if err := installSink(); err != nil {
		return nil, fmt.Errorf("set up metrics: %w", err)
	}
	listener, err := net.Listen("tcp", addr)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fmt.Errorf("cannot serve metrics on %s: %w: stop the program that holds the port, or give --metrics another", addr, syscall.EADDRINUSE)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot serve metrics: %w: give --metrics an address of this machine and a port that this user may open", err)
	}

	errorLog := log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Warn})
	s := &Server{
		addr: listener.Addr().String(),
		http: &http.Server{
			Handler:      routes(ready, errorLog),
			ReadTimeout:  requestTimeout,
			WriteTimeout: requestTimeout,
			IdleTimeout:  idleTimeout,
			ErrorLog:     errorLog,
		},
		served: make(chan struct{}),
	}
	go func() {
		defer close(s.served)
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("no longer serving metrics", "addr", s.addr, "error", err)
		}
	}()
	return s, nil
}

// Addr returns the address that is served, with the port chosen for port 0.
func (s *Server) Addr() string { return s.addr }

// Close frees the port and ends the requests under way. It may be repeated.
func (s *Server) Close() error {
	err := s.http.Close()
	<-s.served
	return err
}

func routes(ready func() error, log promhttp.Logger) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.DefaultGatherer, promhttp.HandlerOpts{
		ErrorLog: log,
		// One bad series must not hide all the others.
		ErrorHandling: promhttp.ContinueOnError,
	}))
	mux.Handle("GET /healthz", probe(func() error { return nil }))
	mux.Handle("GET /readyz", probe(ready))
	return mux
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n") // A prober that has left needs no answer.
	}
}

// SetKeyExpiry publishes when the daemon's key expires. A few minutes' error is of no matter.
func SetKeyExpiry(at time.Time) {
	metrics.SetGauge([]string{"key", "expires", "timestamp", "seconds"}, float32(at.Unix()))
}
