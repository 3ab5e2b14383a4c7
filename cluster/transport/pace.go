package transport

import (
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"time"
)

const (
	turnsPerCore = 8
	// longestTurn is how long one handshake may hold its place, so that a stalled caller delays the others
	// no longer.
	longestTurn = 500 * time.Millisecond
	// longestWait is how long a handshake waits for a place. It is within dialTimeout, so that no work is
	// done for a caller that has given up.
	longestWait = 3 * time.Second
)

var errTooManyHandshakes = errors.New("too many are connecting")

// paceHandshakes returns a hook that limits how many TLS handshakes do their costly part at once. After a
// failover thousands of trackers connect together, and would otherwise leave no CPU for Raft. Connections
// between jobtrackers are exempt.
func paceHandshakes(atOnce int) func(*tls.ClientHelloInfo) (*tls.Config, error) {
	turns := make(chan struct{}, atOnce)
	return func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if slices.Contains(hello.SupportedProtos, string(Peer)) {
			return nil, nil
		}
		select {
		case turns <- struct{}{}:
		case <-time.After(longestWait):
			return nil, errTooManyHandshakes
		case <-hello.Context().Done():
			return nil, hello.Context().Err()
		}
		turn, end := context.WithTimeout(hello.Context(), longestTurn) // it ends with the handshake, too
		context.AfterFunc(turn, func() {
			end()
			<-turns
		})
		return nil, nil
	}
}
