package simulated

import (
	"context"
	"net"
	"sync"
	"syscall"
	"time"
)

// What a Network counts.
const (
	MessageDelayed  = "network: message delayed, so that later ones overtake it"
	MessageDropped  = "network: message dropped"
	MessageRepeated = "network: request repeated later"
	StreamStalled   = "network: stream stalled in mid-message"
	ConnectionReset = "network: connection reset"
)

// MessageFaults are the probabilities of what may befall each message, which is one Write.
// The zero value is a sound network.
type MessageFaults struct {
	Delay, Drop, Repeat, Stall, Reset float64
	// LongestDelay bounds a delay, a stall, and the time until a repeat.
	LongestDelay time.Duration
}

// A Network connects hosts by streams that behave as TCP's do. Each delivers its bytes in
// order, so messages are reordered only between streams, and a stream that has lost a
// message delivers nothing more.
type Network struct {
	random *Random

	mu        sync.Mutex
	faults    MessageFaults
	listeners map[string]*Host
	cut       map[route]bool
	refusing  map[route]bool
	mended    chan struct{} // closed and replaced when routes are mended
}

type route struct{ from, to string }

// NewNetwork returns a sound network.
func NewNetwork(random *Random) *Network {
	return &Network{random: random, listeners: map[string]*Host{}, cut: map[route]bool{}, refusing: map[route]bool{}, mended: make(chan struct{})}
}

// SetFaults applies to the messages that are sent from now on.
func (n *Network) SetFaults(faults MessageFaults) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.faults = faults
}

func (n *Network) currentFaults() MessageFaults {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.faults
}

// SetCut holds back all that one host sends to another, even what is on its way, or lets it
// through again.
func (n *Network) SetCut(from, to string, cut bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.cut[route{from, to}] && !cut {
		close(n.mended)
		n.mended = make(chan struct{})
	}
	n.cut[route{from, to}] = cut
}

// SetRefusing has one host's new connections to another refused, as by a firewall, or allows them again.
func (n *Network) SetRefusing(from, to string, refusing bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.refusing[route{from, to}] = refusing
}

// blocked returns nil if a route is open, and else a channel that is closed when it may be.
func (n *Network) blocked(r route) <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.cut[r] {
		return n.mended
	}
	return nil
}

// A Host is one run of a process at an address. It is a net.Listener, and closing it ends the
// process: nothing that it writes afterwards is sent.
type Host struct {
	network  *Network
	address  string
	accepted chan net.Conn
	closed   chan struct{}
	close    func()
}

// Listen starts a process at an address.
func (n *Network) Listen(address string) *Host {
	h := &Host{network: n, address: address, accepted: make(chan net.Conn), closed: make(chan struct{})}
	h.close = sync.OnceFunc(func() { close(h.closed) })
	n.mu.Lock()
	defer n.mu.Unlock()
	n.listeners[address] = h
	return h
}

// Dial connects to another host.
func (h *Host) Dial(ctx context.Context, address string) (net.Conn, error) {
	return h.network.connect(ctx, h, address)
}

func (n *Network) connect(ctx context.Context, from *Host, address string) (*conn, error) {
	for _, r := range []route{{from.address, address}, {address, from.address}} {
		for mended := n.blocked(r); mended != nil; mended = n.blocked(r) {
			select {
			case <-mended:
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
	}
	n.mu.Lock()
	to, refusing := n.listeners[address], n.refusing[route{from.address, address}]
	n.mu.Unlock()
	if to == nil || refusing {
		return nil, syscall.ECONNREFUSED
	}
	client, server := newConnPair(from, to)
	select {
	case to.accepted <- server:
		return client, nil
	case <-to.closed:
		return nil, syscall.ECONNREFUSED
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// Accept implements net.Listener.
func (h *Host) Accept() (net.Conn, error) {
	select {
	case c := <-h.accepted:
		return c, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

// Close implements net.Listener.
func (h *Host) Close() error {
	h.close()
	return nil
}

// Addr implements net.Listener.
func (h *Host) Addr() net.Addr { return &net.UnixAddr{Name: h.address} }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
