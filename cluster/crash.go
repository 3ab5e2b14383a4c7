package cluster

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/raft"

	"github.com/drover/drover/cluster/pkg/wait"
)

const (
	// redials allows for a dying process whose listener outlives its connections by a moment.
	redials = 3
	// crashPoll is the pause between redials, and between calls for a pre-vote.
	crashPoll = 5 * time.Millisecond
)

// A crashDetector starts an election at once when the leader's process dies, where Raft would wait out its timeout.
//
// The kernel closes a dead process's connections, and refuses new ones. So when a connection breaks, a follower
// redials the leader. If that is refused it forgets the leader, which frees it to vote, and asks for pre-votes.
// Those are granted only by followers that have forgotten the leader too. So no broken connection, and no
// minority, can depose a leader. One that freezes or is cut off is left to the timeout.
type crashDetector struct {
	node   *Node
	broken chan struct{}
	// yieldedTerm is one for which we have granted a pre-vote to a node with a lower id. All followers see a
	// crash at the same time, and would split the vote if all stood.
	yieldedTerm atomic.Uint64
}

func newCrashDetector(node *Node) *crashDetector {
	return &crashDetector{node: node, broken: make(chan struct{}, 1)}
}

// connectionBroke is told of each connection from another node's Raft that ends.
func (d *crashDetector) connectionBroke() {
	select {
	case d.broken <- struct{}{}:
	default:
	}
}

// preVoteGranted must be called in the inbox's turn.
func (d *crashDetector) preVoteGranted(req *raft.RequestPreVoteRequest) {
	if raft.ServerID(req.ID) < d.node.id {
		d.yieldedTerm.Store(req.Term)
	}
}

func (d *crashDetector) run(ctx context.Context) {
	for {
		select {
		case <-d.broken:
			d.checkLeader(ctx)
		case <-ctx.Done():
			return
		}
	}
}

func (d *crashDetector) checkLeader(ctx context.Context) {
	n := d.node
	ctx, cancel := context.WithTimeout(ctx, n.config.Timeout) // by when Raft acts by itself
	defer cancel()
	term := n.Term()
	address, leader := n.raft.LeaderWithID()
	if leader == "" || leader == n.id || !d.isRefused(ctx, address) {
		return
	}
	n.config.Log.Warn("the leader refuses connections", "leader", nameOf(leader))

	grants, needed := d.askForPreVotes(ctx, term+1, leader)
	for refused, over := time.Now(), false; !over; {
		n.inbox.inTurn(func() raft.RPCResponse {
			last := n.inbox.lastHeartbeat.Load()
			if over = n.Term() != term || n.raft.State() != raft.Follower || last != nil && last.arrived.After(refused); over {
				return raft.RPCResponse{}
			}
			// We may have to forget it again, since its last messages may have reached Raft only now.
			n.inbox.forgetLeader()
			if over = needed <= 0; over && d.yieldedTerm.Load() != term+1 {
				n.elections.takingOver()
				n.inbox.askRaft(&raft.TimeoutNowRequest{RPCHeader: n.rpcHeader()}, nil)
			}
			return raft.RPCResponse{}
		})
		select {
		case <-grants:
			needed--
		case <-time.After(crashPoll):
		case <-ctx.Done():
			return
		}
	}
}

// isRefused reports whether a node's machine says that nothing listens at its address.
func (d *crashDetector) isRefused(ctx context.Context, address raft.ServerAddress) bool {
	for range redials {
		conn, err := d.node.call(ctx, d.node.peers.locate(address), "")
		if err == nil {
			conn.Close()
			return false
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			return true
		}
		wait.For(ctx, crashPoll)
	}
	return false
}

// askForPreVotes asks each voter but the leader until it grants one, or ctx ends. It returns how many we need.
func (d *crashDetector) askForPreVotes(ctx context.Context, term uint64, leader raft.ServerID) (grants <-chan struct{}, needed int) {
	n := d.node
	voters := slices.DeleteFunc(slices.Clone(n.servers()), func(s raft.Server) bool { return s.Suffrage != raft.Voter })
	if !includes(voters, n.id) {
		return nil, math.MaxInt
	}
	granted := make(chan struct{}, len(voters))
	for _, voter := range voters {
		if voter.ID == n.id || voter.ID == leader {
			continue
		}
		n.workers.Go(func() {
			for more := true; more; more = wait.For(ctx, crashPoll) {
				last, res := n.lastEntry(), new(raft.RequestPreVoteResponse)
				req := &raft.RequestPreVoteRequest{RPCHeader: n.rpcHeader(), Term: term, LastLogIndex: last.Index, LastLogTerm: last.Term}
				if n.link.NetworkTransport.RequestPreVote(voter.ID, voter.Address, req, res) == nil && res.Granted {
					granted <- struct{}{}
					return
				}
			}
		})
	}
	return granted, len(voters) / 2
}

// lastEntry gives the index and term of the last entry, which may be in a snapshot.
func (n *Node) lastEntry() (last raft.Log) {
	if n.disk.GetLog(n.raft.LastIndex(), &last) != nil {
		snapshot := n.lastSnapshot()
		return raft.Log{Index: snapshot.Index, Term: snapshot.Term}
	}
	return last
}
