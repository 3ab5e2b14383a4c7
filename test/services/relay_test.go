package services_test

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/drover/drover/test/harness"
)

// A relay passes connections on loopback to a server, and can be switched off.
type relay struct {
	address string
	before  atomic.Pointer[func([]byte)] // sees what is about to pass, and may delay it

	mu       sync.Mutex
	off      bool
	triggers []string // the first switches it off, when it is about to pass
	mute     string   // see muteAt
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
			var muted atomic.Bool
			go r.pass(near, far, func([]byte) bool { return !muted.Load() })
			go r.pass(far, near, func(request []byte) bool {
				muted.CompareAndSwap(false, r.mutes(request))
				return true
			})
		}
	}()
	return r
}

// pass copies one direction of a connection, and drops what it is not to keep.
func (r *relay) pass(to, from net.Conn, keep func([]byte) bool) {
	defer to.Close()
	defer from.Close()
	for buffer := make([]byte, 64<<10); ; {
		n, err := from.Read(buffer)
		if before := r.before.Load(); before != nil {
			(*before)(buffer[:n])
		}
		if err != nil || !r.admits(buffer[:n]) {
			return
		}
		if !keep(buffer[:n]) {
			continue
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

// muteAt has the relay drop all responses on a connection, once a request with a text has passed there.
// An empty text ends that for new connections.
func (r *relay) muteAt(text string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.mute = text
}

func (r *relay) mutes(request []byte) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.mute != "" && bytes.Contains(request, []byte(r.mute))
}
