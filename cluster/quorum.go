package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/cluster/pkg/wait"

	"github.com/hashicorp/raft"
)

var (
	// ErrNoMember means that no node has the name.
	ErrNoMember = errors.New("there is no such jobtracker")
	// ErrNeeded means that the cluster cannot do without a node.
	ErrNeeded = errors.New("the cluster would lose its quorum")
	// ErrRemoved is why a node fails that its cluster has removed.
	ErrRemoved = errors.New("this jobtracker has been removed from its cluster")
)

// Tolerates returns how many more of a leader's members may fail.
func Tolerates(members []Member) int {
	var voters, fit int
	for _, m := range members {
		if m.Voter {
			if voters++; m.CaughtUp {
				fit++
			}
		}
	}
	return max(0, fit-quorumOf(voters))
}

func quorumOf(voters int) int { return voters/2 + 1 }

// OkToStop returns ErrNeeded if the cluster could not go on without the named nodes.
func (n *Node) OkToStop(ctx context.Context, names ...string) error {
	for _, name := range names {
		if _, err := n.server(name); err != nil {
			return err
		}
	}
	roll, err := n.callRoll(ctx)
	if err != nil {
		return err
	}
	return roll.without(names, len(roll))
}

// Remove takes a node out of the cluster, and frees its name. If that is this one it
// only hands over, and returns ErrNotLeader: ask the next leader. Given a Member's ID,
// it spares any later node of the name.
func (n *Node) Remove(ctx context.Context, name, id string) error {
	n.reshaping.Lock()
	defer n.reshaping.Unlock()
	server, err := n.server(name)
	if err != nil {
		return err
	} else if id != "" && id != string(server.ID) {
		return fmt.Errorf("%.300q: %w; another has taken its name", id, ErrNoMember)
	}
	roll, err := n.callRoll(ctx)
	if err != nil {
		return err
	}
	// Raft goes by a configuration before it is committed, so one that cannot be would
	// leave no way back.
	if server.Suffrage == raft.Voter {
		if err := roll.without([]string{name}, len(roll)-1); err != nil {
			return fmt.Errorf("cannot remove %s: %w", name, err)
		}
	}
	if server.ID == n.id {
		return errors.Join(ErrNotLeader, n.Transfer(ctx, ""))
	}

	if err := await(ctx, lazily(func() raft.Future { return n.raft.RemoveServer(server.ID, 0, 0) })); err != nil {
		return fmt.Errorf("%w: %w", ErrNotLeader, err)
	}
	n.peers.forget(server.ID)
	n.config.Log.Info("removed a jobtracker", "name", name)
	return nil
}

// server finds one of a leader's members.
func (n *Node) server(name string) (raft.Server, error) {
	if n.raft.State() != raft.Leader {
		return raft.Server{}, ErrNotLeader
	}
	for _, server := range n.servers() {
		if nameOf(server.ID) == name {
			return server, nil
		}
	}
	return raft.Server{}, fmt.Errorf("%.300q: %w; `drover cluster status` lists them", name, ErrNoMember)
}

// catchUpTimeout is how long an admin's call waits for a follower to show that it has caught up.
// On fast disks it is within the time after which a client asks a second jobtracker.
func (n *Node) catchUpTimeout() time.Duration {
	return max(1500*time.Millisecond, n.config.Timeout) + 2*n.slowestWrite()
}

// A roll tells of each voter whether the cluster can count on it.
type roll []struct {
	name string
	fit  bool
}

// callRoll waits for the voters to show that they have all that is committed now.
// What was last heard of one may be from before it froze.
func (n *Node) callRoll(ctx context.Context) (roll, error) {
	asked, term := time.Now(), n.raft.CurrentTerm()
	patience, cancel := context.WithTimeout(ctx, n.catchUpTimeout())
	defer cancel()

	voters := slices.DeleteFunc(slices.Clone(n.servers()), func(s raft.Server) bool { return s.Suffrage != raft.Voter })
	r := make(roll, len(voters))
	for i, server := range voters {
		answered := func() bool { return server.ID == n.id || n.link.follower(server.ID, term).current.After(asked) }
		for !answered() && !n.link.follower(server.ID, term).unreachable && wait.For(patience, 5*time.Millisecond) {
			continue
		}
		r[i].name, r[i].fit = nameOf(server.ID), answered() && n.soonMayVote(ctx, patience, server)
	}
	if !n.leads(term) {
		return nil, ErrNotLeader
	}
	return r, ctx.Err()
}

// soonMayVote asks until patience ends, since one that has just started takes a moment.
func (n *Node) soonMayVote(ctx, patience context.Context, server raft.Server) bool {
	for m := n.member(server); m.Replaying || !n.config.MayVote(ctx, m); m = n.member(server) {
		if !wait.For(patience, 50*time.Millisecond) {
			return false
		}
	}
	return true
}

// without requires a quorum of that many voters among those that are not named.
func (r roll) without(names []string, voters int) error {
	var left int
	var unfit []string
	for _, voter := range r {
		switch {
		case slices.Contains(names, voter.name):
		case voter.fit:
			left++
		default:
			unfit = append(unfit, voter.name)
		}
	}
	if left >= quorumOf(voters) {
		return nil
	}
	advice := "add a jobtracker first"
	if len(unfit) > 0 {
		advice = fmt.Sprintf("first bring back %s, and run `drover cluster wait`", strings.Join(unfit, " and "))
	} else if len(names) > 1 {
		advice = "stop fewer at a time"
	}
	return fmt.Errorf("%w: it takes %d voters that are up and caught up, and %d would be left; %s", ErrNeeded, quorumOf(voters), left, advice)
}

// noticeMembership records that a committed configuration has this node.
func (n *Node) noticeMembership(c raft.Configuration) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.env.directory.Identity().Member || !includes(c.Servers, n.id) {
		return
	}
	if err := n.env.directory.SetMember(); err != nil {
		n.config.Log.Warn("if this jobtracker is removed while it runs, it will join again", "error", err)
	}
}
