package transport

import (
	"crypto/tls"
	"net"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// turn begins a handshake that stalls for a time once it is let in. It returns how long
// that took, and whether it was refused instead.
func turn(t *testing.T, hook func(*tls.ClientHelloInfo) (*tls.Config, error), protocol Protocol, stall time.Duration) (after time.Duration, refused bool) {
	client, server := net.Pipe()
	defer client.Close()
	defer server.Close()
	go func() {
		_ = tls.Client(client, &tls.Config{ServerName: "a", NextProtos: []string{string(protocol)}}).HandshakeContext(t.Context())
	}()
	began := time.Now()
	_ = tls.Server(server, &tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		config, err := hook(hello)
		after, refused = time.Since(began), err != nil
		time.Sleep(stall)
		return config, err
	}}).HandshakeContext(t.Context()) // it has no certificate
	return after, refused
}

func TestHandshakesTakeTurnsAndRaftPasses(t *testing.T) {
	for name, c := range map[string]struct {
		stall, apart time.Duration
		admitted     int
	}{
		"quick":   {stall: 100 * time.Millisecond, apart: 100 * time.Millisecond, admitted: 10},
		"slow":    {stall: 400 * time.Millisecond, apart: 400 * time.Millisecond, admitted: 8},
		"stalled": {stall: time.Hour, apart: longestTurn, admitted: 6},
	} {
		synctest.Test(t, func(t *testing.T) {
			hook := paceHandshakes(1)
			var (
				mu       sync.Mutex
				admitted []time.Duration
				dialing  sync.WaitGroup
			)
			for range 10 {
				dialing.Go(func() {
					after, refused := turn(t, hook, HTTP, c.stall)
					mu.Lock()
					defer mu.Unlock()
					if !refused {
						admitted = append(admitted, after)
					} else if after != longestWait {
						t.Errorf("%s: one was refused after %s", name, after)
					}
				})
			}
			synctest.Wait()
			if after, refused := turn(t, hook, Peer, 0); after > 0 || refused {
				t.Errorf("%s: a peer waited for %s, and refused is %t", name, after, refused)
			}
			dialing.Wait()
			slices.Sort(admitted)
			// A turn that comes just as the time is up may go either way.
			admitted = slices.DeleteFunc(admitted, func(after time.Duration) bool { return after == longestWait })
			var want []time.Duration
			for i := range c.admitted {
				want = append(want, time.Duration(i)*c.apart)
			}
			if !slices.Equal(admitted, want) {
				t.Errorf("%s: admitted after %s, want %s", name, admitted, want)
			}
		})
	}
}
