package simulated

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	latency = time.Millisecond
	// A message travels in segments, each of which takes a while. So a partition can fall
	// in the middle of a long one, such as a snapshot.
	segmentBytes = 1024
	segmentTime  = 10 * time.Millisecond
)

// A segment with no data ends its stream.
type segment struct {
	data    []byte
	arrives time.Time
}

// A conn is one end of a connection.
type conn struct {
	host    *Host
	peer    *conn
	dialled bool
	changed chan struct{} // wakes Read

	mu       sync.Mutex
	incoming []segment
	deadline time.Time
	closed   bool
	// dropping means that a message of ours was lost, and so is all that follows it.
	dropping bool
	// greeting is the first message that we sent.
	greeting []byte
}

func newConnPair(from, to *Host) (client, server *conn) {
	client = &conn{host: from, dialled: true, changed: make(chan struct{}, 1)}
	server = &conn{host: to, peer: client, changed: make(chan struct{}, 1)}
	client.peer = server
	return client, server
}

// change runs f under the lock, and has Read look again.
func (c *conn) change(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

func (c *conn) Write(message []byte) (int, error) {
	random, faults := c.host.network.random, c.host.network.currentFaults()
	befalls := func(p float64, fault string) bool {
		if p == 0 || !random.Chance(p) {
			return false
		}
		random.Count(fault)
		return true
	}
	message = bytes.Clone(message)

	c.mu.Lock()
	greeting, closed := c.greeting, c.closed
	if greeting == nil {
		c.greeting = message
	}
	c.dropping = c.dropping || befalls(faults.Drop, MessageDropped)
	dropping := c.dropping
	c.mu.Unlock()

	switch {
	case closed || isClosed(c.host.closed):
		return 0, net.ErrClosed
	case dropping:
		return len(message), nil
	case befalls(faults.Reset, ConnectionReset):
		return len(message), c.Close()
	case c.dialled && greeting != nil && befalls(faults.Repeat, MessageRepeated):
		time.AfterFunc(random.UpTo(faults.LongestDelay), func() { c.repeat(greeting, message) })
	}

	arrives := time.Now().Add(random.UpTo(latency))
	if befalls(faults.Delay, MessageDelayed) {
		arrives = arrives.Add(random.UpTo(faults.LongestDelay))
	}
	var segments []segment
	for data := range slices.Chunk(message, segmentBytes) {
		if len(segments) > 0 && befalls(faults.Stall, StreamStalled) {
			arrives = arrives.Add(random.UpTo(faults.LongestDelay))
		}
		segments, arrives = append(segments, segment{data, arrives}), arrives.Add(segmentTime)
	}
	c.peer.change(func() { c.peer.incoming = append(c.peer.incoming, segments...) })
	return len(message), nil
}

// repeat delivers a request once more, on a new connection that opens with the same greeting.
// That is how a request looks which its sender gave up on and sent again, and which arrives after all.
func (c *conn) repeat(greeting, request []byte) {
	const patience = 10 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	again, err := c.host.network.connect(ctx, c.host, c.peer.host.address)
	if err != nil {
		return
	}
	defer again.Close()
	_ = again.SetDeadline(time.Now().Add(patience))
	for _, message := range [][]byte{greeting, request} {
		_, _ = again.Write(message) // a failure shows in the Read
		if _, err := again.Read(make([]byte, segmentBytes)); err != nil {
			return
		}
	}
}

func (c *conn) Read(p []byte) (int, error) {
	for {
		mended := c.host.network.blocked(route{c.peer.host.address, c.host.address})
		n, wake, err := c.take(p, mended == nil)
		if n > 0 || err != nil {
			return n, err
		}
		var timeout <-chan time.Time
		if !wake.IsZero() {
			timeout = time.After(time.Until(wake))
		}
		select {
		case <-c.changed:
		case <-mended:
		case <-timeout:
		case <-c.host.closed:
			return 0, net.ErrClosed
		}
	}
}

// take reads what has arrived. If nothing has, it returns when to look again, if ever.
func (c *conn) take(p []byte, routeIsOpen bool) (n int, wake time.Time, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch now := time.Now(); {
	case c.closed:
		return 0, wake, net.ErrClosed
	case !c.deadline.IsZero() && !now.Before(c.deadline):
		return 0, wake, os.ErrDeadlineExceeded
	case !routeIsOpen || len(c.incoming) == 0:
		return 0, c.deadline, nil
	case now.Before(c.incoming[0].arrives):
		if wake = c.incoming[0].arrives; !c.deadline.IsZero() && c.deadline.Before(wake) {
			wake = c.deadline
		}
		return 0, wake, nil
	case c.incoming[0].data == nil:
		return 0, wake, io.EOF
	}
	next := &c.incoming[0]
	n = copy(p, next.data)
	if next.data = next.data[n:]; len(next.data) == 0 {
		c.incoming = c.incoming[1:]
	}
	return n, wake, nil
}

func (c *conn) Close() error {
	var dropping bool
	c.change(func() { c.closed, dropping = true, c.dropping })
	if !dropping {
		c.peer.change(func() { c.peer.incoming = append(c.peer.incoming, segment{arrives: time.Now().Add(latency)}) })
	}
	return nil
}

func (c *conn) SetDeadline(t time.Time) error {
	c.change(func() { c.deadline = t })
	return nil
}

func (c *conn) SetReadDeadline(t time.Time) error { return c.SetDeadline(t) }
func (c *conn) SetWriteDeadline(time.Time) error  { return nil } // a Write never blocks
func (c *conn) LocalAddr() net.Addr               { return c.host.Addr() }
func (c *conn) RemoteAddr() net.Addr              { return c.peer.host.Addr() }
