package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"
)

// A Member is one node of the cluster, as this node sees it. Only a leader knows
// whether the others are caught up.
type Member struct {
	Name, Address string
	Voter         bool
	Up, CaughtUp  bool
	// Lag is how many log entries it is behind.
	Lag     uint64
	Version string
	Format  uint32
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

// Addresses returns where the cluster's nodes are.
func (n *Node) Addresses() []string {
	var addresses []string
	for _, server := range n.servers() {
		addresses = append(addresses, n.member(server).Address)
	}
	return addresses
}

// Why Remove refuses.
var (
	ErrNoMember = errors.New("there is no such jobtracker")
	ErrMemberUp = errors.New("the jobtracker is up, and would join again")
)

// Remove takes a node that is down out of the cluster, and frees its name.
func (n *Node) Remove(ctx context.Context, name string) error {
	if n.raft.State() != raft.Leader {
		return ErrNotLeader
	}
	for _, server := range n.servers() {
		if nameOf(server.ID) != name {
			continue
		}
		if n.member(server).Up {
			return fmt.Errorf("cannot remove %s: %w; stop it first", name, ErrMemberUp)
		}
		n.peers.forget(server.ID)
		if err := await(ctx, lazily(func() raft.Future { return n.raft.RemoveServer(server.ID, 0, 0) })); err != nil {
			return fmt.Errorf("%w: %w", ErrNotLeader, err)
		}
		n.config.Log.Info("removed a jobtracker", "name", name)
		return nil
	}
	return fmt.Errorf("cannot remove %q: %w; `drover cluster status` lists them", name, ErrNoMember)
}

// ID tells the node's cluster from any other. It is empty while the node has none.
func (n *Node) ID() string { return n.greeting().Cluster }

// Trouble returns what keeps this node from forming or joining a cluster, or is
// wrong with those it greets, a sentence each.
func (n *Node) Trouble() []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.trouble)
}

func (n *Node) servers() []raft.Server { return n.raft.GetConfiguration().Configuration().Servers }

func (n *Node) member(server raft.Server) Member {
	leading := n.raft.State() == raft.Leader
	m := Member{Name: nameOf(server.ID), Voter: server.Suffrage == raft.Voter}
	if server.ID == n.id {
		m.Address, m.Version, m.Format = n.config.Address, n.config.Version, n.config.Format
		m.Up, m.CaughtUp = true, leading
		return m
	}

	p := n.peers.get(server.ID)
	m.Address, m.Version, m.Format = n.peers.locate(server.Address), p.Version, p.Format
	if !leading {
		m.Up = time.Since(p.heard) < recently || m.Name == n.Leader().Name
		return m
	}
	f, fresh := n.link.follower(server.ID, n.raft.CurrentTerm()), max(time.Second, n.config.Timeout)
	m.Up = !f.unreachable && time.Since(f.followed) < fresh
	m.CaughtUp = m.Up && time.Since(f.current) < fresh
	m.Lag = max(n.raft.LastIndex(), f.match) - f.match
	return m
}

func (n *Node) replicatesTo(id raft.ServerID, term uint64) bool {
	return n.raft.State() == raft.Leader && n.raft.CurrentTerm() == term && includes(n.servers(), id)
}

// tendMembers takes in the nodes that greet us, promotes them when they have
// caught up, and records the addresses of those that have moved.
func (n *Node) tendMembers(ctx context.Context) {
	for pause(ctx, searchInterval) {
		if change := n.nextChange(ctx); change != nil {
			if err := await(ctx, change); err != nil && ctx.Err() == nil {
				n.config.Log.Warn("cannot change the cluster's members", "error", err)
			}
		}
	}
}

// nextChange starts one change of membership, if any is due.
func (n *Node) nextChange(ctx context.Context) raft.Future {
	log, servers := n.config.Log, n.servers()
	for _, server := range servers {
		m := n.member(server)
		switch address := serverAddress(server.ID, m.Address); {
		case !m.Voter && m.CaughtUp && n.config.MayVote(ctx, m):
			log.Info("promoting a jobtracker that has caught up", "name", m.Name)
			return n.raft.AddVoter(server.ID, address, 0, 0)
		case address != server.Address:
			log.Info("a jobtracker has moved", "name", m.Name, "address", m.Address)
			return n.raft.AddNonvoter(server.ID, address, 0, 0) // a voter keeps its vote
		}
	}
	for _, p := range n.peers.since(time.Now().Add(-recently)) {
		name := nameOf(p.ID)
		if !slices.ContainsFunc(servers, func(s raft.Server) bool { return nameOf(s.ID) == name }) {
			log.Info("taking in a jobtracker", "name", name, "address", p.Address)
			return n.raft.AddNonvoter(p.ID, serverAddress(p.ID, p.Address), 0, 0)
		}
	}
	return nil
}
