package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/drover/drover/cluster/pkg/wait"
)

const (
	// longestVote is how long a candidate waits for votes that are being written to disks.
	longestVote = time.Minute
	votePoll    = 10 * time.Millisecond
)

// An electionTimer lets an election succeed on slow disks.
//
// Raft gives an election one timeout, but the candidate and then each voter must first store
// the term and the vote: six writes in a row. If those take longer, every election is given
// up just before it is won. So we suspend a candidate's timeout for as long as it is writing
// to its disk, or waiting for a voter that granted its pre-vote.
// It cannot stay suspended: a candidate that has lost remains one until it times out, even under the winner.
type electionTimer struct {
	node *Node
	// suspensions wakes run.
	suspensions chan struct{}

	mu        sync.Mutex
	suspended bool
	// willing tells the voters whose votes are worth waiting for. A dead one is not among them.
	willing func(raft.ServerID) bool
	// awaited counts, by voter, the calls for votes that have yet to be answered.
	awaited map[raft.ServerID]int
}

func newElectionTimer(node *Node) *electionTimer {
	return &electionTimer{node: node, suspensions: make(chan struct{}, 1), awaited: map[raft.ServerID]int{}}
}

// run resumes the timeout after each suspension, once there is nothing more to wait for.
func (t *electionTimer) run(ctx context.Context) {
	for {
		select {
		case <-t.suspensions:
		case <-ctx.Done():
			return
		}
		for wait.For(ctx, votePoll) && !t.resume() {
			continue
		}
	}
}

// resume reports whether the timeout could be resumed.
func (t *electionTimer) resume() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.votesPending() {
		return false
	}
	t.suspended = false
	t.apply()
	return true
}

// collectingVotes reports whether we are a candidate whose election is still open.
func (t *electionTimer) collectingVotes() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.suspended && t.votesPending()
}

// votesPending reports whether a vote for us is being written to some disk. A voter that has
// fallen silent, or whose disk is stuck, is not waited for: the others may elect without it.
func (t *electionTimer) votesPending() bool {
	_, pending := t.node.disk.writes.waiting()
	for id, calls := range t.awaited {
		if voter := t.node.peers.get(id); calls > 0 && !voter.DiskStuck && time.Since(voter.heard) < 2*recently {
			pending = true
		}
	}
	return pending && t.node.raft.State() == raft.Candidate
}

// askingVote notes a call for a vote.
func (t *electionTimer) askingVote(voter raft.ServerID) (answered func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.willing(voter) {
		return func() {}
	}
	t.awaited[voter]++
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.awaited[voter]--
	}
}

// standing suspends the timeout of the election that Raft is about to be told to start.
func (t *electionTimer) standing(willing func(voter raft.ServerID) bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.willing, t.suspended = willing, true
	t.apply()
	select {
	case t.suspensions <- struct{}{}:
	default:
	}
}

// apply gives Raft the timeout that is due. A running timer takes no notice, unless the
// heartbeat timeout has shrunk. So to restart a candidate's we raise that by a nanosecond first.
func (t *electionTimer) apply() {
	lease := t.node.config.lease()
	election := lease
	if t.suspended {
		election += longestVote
	}
	set := func(extra time.Duration) {
		t.node.reload(func(c *raft.ReloadableConfig) {
			c.HeartbeatTimeout, c.ElectionTimeout = lease+extra, election+extra
		})
	}
	if t.node.raft.State() == raft.Candidate {
		set(time.Nanosecond)
	}
	set(0)
}
