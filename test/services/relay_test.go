package services_test

import (
	"bytes"
	"net"
	"sync"
	"testing"

	"github.com/drover/drover/test/harness"
)

// A relay passes connections on loopback to a server, and can be switched off.
type relay struct {
	address string

	mu       sync.Mutex
	off      bool
	triggers []string // the first switches it off, when it is about to pass
	open     []net.Conn
}

func newRelay(t *testing.T, server string) *relay {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	harness.Must(t, err)
	r := &relay{address: listener.Addr().String()}
	t.Cleanup(func() {
		listener.Close()
		r.setOff(true)
	})
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", server)
			if err != nil {
				near.Close()
				continue
			}
			r.mu.Lock()
			r.open = append(r.open, near, far)
			r.mu.Unlock()
			go r.pass(near, far)
			go r.pass(far, near)
		}
	}()
	return r
}

func (r *relay) pass(to, from net.Conn) {
	defer to.Close()
	defer from.Close()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if err != nil || !r.admits(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func (r *relay) admits(data []byte) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.triggers) > 0 && bytes.Contains(data, []byte(r.triggers[0])) {
		r.off, r.triggers = true, r.triggers[1:]
	}
	return !r.off
}

// setOff breaks all connections, and says whether new ones are broken too.
func (r *relay) setOff(off bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, conn := range r.open {
		conn.Close()
	}
	r.off, r.open = off, nil
}

// offAt has the relay switch off just before each of some texts would pass, in turn.
func (r *relay) offAt(texts ...string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.triggers = texts
}
