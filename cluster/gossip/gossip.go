// Package gossip tells which of a cluster's daemons are alive, through memberlist.
//
// A member is one run of one process, so a restart is never mistaken for its
// predecessor. Gossip is only evidence: under load it may lose a healthy member
// for a moment, and a member never learns that it was lost.
package gossip

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/memberlist"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/cluster/transport"
)

const (
	// With these settings, a small cluster notices a dead member in about four seconds.
	probeInterval = 500 * time.Millisecond
	probeTimeout  = 250 * time.Millisecond
	streamTimeout = 3 * time.Second
	leaveTimeout  = 250 * time.Millisecond

	// A member that has received no UDP packet for this many rounds of rejoin reports that UDP is blocked.
	// Nobody would notice otherwise, since memberlist falls back to probing over TCP.
	deafAfterRounds = 5

	// A rejoin moves the whole member list, so a larger cluster tries less often.
	rejoinInterval  = time.Second
	rejoinPerMember = 20 * time.Millisecond
)

// Config describes this process's member.
type Config struct {
	Name        string
	Incarnation uint64
	// Address is the HOST:PORT at which the others reach Port.
	Address string
	Port    *transport.Port
	Key     *identity.Key
	// Seeds returns the jobtrackers' addresses.
	Seeds func() []string
	// OnLeader, if set, is given the address of each jobtracker that announces that
	// it leads. It must not block.
	OnLeader func(address string)
	Log      hclog.Logger
}

// Gossip is this process's part in the pool.
type Gossip struct {
	list    *memberlist.Memberlist
	members *roster
	wire    *wire
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Start begins to gossip, and to join the seeds whenever one is missing.
func Start(config Config) (*Gossip, error) {
	advertised, err := net.ResolveUDPAddr("udp", config.Address)
	if err != nil {
		return nil, fmt.Errorf("cannot advertise %s: %w; give --advertise an address of this machine", config.Address, err)
	}
	g := &Gossip{members: &roster{members: map[string]meta{}, onLeader: config.OnLeader}}
	if config.Key.Identity().Role == identity.Jobtracker {
		g.members.self.Jobtracker = config.Address
	}

	ctx, stop := context.WithCancel(context.Background())
	wire := newWire(ctx, config.Port, config.Key, advertised)
	c := memberlist.DefaultLANConfig()
	c.Name, c.Transport, c.SecretKey = memberName(config.Name, config.Incarnation), wire, config.Key.GossipSecret()
	c.ProbeInterval, c.ProbeTimeout, c.TCPTimeout = probeInterval, probeTimeout, streamTimeout
	c.Delegate, c.Events = g.members, g.members
	c.EnableCompression = false // LZW costs more than it saves on packets this small
	c.Logger = config.Log.Named("gossip").StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug})
	if g.list, err = memberlist.Create(c); err != nil {
		stop()
		return nil, fmt.Errorf("cannot start gossip: %w", err)
	}
	g.stop, g.wire = stop, wire
	g.workers.Go(wire.readPackets)
	g.workers.Go(wire.acceptStreams)
	g.workers.Go(func() { g.rejoin(ctx, config.Seeds) })
	return g, nil
}

func memberName(name string, incarnation uint64) string {
	return fmt.Sprintf("%s@%016x", name, incarnation)
}

// Has reports whether that run of that daemon is alive, as far as we know.
func (g *Gossip) Has(name string, incarnation uint64) bool {
	return g.members.has(memberName(name, incarnation))
}

// TCPOnly returns the names of the daemons that receive no UDP packets.
func (g *Gossip) TCPOnly() []string { return g.members.deaf() }

// SetLeading announces whether this jobtracker leads.
func (g *Gossip) SetLeading(leading bool) {
	g.members.setLeading(leading)
	// The news is queued at once. The error only says that we did not see it leave.
	_ = g.list.UpdateNode(time.Nanosecond)
}

// Leave tells the others that this member is going. It must come before Stop.
func (g *Gossip) Leave() {
	_ = g.list.Leave(leaveTimeout) // those who miss it find out by probing
}

// Stop ends the member.
func (g *Gossip) Stop() error {
	g.stop()
	err := g.list.Shutdown()
	g.workers.Wait()
	return err
}

// rejoin joins the seeds again whenever one is missing from the member list. After a long partition both
// sides have forgotten each other, and memberlist does not try again by itself.
func (g *Gossip) rejoin(ctx context.Context, seeds func() []string) {
	for silentRounds := 0; ; silentRounds++ {
		wanted := seeds()
		jobtrackers, size := g.members.jobtrackers()
		if g.wire.heard.Swap(false) {
			silentRounds = 0
		}
		if g.members.setDeaf(size > 1 && silentRounds >= deafAfterRounds) {
			_ = g.list.UpdateNode(time.Nanosecond)
			jobtrackers = nil // a join takes the news over TCP
		}
		if len(jobtrackers) < len(wanted) {
			var joins sync.WaitGroup
			for _, seed := range wanted {
				if !slices.Contains(jobtrackers, seed) {
					joins.Go(func() { _, _ = g.list.Join([]string{seed}) }) // the next round tries again
				}
			}
			joins.Wait()
		}
		interval := rejoinInterval + time.Duration(size)*rejoinPerMember
		if !wait.For(ctx, interval/2+rand.N(interval)) {
			return
		}
	}
}
