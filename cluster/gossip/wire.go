package gossip

import (
	"bytes"
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cluster/transport"
)

// A wire is memberlist's transport over a node's one port.
type wire struct {
	ctx        context.Context
	port       *transport.Port
	key        *identity.Key
	advertised *net.UDPAddr
	packets    chan *memberlist.Packet
	streams    chan net.Conn
	heard      atomic.Bool // set by each packet
}

func newWire(ctx context.Context, port *transport.Port, key *identity.Key, advertised *net.UDPAddr) *wire {
	return &wire{
		ctx: ctx, port: port, key: key, advertised: advertised,
		packets: make(chan *memberlist.Packet), streams: make(chan net.Conn),
	}
}

func (w *wire) readPackets() {
	buffer := make([]byte, 64<<10)
	for {
		n, from, err := w.port.Packets().ReadFrom(buffer)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil || n == 0 {
			continue
		}
		w.heard.Store(true)
		select {
		case w.packets <- &memberlist.Packet{Buf: bytes.Clone(buffer[:n]), From: from, Timestamp: time.Now()}:
		case <-w.ctx.Done():
			return
		}
	}
}

func (w *wire) acceptStreams() {
	for {
		conn, err := w.port.Listener(transport.Gossip).Accept()
		if err != nil {
			return
		}
		select {
		case w.streams <- conn:
		case <-w.ctx.Done():
			conn.Close()
			return
		}
	}
}

func (w *wire) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return w.advertised.AddrPort().Addr().Unmap().AsSlice(), w.advertised.Port, nil
}

func (w *wire) WriteTo(packet []byte, addr string) (time.Time, error) {
	to, err := net.ResolveUDPAddr("udp", addr)
	if err == nil {
		_, err = w.port.Packets().WriteTo(packet, to)
	}
	return time.Now(), err
}

func (w *wire) DialTimeout(addr string, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(w.ctx, timeout)
	defer cancel()
	return transport.Dial(ctx, w.key, addr, transport.Gossip)
}

func (w *wire) PacketCh() <-chan *memberlist.Packet { return w.packets }
func (w *wire) StreamCh() <-chan net.Conn           { return w.streams }

func (w *wire) Shutdown() error {
	return errors.Join(w.port.Packets().Close(), w.port.Listener(transport.Gossip).Close())
}
