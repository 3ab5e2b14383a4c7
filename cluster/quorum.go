package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/raft"

	"github.com/drover/drover/cluster/pkg/wait"
)

var (
	// ErrNoMember means that no node has the name.
	ErrNoMember = errors.New("there is no such jobtracker")
	// ErrNeeded means that the cluster cannot do without a node.
	ErrNeeded = errors.New("the cluster would lose its quorum")
	// ErrRemoved is why a node fails that its cluster has removed.
	ErrRemoved = errors.New("this jobtracker has been removed from its cluster")
)

// Tolerates returns how many more voters may fail before the quorum is lost. Only a leader's Members can
// tell.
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
	health, err := n.checkVoters(ctx)
	if err != nil {
		return err
	}
	return health.requireQuorumWithout(names, len(health))
}

// Remove takes a node out of the cluster, and frees its name. If id is not empty it must be that of the
// Member, which keeps a late call from removing a newer node of the same name.
//
// A leader does not remove itself. It hands leadership over and returns ErrNotLeader, so that the caller
// asks the next leader.
func (n *Node) Remove(ctx context.Context, name, id string) error {
	n.changingMembers.Lock()
	defer n.changingMembers.Unlock()
	server, err := n.server(name)
	if err != nil {
		return err
	} else if id != "" && id != string(server.ID) {
		return fmt.Errorf("%.300q: %w; another has taken its name", id, ErrNoMember)
	}
	health, err := n.checkVoters(ctx)
	if err != nil {
		return err
	}
	// Raft uses a new configuration before it is committed. If that had no quorum, nothing could undo it.
	if server.Suffrage == raft.Voter {
		if err := health.requireQuorumWithout([]string{name}, len(health)-1); err != nil {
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

// voterHealth says of each voter whether the cluster can count on it.
type voterHealth []struct {
	name string
	fit  bool
}

// checkVoters waits for each voter to show that it has all that is committed now. What we last heard from
// a voter is not enough, since it may have frozen since.
func (n *Node) checkVoters(ctx context.Context) (voterHealth, error) {
	asked, term := time.Now(), n.raft.CurrentTerm()
	deadline, cancel := context.WithTimeout(ctx, n.catchUpTimeout())
	defer cancel()

	voters := n.voters()
	r := make(voterHealth, len(voters))
	for i, server := range voters {
		answered := func() bool { return server.ID == n.id || n.link.follower(server.ID, term).current.After(asked) }
		for !answered() && !n.link.follower(server.ID, term).unreachable && wait.For(deadline, 5*time.Millisecond) {
			continue
		}
		r[i].name, r[i].fit = nameOf(server.ID), answered() && n.soonMayVote(ctx, deadline, server)
	}
	if !n.leads(term) {
		return nil, ErrNotLeader
	}
	return r, ctx.Err()
}

// soonMayVote asks Config.MayVote until it agrees or the deadline passes, since a node that has just
// started takes a moment.
func (n *Node) soonMayVote(ctx, deadline context.Context, server raft.Server) bool {
	for m := n.member(server); m.Replaying || !n.config.MayVote(ctx, m); m = n.member(server) {
		if !wait.For(deadline, 50*time.Millisecond) {
			return false
		}
	}
	return true
}

// requireQuorumWithout returns ErrNeeded unless the fit voters that are not named make a majority of the
// given number of voters.
func (r voterHealth) requireQuorumWithout(names []string, voters int) error {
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

// noticeMembership stores that this node has been in a committed configuration. If it is later missing
// from one, it has been removed, and must not join again.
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
