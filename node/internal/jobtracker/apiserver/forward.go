package apiserver

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httputil"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/hashicorp/go-hclog"

	"github.com/drover/drover/cluster"
	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/node/internal/route"
)

// leaderWait is how long a call waits for an election to end. A call that waits here proceeds
// as soon as there is a leader, whereas a refused client would back off for longer.
const leaderWait = 200 * time.Millisecond

// serveAtLeader serves a call if we lead, and forwards it if another does.
func (s *Server) serveAtLeader(w http.ResponseWriter, r *http.Request, from caller) {
	timeout := time.NewTimer(leaderWait)
	defer timeout.Stop()
	for {
		changed := s.Cluster.LeaderChanged()
		// A call is forwarded once at most, so it cannot go in circles.
		if leader := s.Cluster.Leader(); leader.Name != "" && leader.Name != s.Name && !from.forwarded {
			s.forward(w, r, from, leader, changed)
			return
		}
		select {
		case <-s.Leader.Started():
			if err := s.checkIssued(from.Identity); err != nil {
				s.refuse(w, r, err)
			} else {
				s.mux.ServeHTTP(w, r)
			}
			return
		case <-changed:
		case <-timeout.C:
			s.refuse(w, r, connect.NewError(connect.CodeUnavailable, s.whyNoLeader()))
			return
		case <-r.Context().Done():
			return
		}
	}
}

// forward passes a call to the leader, and cancels it if the leader changes: the
// old one may be frozen.
func (s *Server) forward(w http.ResponseWriter, r *http.Request, from caller, leader cluster.Member, changed <-chan struct{}) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	go func() {
		select {
		case <-changed:
			cancel()
		case <-ctx.Done():
		}
	}()

	proxy := httputil.ReverseProxy{
		Transport: s.Peers.http.Transport,
		ErrorLog:  s.Log.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
		Rewrite: func(p *httputil.ProxyRequest) {
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.Host = "https", leader.Address, ""
			p.Out.Header.Set(callerHeader, from.header())
			p.Out.Header.Set(route.ClusterHeader, s.Cluster.ID())
		},
		ModifyResponse: func(res *http.Response) error {
			res.Header.Set(route.LeaderHeader, leader.Address)
			res.Header.Del(route.ClusterHeader) // we have set it
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			// The leader has probably died. Give the election a moment, so that the client's retry
			// finds the new one.
			wait.For(ctx, leaderWait)
			s.refuse(w, r, connect.Errorf(connect.CodeUnavailable, "jobtracker %s cannot reach its leader %s: %v", s.Name, leader.Name, err))
		},
	}
	proxy.ServeHTTP(w, r.WithContext(ctx))
}

// whyNoLeader explains that this jobtracker can neither serve nor forward.
func (s *Server) whyNoLeader() string {
	var voters int
	var down []string
	for _, m := range s.Cluster.Members() {
		if m.Voter {
			if voters++; !m.Up {
				down = append(down, m.Name)
			}
		}
	}
	trouble := s.Cluster.Problems()
	switch quorum := voters/2 + 1; {
	case voters > 0 && voters-len(down) < quorum:
		return fmt.Sprintf("there is no quorum: %s reaches %d of %d jobtrackers, and needs %d; start or reconnect %s, or if they are lost for good see `drover cluster recover --help`",
			s.Name, voters-len(down), voters, quorum, strings.Join(down, " or "))
	case voters == 0 && len(trouble) > 0:
		return fmt.Sprintf("jobtracker %s is in no cluster yet: %s", s.Name, strings.Join(trouble, "; "))
	default:
		return fmt.Sprintf("jobtracker %s knows of no leader that is ready; if that lasts, read the jobtrackers' logs", s.Name)
	}
}
