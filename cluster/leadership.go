package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/drover/drover/cluster/pkg/wait"
)

// ErrNotLeader means that this node does not lead, or has ceased to. A proposal
// that fails with it may still be committed.
var ErrNotLeader = errors.New("this jobtracker is not the leader")

// A leader's heartbeats go on when it cannot commit, so nobody else would depose it. It gives up
// when its own disk is stuck in a write, or when a commit takes longer than stallTimeout plus a
// few writes for any other reason.
const (
	stallTimeout = 10 * time.Second
	stallPoll    = 250 * time.Millisecond
)

// verifyPoll is how often a read looks for heartbeats while Raft's main loop is busy.
const verifyPoll = 20 * time.Millisecond

// A Leadership is one unbroken period in which this node leads. It is a context that ends when that period
// does.
type Leadership struct {
	context.Context
	end  context.CancelCauseFunc
	term uint64
	node *Node
}

// Term is the Raft term of this leadership.
func (l *Leadership) Term() uint64 { return l.term }

// Propose commits an entry and returns the FSM's response. It keeps data. Any
// error ends the leadership.
func (l *Leadership) Propose(data []byte) (any, error) {
	var future raft.ApplyFuture
	if err := l.commit(func() raft.Future {
		future = l.node.raft.Apply(data, 0)
		return future
	}); err != nil {
		return nil, err
	}
	return future.Response(), nil
}

func (l *Leadership) commit(start func() raft.Future) error {
	resume, err := l.node.pauseProposals(l)
	if err != nil {
		return ErrNotLeader
	}
	defer resume()
	began, outcome := time.Now(), outcomeOf(lazily(start))
	for {
		select {
		case err := <-outcome:
			if err == nil {
				return nil
			}
			l.end(err)
		case <-time.After(stallPoll):
			l.giveUpIfStalled(time.Since(began))
		case <-l.Done():
			return ErrNotLeader
		}
	}
}

// pauseProposals waits for the entry in flight, and keeps any other from starting.
func (n *Node) pauseProposals(ctx context.Context) (resume func(), err error) {
	if ctx.Err() == nil {
		select {
		case n.proposing <- struct{}{}:
			return func() { <-n.proposing }, nil
		case <-ctx.Done():
		}
	}
	return nil, ctx.Err()
}

// giveUpIfStalled ends a leadership whose commit has taken too long. It stops the heartbeats, so that
// the others elect a new leader. Unlike a transfer, that needs nothing of Raft's main loop or of the disk.
func (l *Leadership) giveUpIfStalled(waited time.Duration) {
	n := l.node
	stuck := n.disk.writes.isStuck()
	if !stuck && waited <= stallTimeout+4*max(n.disk.writes.usual(), n.slowestWrite()) {
		return
	}
	if n.link.mutedTerm.Swap(l.term) != l.term {
		n.config.Log.Error("giving up leadership, since nothing is committed", "waited", waited.Round(time.Second), "disk_is_stuck", stuck, "data", n.config.Dir)
	}
	l.end(ErrNotLeader)
}

// lazily is a future that is started only when it is awaited. Starting a Raft future blocks while Raft's
// main loop is busy, so that must happen in the goroutine that waits.
type lazily func() raft.Future

func (start lazily) Error() error { return start().Error() }

// Verify returns nil if this node still led at some time during the call. What
// its FSM holds afterwards is therefore a linearizable read.
func (l *Leadership) Verify(ctx context.Context) error {
	// Raft's VerifyLeader cannot be trusted: it counts non-voters, and heartbeats that were sent before we
	// asked. We call it only because it sends heartbeats at once, and count the answers ourselves. While
	// Raft is busy with a slow disk, the regular heartbeats serve instead.
	var verdict <-chan error
	for asked := time.Now(); l.Err() == nil; {
		if l.followedSince(asked) {
			return nil
		}
		if verdict == nil {
			verdict = outcomeOf(lazily(l.node.raft.VerifyLeader))
		}
		select {
		case err := <-verdict:
			if verdict = nil; err != nil {
				return ErrNotLeader
			}
		case <-time.After(verifyPoll):
		case <-l.Done():
		case <-ctx.Done():
			return ErrNotLeader
		}
	}
	return ErrNotLeader
}

// followedSince reports whether a majority of voters has acknowledged an RPC that we sent after t.
func (l *Leadership) followedSince(t time.Time) bool {
	voters, following := l.node.voters(), 0
	for _, voter := range voters {
		if voter.ID == l.node.id || l.node.link.follower(voter.ID, l.term).followed.After(t) {
			following++
		}
	}
	return following >= quorumOf(len(voters))
}

// Leader returns the name and the address of the leader, as far as this node knows. They are empty if it
// knows none.
func (n *Node) Leader() Member {
	address, id := n.raft.LeaderWithID()
	_, hostPort := splitAddress(address)
	return Member{Name: nameOf(id), Address: hostPort}
}

// Term is the latest Raft term that this node has seen.
func (n *Node) Term() uint64 { return n.raft.CurrentTerm() }

// leads reports whether Raft is the leader in a term.
func (n *Node) leads(term uint64) bool { return n.raft.State() == raft.Leader && n.Term() == term }

// LeaderChanged returns a channel that is closed when Leader next changes.
func (n *Node) LeaderChanged() <-chan struct{} {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.changed
}

// observe is Raft's observer filter. Raft calls it synchronously, so unlike an observer's channel it
// misses no event.
func (n *Node) observe(o *raft.Observation) bool {
	switch seen := o.Data.(type) {
	case raft.RaftState:
		n.endLeadership()
	case raft.LeaderObservation:
		n.detector.leaderChanged(seen.LeaderID)
		if seen.LeaderID != "" {
			n.hadLeader.Store(true)
			n.config.Log.Info("the cluster has a leader", "leader", nameOf(seen.LeaderID), "term", o.Raft.CurrentTerm())
		}
		n.mu.Lock()
		defer n.mu.Unlock()
		close(n.changed)
		n.changed = make(chan struct{})
	}
	return false
}

func (n *Node) endLeadership() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.cancelLeadership != nil {
		n.cancelLeadership(ErrNotLeader)
	}
}

// leadWhenElected runs Config.Lead each time that Raft makes this node the leader.
func (n *Node) leadWhenElected(ctx context.Context) {
	for ctx.Err() == nil {
		changed := n.LeaderChanged()
		l := n.beginLeadership(ctx)
		if l == nil {
			select {
			case <-changed:
			case <-ctx.Done():
			}
			continue
		}
		n.lead(l)
		// Raft may take a moment to notice that it has ceased to lead, or to store the term of a successor.
		if wait.For(ctx, 5*time.Millisecond) && n.disk.term.Load() == l.term && n.raft.State() == raft.Follower {
			n.config.Log.Warn("no longer leading, since it cannot reach a majority or write its log", "term", l.term)
		}
	}
}

func (n *Node) beginLeadership(ctx context.Context) *Leadership {
	n.mu.Lock()
	defer n.mu.Unlock()
	term := n.Term()
	if n.steppedDown || !n.leads(term) {
		return nil
	}
	l := &Leadership{term: term, node: n}
	l.Context, l.end = context.WithCancelCause(ctx)
	n.cancelLeadership = l.end
	return l
}

func (n *Node) lead(l *Leadership) {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer l.end(ErrNotLeader)
	if l.commit(n.barrier) == nil {
		// A lone voter that gave up is never deposed, and goes on in the same term once it can commit.
		n.link.mutedTerm.Store(0)
		helpers.Go(func() { n.reconcileMembers(l) })
		n.config.Lead(l)
	}
}

func (n *Node) barrier() raft.Future { return n.raft.Barrier(0) }
