package cluster

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/raft"

	"github.com/drover/drover/cluster/pkg/wait"
)

const (
	// A leader is given up after silenceFactor times Config.Timeout, unless Config.Slack adds to that.
	silenceFactor = 2

	// redials allows for a dying process whose listener outlives its connections by a moment.
	redials     = 3
	redialPause = 5 * time.Millisecond
)

// A failureDetector decides when the leader is lost, and then campaigns. It does so in place of Raft, whose
// timeouts can be no shorter than the leader's lease, and whose lease is fixed at the start. A lease that is
// long enough for a busy leader would make every failover slow.
//
// A leader is lost when it has been silent for too long, or when its process has died. The kernel closes a
// dead process's connections, and refuses new ones. So when a connection breaks we redial the leader, and
// give it up at once if that is refused.
type failureDetector struct {
	node *Node
	// last is the latest contact. A node that has just started has had none, and campaigns at once.
	last atomic.Pointer[contact]
	// prompts wakes run before its time.
	prompts chan struct{}
	// rivalTerm is one for which we have granted a pre-vote to a node with a lower id. All followers lose
	// their leader at the same time, and would split the vote if all stood.
	rivalTerm atomic.Uint64
	// yieldedTerm is the last in which we have let such a rival go first.
	yieldedTerm uint64
	// otherStood is when a voter last answered with errStanding.
	otherStood time.Time
	// starting means that we are about to stand, and Raft may not be a candidate yet.
	starting atomic.Bool
}

// A contact is a sign that the cluster has a leader or is electing one. The zero contact means that there is none.
type contact struct {
	kind contactKind
	from raft.ServerAddress // set for peerContact
	at   time.Time
}

type contactKind int

const (
	peerContact     contactKind = iota + 1 // a leader has called us, or we have voted for a candidate
	ownElection                            // we have stood for election
	ownLeadership                          // we have become the leader
	endedLeadership                        // we have ceased to be
)

func newFailureDetector(node *Node) *failureDetector {
	d := &failureDetector{node: node, prompts: make(chan struct{}, 1)}
	d.last.Store(new(contact))
	return d
}

func (d *failureDetector) heardFrom(address raft.ServerAddress) {
	d.last.Store(&contact{kind: peerContact, from: address, at: time.Now()})
}

// leaderChanged is called in Raft's main loop. The id is empty if Raft knows no leader.
func (d *failureDetector) leaderChanged(id raft.ServerID) {
	switch last := d.last.Load(); {
	case id == d.node.id:
		d.last.Store(&contact{kind: ownLeadership})
	case last.kind == ownLeadership:
		d.last.CompareAndSwap(last, &contact{kind: endedLeadership, at: time.Now()})
	}
}

// checkNow is called when a connection from another node's Raft ends, and when a cluster has been formed.
func (d *failureDetector) checkNow() {
	select {
	case d.prompts <- struct{}{}:
	default:
	}
}

// preVoteGranted must be called in the inbox's turn.
func (d *failureDetector) preVoteGranted(req *raft.RequestPreVoteRequest) {
	if raft.ServerID(req.ID) < d.node.id {
		d.rivalTerm.Store(req.Term)
	}
}

func (d *failureDetector) run(ctx context.Context) {
	n := d.node
	for reported := d.last.Load(); ; {
		changed, last := n.LeaderChanged(), d.last.Load()
		pause := d.untilCampaign(last)
		if pause <= 0 {
			if leader := n.Leader().Name; leader != "" && leader != n.config.Name && last.kind == peerContact && last != reported {
				n.config.Log.Warn("the leader is silent", "leader", leader, "for", time.Since(last.at).Round(time.Millisecond))
				reported = last
			}
			d.campaign(ctx, last)
			pause = n.config.Timeout / 10
		}
		select {
		case <-d.prompts:
			if last := d.last.Load(); last.kind == peerContact && d.isRefused(ctx, last.from) && d.last.CompareAndSwap(last, new(contact)) {
				id, _ := splitAddress(last.from)
				n.config.Log.Warn("the leader refuses connections", "leader", nameOf(id))
			}
		case <-changed:
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}

// untilCampaign is how much longer we wait for another contact.
func (d *failureDetector) untilCampaign(last *contact) time.Duration {
	c, silence := d.node.config, time.Since(last.at)
	switch last.kind {
	case peerContact:
		return min(silenceFactor*c.Timeout+c.Slack(), c.lease()) - silence
	case ownElection: // It has failed by then, unless votes are still being written.
		return c.Timeout - silence
	case ownLeadership:
		return math.MaxInt64
	case endedLeadership: // The others must go first. They would elect us again, even with a full disk.
		return c.lease() + silenceFactor*c.Timeout - silence
	default:
		return 0
	}
}

// isStanding reports whether an election of ours is under way.
func (d *failureDetector) isStanding() bool {
	return d.starting.Load() || d.node.elections.collectingVotes()
}

// mayCampaign reports whether no election of ours, or of our successor's, is under way or won.
func (d *failureDetector) mayCampaign() bool {
	n := d.node
	return !d.isStanding() && n.raft.State() != raft.Leader && !n.handingOver.Load()
}

// isRefused reports whether a node's machine says that nothing listens at its address.
func (d *failureDetector) isRefused(ctx context.Context, address raft.ServerAddress) bool {
	ctx, cancel := context.WithTimeout(ctx, d.node.config.Timeout)
	defer cancel()
	for range redials {
		conn, err := d.node.call(ctx, d.node.peers.locate(address), "")
		if err == nil {
			conn.Close()
			return false
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			return true
		}
		wait.For(ctx, redialPause)
	}
	return false
}
