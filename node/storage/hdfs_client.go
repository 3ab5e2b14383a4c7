package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync/atomic"
	"time"

	"github.com/colinmarc/hdfs/v2"
)

const (
	defaultNamenodePort = "8020"
	dialTimeout         = 10 * time.Second
	// After stallTimeout a silent server counts as down, which lets a read go on to
	// another replica.
	stallTimeout = time.Minute
)

// connect returns a client for one call on a name, and a function to end it.
//
// The client takes no context, makes its calls one at a time, and shuns a namenode
// for five seconds after a failure. So none is shared: closing its sockets then
// interrupts just one call, and the next starts afresh, for one TCP handshake.
func (s *hdfsStore) connect(ctx context.Context, name string) (client *hdfs.Client, done func(), err error) {
	if err := checkHDFSPath(s.path(name)); err != nil {
		return nil, nil, err
	}
	options, err := hdfsOptions(s.host)
	if err != nil {
		return nil, nil, err
	}

	// The client passes over a namenode that is down or on standby, but not over a
	// frozen one. If the first gives no answer, later calls begin with the next.
	first := s.first.Load()
	turn := int(first % uint32(len(options.Addresses)))
	options.Addresses = slices.Concat(options.Addresses[turn:], options.Addresses[:turn])
	var answered atomic.Bool
	ctx, cancel := context.WithCancel(ctx)
	hangUp := func() {
		if !answered.Load() {
			s.first.CompareAndSwap(first, first+1)
		}
		cancel()
	}
	options.NamenodeDialFunc = func(_ context.Context, network, address string) (net.Conn, error) {
		if address == options.Addresses[0] {
			return dial(ctx, network, address, &answered)
		}
		answered.Store(false)
		return dial(ctx, network, address, new(atomic.Bool))
	}
	options.DatanodeDialFunc = func(_ context.Context, network, address string) (net.Conn, error) {
		return dial(ctx, network, address, new(atomic.Bool))
	}

	if client, err = hdfs.NewClient(options); err != nil {
		hangUp()
		return nil, nil, err
	}
	return client, func() {
		hangUp()
		client.Close()
	}, nil
}

// dial returns a connection that closes when ctx ends, and notes when it has heard anything.
func dial(ctx context.Context, network, address string, answered *atomic.Bool) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	return &hdfsConn{conn, answered, context.AfterFunc(ctx, func() { conn.Close() })}, nil
}

type hdfsConn struct {
	net.Conn
	answered     *atomic.Bool
	stopWatching func() bool
}

func (c *hdfsConn) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(stallTimeout))
	n, err := c.Conn.Read(p)
	if n > 0 {
		c.answered.Store(true)
	}
	if errors.Is(err, io.EOF) {
		// The client would take it for the end of a block, and dial again for ever.
		err = fmt.Errorf("%s hung up", c.RemoteAddr())
	}
	return n, err
}

func (c *hdfsConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(stallTimeout))
	return c.Conn.Write(p)
}

func (c *hdfsConn) Close() error {
	c.stopWatching()
	return c.Conn.Close()
}
