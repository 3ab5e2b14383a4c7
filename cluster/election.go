package cluster

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/drover/drover/cluster/pkg/wait"
)

const (
	// leaderTimeoutFactor multiplies the timeout while we lead. A leader uses its timeout only to pace its
	// heartbeats, of which Raft sends five to ten in each. With this factor an idle cluster sends fewer,
	// and they still come within 0.6 of the followers' timeout.
	leaderTimeoutFactor = 3
	// longestVote is how long a candidate waits for votes that are being written to disks.
	longestVote = time.Minute
	votePoll    = 10 * time.Millisecond
)

// An electionTimer sets Raft's timeouts, so that elections are quick on a fast disk and still
// succeed on a slow one.
//
// Raft gives an election one timeout, but the candidate and then each voter must first store
// the term and the vote: six writes in a row. If those take longer, every election is given
// up just before it is won. So once a pre-vote is granted, we suspend the candidate's timeout
// for as long as it is writing to its disk, or waiting for a voter that granted its pre-vote.
// Nothing has to be known of the disks beforehand, and a lost election is retried as soon as ever.
type electionTimer struct {
	node *Node
	// suspensions wakes run.
	suspensions chan struct{}

	mu                 sync.Mutex
	leading, suspended bool
	// unwilling holds the voters that have not granted our last pre-vote. A dead one is among them.
	unwilling map[raft.ServerID]bool
	// awaited counts, by voter, the calls for votes that have yet to be answered.
	awaited map[raft.ServerID]int
}

func newElectionTimer(node *Node) *electionTimer {
	return &electionTimer{node: node, suspensions: make(chan struct{}, 1), unwilling: map[raft.ServerID]bool{}, awaited: map[raft.ServerID]int{}}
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

// askingPreVote notes a call for a pre-vote. answered must be called before Raft sees the
// answer, since Raft takes its timeout as it finds it then.
func (t *electionTimer) askingPreVote(voter raft.ServerID) (answered func(granted bool)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unwilling[voter] = true
	return func(granted bool) {
		if granted {
			t.preVoteGranted(voter)
		}
	}
}

func (t *electionTimer) preVoteGranted(voter raft.ServerID) {
	t.mu.Lock()
	delete(t.unwilling, voter)
	t.mu.Unlock()
	defer t.askingVote(voter)() // as we are about to
	t.suspend()
	// Raft picks at random among all that is ready for it, so it must take the new timeout first.
	t.node.inbox.awaitIdleRaft()
}

// askingVote notes a call for a vote.
func (t *electionTimer) askingVote(voter raft.ServerID) (answered func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.unwilling[voter] {
		return func() {}
	}
	t.awaited[voter]++
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.awaited[voter]--
	}
}

// takingOver prepares for the election that follows a transfer, which has no pre-vote.
func (t *electionTimer) takingOver() {
	t.mu.Lock()
	clear(t.unwilling)
	t.mu.Unlock()
	t.suspend()
}

func (t *electionTimer) suspend() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.suspended = true
	t.apply()
	select {
	case t.suspensions <- struct{}{}:
	default:
	}
}

func (t *electionTimer) setLeading(leading bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.leading = leading
	t.apply()
}

// campaign stands for election now, for when nobody else can be leading.
func (t *electionTimer) campaign() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.reload(true)
}

func (t *electionTimer) apply() { t.reload(t.node.raft.State() == raft.Candidate) }

// reload gives Raft the timeouts that are due. A running timer takes no notice, unless the
// heartbeat timeout has shrunk. So to restart the timer we raise that by a nanosecond first.
func (t *electionTimer) reload(restart bool) {
	heartbeat := t.node.config.Timeout
	if t.leading {
		heartbeat *= leaderTimeoutFactor
	}
	election := heartbeat
	if t.suspended {
		election += longestVote
	}
	set := func(extra time.Duration) {
		t.node.reload(func(c *raft.ReloadableConfig) {
			c.HeartbeatTimeout, c.ElectionTimeout = heartbeat+extra, election+extra
		})
	}
	if restart {
		set(time.Nanosecond)
	}
	set(0)
}
