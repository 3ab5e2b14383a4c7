package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/colinmarc/hdfs/v2"
)

const (
	defaultNamenodePort = "8020"
	dialTimeout         = 10 * time.Second
	// After stallTimeout a silent server counts as down, which lets a call go on to
	// another namenode or replica.
	stallTimeout = time.Minute
)

// An hdfsClient is the library's client, and what its connections know of the datanodes.
type hdfsClient struct {
	*hdfs.Client
	placement blockPlacement
}

// connect returns a client for one call on a name, and a function to end it.
//
// The library takes no context, makes its calls one at a time, and refuses to work
// for five seconds after a failure. So no client is shared: closing its sockets then
// interrupts just one call, and the next starts afresh, for one TCP handshake.
func (s *hdfsStore) connect(ctx context.Context, name string) (client *hdfsClient, done func(), err error) {
	if err := checkHDFSPath(s.path(name)); err != nil {
		return nil, nil, err
	}
	options, err := hdfsOptions(s.host)
	if err != nil {
		return nil, nil, err
	}

	client = &hdfsClient{}
	ctx, hangUp := context.WithCancel(ctx)
	namenodes := options.Addresses
	options.Addresses = namenodes[:1] // choosing among them is left to the namenodeConn
	options.NamenodeDialFunc = func(context.Context, string, string) (net.Conn, error) {
		return &namenodeConn{
			ctx: ctx, addresses: namenodes, current: s.preferred.Load() % uint32(len(namenodes)),
			preferred: &s.preferred, placement: &client.placement,
		}, nil
	}
	options.DatanodeDialFunc = func(_ context.Context, _, address string) (net.Conn, error) {
		return client.placement.dialDatanode(ctx, address)
	}
	if client.Client, err = hdfs.NewClient(options); err != nil {
		hangUp()
		return nil, nil, err
	}
	return client, func() {
		hangUp()
		client.Close()
	}, nil
}

// dial returns a connection that closes when ctx ends.
func dial(ctx context.Context, address string, timeout time.Duration) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, errors.New(err.Error()) // so that a firewall's EPERM is not taken for a file's
	}
	return &hdfsConn{conn, timeout, context.AfterFunc(ctx, func() { conn.Close() })}, nil
}

type hdfsConn struct {
	net.Conn
	timeout      time.Duration // of each read and each write
	stopWatching func() bool
}

func (c *hdfsConn) Read(p []byte) (int, error) {
	_ = c.SetReadDeadline(time.Now().Add(c.timeout))
	n, err := c.Conn.Read(p)
	if errors.Is(err, io.EOF) {
		// The library would take it for the end of a block, and dial again for ever.
		err = fmt.Errorf("%s hung up", c.RemoteAddr())
	}
	return n, err
}

func (c *hdfsConn) Write(p []byte) (int, error) {
	_ = c.SetWriteDeadline(time.Now().Add(c.timeout))
	return c.Conn.Write(p)
}

func (c *hdfsConn) Close() error {
	c.stopWatching()
	return c.Conn.Close()
}
