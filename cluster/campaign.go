package cluster

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/drover/drover/cluster/pkg/wait"
)

// errStanding answers a call for a pre-vote while the callee's own election is under way. The caller then does
// not stand for a while, even with a majority: on slow disks, elections would otherwise cut each other short.
var errStanding = errors.New("it is standing for election")

// campaign is one round of trying to replace a lost leader. It forgets the leader, which frees this node to
// vote, asks for pre-votes, and stands if a majority grants them. Only nodes that have forgotten the leader
// too will do so, and so no minority can depose one.
//
// It returns early if the detector hears from anyone after the given contact.
func (d *failureDetector) campaign(ctx context.Context, last *contact) {
	n := d.node
	ctx, cancel := context.WithTimeout(ctx, n.config.Timeout+rand.N(n.config.Timeout))
	defer cancel()
	// ifStillLost acts in the inbox's turn, so that no call can come between the check and the act.
	ifStillLost := func(act func()) (lost bool) {
		n.inbox.inTurn(func() raft.RPCResponse {
			if lost = d.last.Load() == last && d.mayCampaign(); lost {
				act()
			}
			return raft.RPCResponse{}
		})
		return lost
	}
	var changed <-chan struct{}
	forgetLeader := func() {
		n.inbox.heartbeatFromNobody(n.Term())
		changed = n.LeaderChanged()
	}
	if !ifStillLost(forgetLeader) {
		return
	}
	voters := n.voters()
	if !includes(voters, n.id) {
		return
	}

	term := n.Term()
	answers, willing := n.askForPreVotes(ctx, voters, term+1), []raft.ServerID{n.id}
	var ready <-chan time.Time
	standUnlessYielding := func() {
		// We leave one round of each term to a rival with a lower id. No more, since it may be unable to win.
		if d.rivalTerm.Load() == term+1 && d.yieldedTerm != term+1 {
			d.yieldedTerm = term + 1
			return
		}
		if n.Term() == term {
			d.stand(func(voter raft.ServerID) bool { return slices.Contains(willing, voter) })
		}
		cancel()
	}
	for {
		if ready == nil && len(willing) >= quorumOf(len(voters)) {
			// A split vote is costly on slow disks, so there we first listen a little for another's election.
			ready = time.After(rand.N(min(n.slowestWrite(), n.config.Timeout/2) + 1))
		}
		select {
		case answer := <-answers:
			switch {
			case answer.standing:
				d.otherStood = time.Now()
			case !answer.Granted: // we have missed a term, and must catch up with it first
				ifStillLost(func() { n.inbox.heartbeatFromNobody(answer.Term) })
				return
			case !slices.Contains(willing, answer.voter):
				willing = append(willing, answer.voter)
			}
		case <-ready:
			if pause := time.Until(d.otherStood.Add(n.config.Timeout)); pause > 0 {
				ready = time.After(pause)
			} else if !ifStillLost(standUnlessYielding) {
				return
			}
		case <-changed: // the lost leader's last heartbeat may have reached Raft only now
			if !ifStillLost(forgetLeader) {
				return
			}
		case <-ctx.Done():
			return
		}
	}
}

// stand starts an election. It must be called in the inbox's turn.
func (d *failureDetector) stand(willing func(voter raft.ServerID) bool) raft.RPCResponse {
	n := d.node
	d.starting.Store(true)
	defer d.starting.Store(false)
	if n.raft.State() == raft.Candidate { // in an election that has failed
		n.inbox.heartbeatFromNobody(n.Term() + 1)
	}
	d.last.Store(&contact{kind: ownElection, at: time.Now()})
	n.elections.standing(willing)
	return n.inbox.askRaft(&raft.TimeoutNowRequest{RPCHeader: n.rpcHeader()}, nil)
}

// A preVote is a voter's answer.
type preVote struct {
	voter    raft.ServerID
	standing bool // see errStanding
	raft.RequestPreVoteResponse
}

// askForPreVotes asks each of the other voters again and again until ctx ends, since one that has granted may yet
// stand itself. It passes on all answers but plain refusals.
func (n *Node) askForPreVotes(ctx context.Context, voters []raft.Server, term uint64) <-chan preVote {
	answers := make(chan preVote)
	for _, voter := range voters {
		if voter.ID == n.id {
			continue
		}
		n.workers.Go(func() {
			for pause, more := redialPause, true; more; pause, more = pause*3/2, wait.For(ctx, pause) {
				last, answer := n.lastEntry(), preVote{voter: voter.ID}
				req := &raft.RequestPreVoteRequest{RPCHeader: n.rpcHeader(), Term: term, LastLogIndex: last.Index, LastLogTerm: last.Term}
				err := n.link.NetworkTransport.RequestPreVote(voter.ID, voter.Address, req, &answer.RequestPreVoteResponse)
				answer.standing = err != nil && err.Error() == errStanding.Error() // only its text has crossed the network
				if answer.standing || err == nil && (answer.Granted || answer.Term > term) {
					pause = n.config.Timeout / 10
					select {
					case answers <- answer:
					case <-ctx.Done():
					}
				}
			}
		})
	}
	return answers
}

// lastEntry gives the index and term of the last entry, which may be in a snapshot.
func (n *Node) lastEntry() (last raft.Log) {
	if n.disk.GetLog(n.raft.LastIndex(), &last) != nil {
		snapshot := n.lastSnapshot()
		return raft.Log{Index: snapshot.Index, Term: snapshot.Term}
	}
	return last
}
