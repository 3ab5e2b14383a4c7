package apiserver

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/node/internal/jobtracker/chore"
)

const revocationPoll = 250 * time.Millisecond

// connections are the open ones of keys that can be revoked.
type connections struct {
	mu     sync.Mutex
	byConn map[net.Conn]identity.Identity
}

// ConnState is for the http.Server's field of that name.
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

// CutRevoked ends the connections of revoked keys, and the calls on them, until ctx ends.
func (s *Server) CutRevoked(ctx context.Context) {
	chore.Repeat(ctx, func() chore.Rest {
		rest := chore.Rest{For: revocationPoll, Until: s.FSM.View().Outdated()}
		s.open.mu.Lock()
		defer s.open.mu.Unlock()
		for conn, who := range s.open.byConn {
			if s.checkNotRevoked(who) != nil {
				conn.(*tls.Conn).NetConn().Close() // a goodbye in TLS could block
				delete(s.open.byConn, conn)
			}
		}
		return rest
	})
}
