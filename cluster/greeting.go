package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/drover/drover/cluster/transport"
)

// A greeting is what each side sends first on a connection between nodes, in JSON. If the caller's names a
// Callee and is not refused, Raft's RPCs follow on the same connection.
type greeting struct {
	ID           raft.ServerID `json:"id"`
	Address      string        `json:"address"`
	Version      string        `json:"version"`
	Format       uint32        `json:"format"`
	KeyExpires   time.Time     `json:"key_expires"`
	Replaying    bool          `json:"replaying,omitempty"`
	WriteLatency time.Duration `json:"write_latency,omitempty"`
	DiskStuck    bool          `json:"disk_stuck,omitempty"`
	// Run is drawn at each start of the node, and Serial counts its greetings since. They travel on
	// separate connections, and so may arrive out of order.
	Run    uint64 `json:"run,omitempty"`
	Serial uint64 `json:"serial,omitempty"`

	// A node in a cluster gives these.
	Cluster string `json:"cluster,omitempty"`
	Leader  string `json:"leader,omitempty"` // an address
	Term    uint64 `json:"term,omitempty"`
	Member  bool   `json:"member,omitempty"` // it has seen itself in a committed configuration
	// A node in none gives these.
	Expect int      `json:"expect,omitempty"`
	Met    []string `json:"met,omitempty"`

	Callee  raft.ServerID `json:"callee,omitempty"`
	Refusal string        `json:"refusal,omitempty"`
	Removed bool          `json:"removed,omitempty"` // the refusal is that the caller has been removed
}

const (
	greetingTimeout  = 2 * time.Second
	maxGreetingBytes = 64 << 10
)

// errRefused wraps the reason for which a node will not deal with us.
var errRefused = errors.New("refuses this jobtracker")

func (n *Node) greeting() greeting {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.greetings++
	g := greeting{
		ID: n.id, Address: n.config.Address, Version: n.config.Version, Format: n.config.Format, KeyExpires: n.config.Key.Expires(),
		Cluster: n.cluster, Term: n.raft.CurrentTerm(), Member: n.env.directory.Identity().Member, Replaying: n.Replaying(),
		WriteLatency: n.disk.writes.latency(), DiskStuck: n.disk.writes.isStuck(), Run: n.run, Serial: n.greetings,
	}
	if n.cluster == "" {
		g.Expect, g.Met = n.config.Expect, n.met
	}
	return g
}

// call connects to the node at a HOST:PORT and exchanges greetings. With a callee,
// the connection is for Raft.
func (n *Node) call(ctx context.Context, hostPort string, callee raft.ServerID) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, greetingTimeout)
	defer cancel()
	conn, err := n.env.dial(ctx, hostPort)
	if err != nil {
		return nil, err
	}
	inTime := context.AfterFunc(ctx, func() { conn.Close() })

	ours, theirs := n.greeting(), greeting{}
	ours.Callee = callee
	if err = writeGreeting(conn, ours); err == nil {
		theirs, err = readGreeting(conn)
	}
	if !inTime() {
		return nil, ctx.Err()
	}
	if err == nil && theirs.ID != n.id && !ours.inOtherCluster(theirs) {
		n.peers.note(theirs)
	}
	if err == nil {
		n.noticeRecovery(ours, theirs)
	}
	if err == nil && theirs.Removed {
		n.config.Fail(fmt.Errorf("%w; to have it join again, start it with an empty --data", ErrRemoved))
	}
	if err == nil && theirs.Refusal != "" {
		err = fmt.Errorf("%s at %s %w: %s", nameOf(theirs.ID), hostPort, errRefused, theirs.Refusal)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// answer exchanges greetings with a caller, and reports whether Raft's RPCs follow.
func (n *Node) answer(conn net.Conn) bool {
	_ = conn.SetDeadline(time.Now().Add(greetingTimeout)) // a closed connection fails the read too
	theirs, err := readGreeting(conn)
	if err != nil {
		return false
	}
	refusal := n.admit(theirs)
	ours := n.greeting()
	ours.Leader = n.Leader().Address
	if refusal != nil {
		ours.Refusal, ours.Removed = refusal.Error(), errors.Is(refusal, ErrRemoved)
	} else if theirs.ID != n.id {
		n.peers.note(theirs)
	}
	if writeGreeting(conn, ours) != nil {
		return false
	}
	return refusal == nil && theirs.Callee != "" && conn.SetDeadline(time.Time{}) == nil
}

// admit returns why we refuse a caller, or nil. If we are in no cluster yet, we join the first one whose
// Raft calls us by our id.
func (n *Node) admit(caller greeting) error {
	if caller.Callee != "" {
		if caller.Callee != n.id {
			n.failIfAddressTaken(caller)
			return fmt.Errorf("the call is meant for %s, and this is %s", caller.Callee, n.id)
		}
		if err := n.joinCluster(caller.Cluster); err != nil {
			return err
		}
	}
	ours, name, members := n.greeting(), nameOf(caller.ID), n.servers()
	switch {
	case transport.RecoveredFrom(ours.Cluster, caller.Cluster):
		return errors.New("it was recovered without this one; if that was a mistake stop it, and if not start this one with an empty --data")
	case transport.RecoveredFrom(caller.Cluster, ours.Cluster):
		n.noticeRecovery(ours, caller)
		return errors.New("it carries on the cluster from before this one was recovered; stop this one, or else start that one with an empty --data")
	case ours.inOtherCluster(caller):
		return errors.New("it is in another cluster, and clusters never merge; correct --join, or start this one with an empty --data")
	case caller.Format < n.config.ActiveFormat():
		return fmt.Errorf("the cluster is at format %d, and this build supports only format %d; upgrade this jobtracker", n.config.ActiveFormat(), caller.Format)
	// A deposed leader may not have heard of a newer member.
	case caller.Member && !includes(members, caller.ID) && n.raft.State() == raft.Leader && caller.Term <= ours.Term:
		return ErrRemoved
	}
	if caller.Cluster == "" && !includes(members, caller.ID) &&
		slices.ContainsFunc(members, func(s raft.Server) bool { return nameOf(s.ID) == name }) {
		return fmt.Errorf("the cluster has a jobtracker %s with another data directory; give the original --data, or run `drover cluster remove %[1]s`", name)
	}
	return nil
}

// failIfAddressTaken handles a call that is meant for another node at our address. If we have just formed
// a cluster of one, we were probably started without our --join and our data. We then stop, before that
// node's clients mistake us for their cluster.
func (n *Node) failIfAddressTaken(caller greeting) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.formedAlone && caller.Cluster != n.cluster {
		n.config.Fail(fmt.Errorf("%w: %s at %s takes it for its jobtracker %s; give that one's --data, or an empty one and --join, or --listen elsewhere",
			ErrAddressTaken, nameOf(caller.ID), caller.Address, nameOf(caller.Callee)))
	}
}

// precedes reports whether g is known to have been made before another greeting of the same node.
func (g greeting) precedes(other greeting) bool { return g.Run == other.Run && g.Serial < other.Serial }

func (g greeting) inOtherCluster(other greeting) bool {
	return g.Cluster != "" && other.Cluster != "" && g.Cluster != other.Cluster
}

// joinCluster binds the node to a cluster, unless it has one.
func (n *Node) joinCluster(cluster string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.cluster != "" {
		return nil
	}
	if err := n.env.directory.SetCluster(cluster); err != nil {
		return err
	}
	n.cluster = cluster
	return nil
}

// A greeting has no newline after it, and its sender waits for the other side, so
// the decoder cannot read past it.

func writeGreeting(conn net.Conn, g greeting) error {
	data, err := json.Marshal(g)
	if err == nil {
		_, err = conn.Write(data)
	}
	return err
}

func readGreeting(conn net.Conn) (g greeting, err error) {
	err = json.NewDecoder(io.LimitReader(conn, maxGreetingBytes)).Decode(&g)
	return g, err
}
