package cluster

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// A peerStream is the raft.StreamLayer. It gives Raft the connections that have
// passed their greetings, and closes them all when it is closed.
type peerStream struct {
	node     *Node
	ctx      context.Context
	cancel   context.CancelFunc
	accepted chan net.Conn
}

func newPeerStream(ctx context.Context, node *Node) *peerStream {
	ctx, cancel := context.WithCancel(ctx)
	return &peerStream{node: node, ctx: ctx, cancel: cancel, accepted: make(chan net.Conn)}
}

// serve answers callers until the listener is closed.
func (s *peerStream) serve(listener net.Listener) {
	var callers sync.WaitGroup
	defer callers.Wait()
	for {
		raw, err := listener.Accept()
		if err != nil {
			return
		}
		callers.Go(func() {
			conn := s.own(raw)
			if !s.node.answer(conn) {
				conn.Close()
				return
			}
			select {
			case s.accepted <- watchedConn{conn, s.node.detector.checkNow}:
			case <-s.ctx.Done():
			}
		})
	}
}

func (s *peerStream) Accept() (net.Conn, error) {
	select {
	case conn := <-s.accepted:
		return conn, nil
	case <-s.ctx.Done():
		return nil, net.ErrClosed
	}
}

func (s *peerStream) Dial(address raft.ServerAddress, _ time.Duration) (net.Conn, error) {
	id, _ := splitAddress(address)
	conn, err := s.node.call(s.ctx, s.node.peers.locate(address), id)
	if err != nil {
		return nil, err
	}
	return s.own(conn), nil
}

func (s *peerStream) Close() error {
	s.cancel()
	return nil
}

func (s *peerStream) Addr() net.Addr {
	return streamAddr(serverAddress(s.node.id, s.node.config.Address))
}

type streamAddr string

func (streamAddr) Network() string  { return "tcp" }
func (a streamAddr) String() string { return string(a) }

// own has conn closed with the stream.
func (s *peerStream) own(conn net.Conn) net.Conn {
	return ownedConn{conn, context.AfterFunc(s.ctx, func() { conn.Close() })}
}

type ownedConn struct {
	net.Conn
	disown func() bool
}

func (c ownedConn) Close() error {
	c.disown()
	return c.Conn.Close()
}

// A watchedConn reports that it is being closed, as Raft does once it cannot read.
type watchedConn struct {
	net.Conn
	closing func()
}

func (c watchedConn) Close() error {
	c.closing()
	return c.Conn.Close()
}
