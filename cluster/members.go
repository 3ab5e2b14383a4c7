package cluster

import (
	"cmp"
	"context"
	"slices"
	"time"

	metrics "github.com/hashicorp/go-metrics/compat"
	"github.com/hashicorp/raft"
)

// reconcileInterval is how often a leader updates its gauges while all members are well.
const reconcileInterval = 2 * time.Second

// A Member is one node of the cluster, as this node sees it. Only a leader knows
// whether the others are caught up.
type Member struct {
	Name, Address string
	// ID differs for a node that has taken the name with a new data directory.
	ID           string
	Voter        bool
	Up, CaughtUp bool
	// Replaying means that it has started, and is still applying its log. It has not caught up.
	Replaying bool
	// Lag is how many log entries it is behind.
	Lag uint64
	// Heard is when this node last heard from it. KeyExpires is zero if it never has.
	Heard, KeyExpires time.Time
	Version           string
	Format            uint32
	// WriteLatency is what a write to its log takes at present, or 0 if it has made none of late.
	WriteLatency time.Duration
}

// Members returns the cluster's nodes, by name. There are none before it forms.
func (n *Node) Members() []Member {
	var members []Member
	for _, server := range n.servers() {
		members = append(members, n.member(server))
	}
	slices.SortFunc(members, func(a, b Member) int { return cmp.Compare(a.Name, b.Name) })
	return members
}

// CommonFormat returns the newest format that every member supports, voter or not. It is 0
// while any is down, since that one may come back with an older build.
func (n *Node) CommonFormat() uint32 {
	common := n.config.Format
	for _, m := range n.Members() {
		if !m.Up && time.Since(m.Heard) > recently {
			return 0
		}
		common = min(common, m.Format)
	}
	return common
}

// Addresses returns where the cluster's nodes are.
func (n *Node) Addresses() []string {
	var addresses []string
	for _, server := range n.servers() {
		addresses = append(addresses, n.member(server).Address)
	}
	return addresses
}

// ID tells the node's cluster from any other. It is empty while the node has none.
func (n *Node) ID() string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.cluster
}

// Problems returns what keeps this node from forming or joining a cluster, and what is wrong with the
// nodes that it greets, with one sentence for each.
func (n *Node) Problems() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.problems)
}

func (n *Node) servers() []raft.Server { return n.raft.GetConfiguration().Configuration().Servers }

func (n *Node) member(server raft.Server) Member {
	leading := n.raft.State() == raft.Leader
	m := Member{Name: nameOf(server.ID), ID: string(server.ID), Voter: server.Suffrage == raft.Voter}
	if server.ID == n.id {
		m.Address, m.Version, m.Format = n.config.Address, n.config.Version, n.config.Format
		m.Up, m.CaughtUp, m.Heard, m.KeyExpires = true, leading, time.Now(), n.config.Key.Expires()
		m.WriteLatency = n.disk.writes.latency()
		return m
	}

	p := n.peers.get(server.ID)
	m.Address, m.Version, m.Format = n.peers.locate(server.Address), p.Version, p.Format
	m.Heard, m.KeyExpires, m.Replaying, m.WriteLatency = p.heard, p.KeyExpires, p.Replaying, p.WriteLatency
	if !leading {
		m.Up = time.Since(p.heard) < recently || m.Name == n.Leader().Name
		return m
	}
	f, fresh := n.link.follower(server.ID, n.raft.CurrentTerm()), max(time.Second, silenceFactor*n.config.Timeout)
	m.Up = !f.unreachable && time.Since(f.followed) < fresh
	m.CaughtUp = m.Up && !m.Replaying && time.Since(f.current) < fresh+3*n.slowestWrite()
	if f.followed.After(m.Heard) {
		m.Heard = f.followed
	}
	m.Lag = max(n.raft.LastIndex(), f.match) - f.match
	return m
}

// slowestWrite is the longest that any member is known to take over a write. It stretches the
// timeouts of what waits for disks, and so is bounded: a stuck disk is not to be waited for.
func (n *Node) slowestWrite() time.Duration {
	const bound = 3 * time.Second
	slowest := n.disk.writes.latency()
	for _, p := range n.peers.since(time.Now().Add(-2 * settledInterval)) {
		slowest = max(slowest, p.WriteLatency)
	}
	return min(slowest, bound)
}

// reconcileMembers adds the nodes that greet us as non-voters, and promotes them when they have caught up.
func (n *Node) reconcileMembers(ctx context.Context) {
	defer setMemberGauges(nil)
	for interval := searchInterval; ; {
		select {
		case <-time.After(interval):
		case <-n.peers.newcomers:
		case <-ctx.Done():
			return
		}
		members := n.Members()
		setMemberGauges(members)
		if interval = reconcileInterval; slices.ContainsFunc(members, func(m Member) bool { return !m.Voter || !m.CaughtUp }) {
			interval = searchInterval
		}
		n.changingMembers.Lock()
		if change := n.nextChange(ctx); change != nil {
			interval = searchInterval
			if err := await(ctx, change); err != nil && ctx.Err() == nil {
				n.config.Log.Warn("cannot change the cluster's members", "error", err)
			}
		}
		n.changingMembers.Unlock()
	}
}

// nextChange starts one change of membership, if any is due.
func (n *Node) nextChange(ctx context.Context) raft.Future {
	log, servers := n.config.Log, n.servers()
	for _, server := range servers {
		if m := n.member(server); !m.Voter && m.CaughtUp && n.config.MayVote(ctx, m) {
			log.Info("promoting a jobtracker that has caught up", "name", m.Name)
			return n.raft.AddVoter(server.ID, server.Address, 0, 0)
		}
	}
	for _, p := range n.peers.since(time.Now().Add(-recently)) {
		name := nameOf(p.ID)
		if !p.Member && p.Format >= n.config.ActiveFormat() && !slices.ContainsFunc(servers, func(s raft.Server) bool { return nameOf(s.ID) == name }) {
			log.Info("adding a jobtracker", "name", name, "address", p.Address)
			return n.raft.AddNonvoter(p.ID, serverAddress(p.ID, p.Address), 0, 0)
		}
	}
	return nil
}

func setMemberGauges(members []Member) {
	metrics.SetGauge([]string{"jobtrackers", "tolerates"}, float32(Tolerates(members)))
	metrics.SetGauge([]string{"jobtrackers", "behind"}, float32(len(slices.DeleteFunc(members, func(m Member) bool { return m.CaughtUp }))))
}

func (n *Node) voters() []raft.Server {
	return slices.DeleteFunc(slices.Clone(n.servers()), func(s raft.Server) bool { return s.Suffrage != raft.Voter })
}
