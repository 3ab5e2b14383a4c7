package apiserver

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/node/internal/jobtracker/periodic"
)

const revocationPoll = 250 * time.Millisecond

// connections holds the open connections of users' keys, so that revoking a key can close them.
// The keys from `drover init` cannot be revoked, and are left out.
type connections struct {
	mu     sync.Mutex
	byConn map[net.Conn]identity.Identity
}

// ConnState keeps track of open connections. Set it as the http.Server's ConnState hook.
func (s *Server) ConnState(conn net.Conn, state http.ConnState) {
	s.open.mu.Lock()
	defer s.open.mu.Unlock()
	if secure, ok := conn.(*tls.Conn); ok && state == http.StateNew {
		if who := identity.OfPeer(new(secure.ConnectionState())); !who.IsFounding() {
			s.open.byConn[conn] = who
		}
	} else if state == http.StateClosed {
		delete(s.open.byConn, conn)
	}
}

// CloseRevoked closes the connections of revoked keys, which ends the calls on them. It runs
// until ctx ends.
func (s *Server) CloseRevoked(ctx context.Context) {
	periodic.Repeat(ctx, func() periodic.Delay {
		rest := periodic.Delay{For: revocationPoll, Until: s.FSM.View().Outdated()}
		s.open.mu.Lock()
		defer s.open.mu.Unlock()
		for conn, who := range s.open.byConn {
			if s.checkNotRevoked(who) != nil {
				conn.(*tls.Conn).NetConn().Close() // closing the TLS layer writes an alert, which could block
				delete(s.open.byConn, conn)
			}
		}
		return rest
	})
}
