package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/drover/drover/cluster/pkg/wait"
)

// ErrNoSuccessor means that the wanted node, or every other, is unfit to lead.
var ErrNoSuccessor = errors.New("cannot transfer leadership")

// Transfer hands leadership to the named node or, given no name, to the one that
// is furthest ahead. It returns when another node leads.
func (n *Node) Transfer(ctx context.Context, to string) error {
	if err := n.CanTransfer(ctx, to); err != nil {
		return err
	}
	return n.handOver(ctx, to)
}

// CanTransfer returns why Transfer would refuse, if it would. It gives the successor a moment to
// catch up, since a leader that was just elected has yet to hear from some of its followers.
func (n *Node) CanTransfer(ctx context.Context, to string) error {
	for deadline := time.Now().Add(n.catchUpTimeout()); n.raft.State() == raft.Leader; {
		if _, err := n.successor(to); err == nil || time.Now().After(deadline) || !wait.For(ctx, 10*time.Millisecond) {
			return err
		}
	}
	return ErrNotLeader
}

// StepDown ends this node's leadership for good, and hands it over if a follower
// can take it. It does nothing more on a follower.
func (n *Node) StepDown(ctx context.Context) error {
	n.mu.Lock()
	n.steppedDown = true
	n.mu.Unlock()
	n.endLeadership()

	const tries = 3
	var err error
	for try := 0; try < tries && n.raft.State() == raft.Leader && ctx.Err() == nil; try++ {
		if err = n.handOver(ctx, ""); err == nil {
			n.config.Log.Info("handed leadership over", "to", n.Leader().Name)
		}
	}
	if errors.Is(err, ErrNoSuccessor) || n.raft.State() != raft.Leader {
		return nil
	}
	return err
}

// handOver does what Raft's LeadershipTransfer does: it holds back new entries, lets the successor
// catch up, and tells it to stand for election.
//
// We never call Raft's. It can block for ever on a follower that does not answer, and the node then
// refuses all writes, in this term and in every later one that it leads (hashicorp/raft#696).
func (n *Node) handOver(ctx context.Context, to string) error {
	term := n.Term()
	// The barrier waits for the proposals in flight. It also adds an entry, so that a dead follower falls
	// behind the live ones, which it would not on an idle log.
	if err := n.awaitBarrier(ctx, term); err != nil {
		return err
	}
	server, err := n.successor(to)
	if !n.leads(term) {
		return ErrNotLeader
	} else if err != nil {
		return err
	}
	// Writes go on until the successor has shown that it answers, so a frozen one holds up none.
	if err := n.awaitCatchUp(ctx, server.ID, term); err != nil {
		return err
	}
	resume, err := n.pauseProposals(ctx)
	if err != nil {
		return err
	}
	defer resume()
	if err := n.awaitCatchUp(ctx, server.ID, term); err != nil {
		return err
	}

	// We cease to lead as soon as the successor stands. If its disk is the slowest, we or another
	// node would time out and win first. So for now we neither ask for pre-votes nor grant them.
	n.handingOver.Store(true)
	defer n.handingOver.Store(false)
	refusal := make(chan error, 1)
	go func() {
		if err := n.link.TimeoutNow(server.ID, server.Address, &raft.TimeoutNowRequest{RPCHeader: n.rpcHeader()}, new(raft.TimeoutNowResponse)); err != nil {
			refusal <- err
		}
	}()
	// An election takes up to six writes in a row. We stay for it, since our vote may be needed.
	deadline := time.After(n.timeoutFor(8))
	for {
		changed := n.LeaderChanged()
		if leader := n.Leader().Name; leader != "" && leader != n.config.Name {
			return nil
		}
		select {
		case <-changed:
		case err := <-refusal:
			return fmt.Errorf("transfer leadership to %s: %w", nameOf(server.ID), err)
		case <-deadline:
			return fmt.Errorf("transfer leadership to %s: it has not taken over", nameOf(server.ID))
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// awaitBarrier commits an empty entry. It gives up as soon as no follower can be reached, where Raft would
// wait for its lease to end.
func (n *Node) awaitBarrier(ctx context.Context, term uint64) error {
	mayAnswer := func(s raft.Server) bool { return s.ID != n.id && !n.link.follower(s.ID, term).unreachable }
	for outcome := outcomeOf(lazily(n.barrier)); ; {
		select {
		case err := <-outcome:
			if err != nil {
				return fmt.Errorf("%w: %w", ErrNotLeader, err)
			}
			return nil
		case <-time.After(10 * time.Millisecond):
			if !slices.ContainsFunc(n.servers(), mayAnswer) {
				return fmt.Errorf("%w: no other jobtracker answers; see `drover cluster status`", ErrNoSuccessor)
			}
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ErrNotLeader, context.Cause(ctx))
		}
	}
}

// timeoutFor is how long a transfer waits for a step that takes so many writes to disk.
func (n *Node) timeoutFor(writes time.Duration) time.Duration {
	return 3*n.config.Timeout + writes*n.slowestWrite()
}

// awaitCatchUp waits for a follower to have every entry that we have now.
func (n *Node) awaitCatchUp(ctx context.Context, id raft.ServerID, term uint64) error {
	last, deadline := n.raft.LastIndex(), time.Now().Add(n.timeoutFor(3))
	for n.link.follower(id, term).match < last {
		switch {
		case !n.leads(term):
			return ErrNotLeader
		case n.link.follower(id, term).unreachable || time.Now().After(deadline):
			return fmt.Errorf("%w: %s does not answer, or cannot keep up; see `drover cluster status`", ErrNoSuccessor, nameOf(id))
		case !wait.For(ctx, time.Millisecond):
			return ctx.Err()
		}
	}
	return nil
}

// successor picks the named voter, or the one that is furthest ahead.
func (n *Node) successor(name string) (raft.Server, error) {
	var best raft.Server
	var bestLag uint64
	unfit := fmt.Errorf("%w: no other voter is up and caught up; see `drover cluster status`", ErrNoSuccessor)
	if name != "" {
		unfit = fmt.Errorf("%w: there is no jobtracker %q; `drover cluster status` lists them", ErrNoSuccessor, name)
	}
	for _, server := range n.servers() {
		m := n.member(server)
		switch fit := m.Voter && m.CaughtUp; {
		case server.ID == n.id, name != "" && name != m.Name:
		case fit && (best.ID == "" || m.Lag < bestLag):
			best, bestLag = server, m.Lag
		case !fit && name != "":
			unfit = fmt.Errorf("%w: %s is down or has not caught up; wait for it with `drover cluster wait`", ErrNoSuccessor, name)
		}
	}
	if best.ID == "" {
		return best, unfit
	}
	return best, nil
}
