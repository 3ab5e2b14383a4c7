package cluster

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/drover/drover/cluster/pkg/wait"
)

// heartbeatRetry is the pause between heartbeats to a follower that cannot be reached.
const heartbeatRetry = 200 * time.Millisecond

// A link is Raft's transport. It watches the RPCs that go out, to learn what Raft does not
// tell: how each follower is doing, and how an election goes. Those that come in it leaves
// to the inbox.
type link struct {
	*raft.NetworkTransport
	node *Node
	// mutedTerm is one in which we have given up leading, and send nothing more.
	mutedTerm atomic.Uint64

	mu        sync.Mutex
	followers map[raft.ServerID]follower
}

// A follower is what our RPCs in one term have shown of a node. Its times are those at which the requests
// were sent.
type follower struct {
	term        uint64
	followed    time.Time // when it last accepted us as its leader
	current     time.Time // when it last had every committed entry
	match       uint64    // its last entry that is known to equal ours
	unreachable bool
}

func newLink(node *Node) *link {
	network := raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
		Stream: node.stream, Logger: raftLogger(node.config.Log), MaxPool: 3, Timeout: rpcTimeout, MsgpackUseNewTimeFormat: true,
		// No pipeline: it would bypass AppendEntries, and one entry is in flight anyway.
		MaxRPCsInFlight: 1,
	})
	network.SetHeartbeatHandler(node.inbox.answerHeartbeat)
	return &link{NetworkTransport: network, node: node, followers: map[raft.ServerID]follower{}}
}

// rpcHeader is what Raft puts on its own RPCs.
func (n *Node) rpcHeader() raft.RPCHeader {
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(n.id), Addr: []byte(n.link.LocalAddr())}
}

// Consumer gives Raft the RPCs that have passed the inbox.
func (l *link) Consumer() <-chan raft.RPC { return l.node.inbox.toRaft }

// SetHeartbeatHandler declines Raft's fast path: see inbox.answerHeartbeat.
func (*link) SetHeartbeatHandler(func(raft.RPC)) {}

func (l *link) follower(id raft.ServerID, term uint64) follower {
	l.mu.Lock()
	defer l.mu.Unlock()
	if f := l.followers[id]; f.term == term {
		return f
	}
	return follower{}
}

// maySend reports whether we still speak as the leader of a term. Raft's replication can outlive
// its leadership, and would pair the old term with the entries and commit index of a newer one.
func (l *link) maySend(term uint64) bool { return l.node.leads(term) && l.mutedTerm.Load() != term }

// AppendEntries keeps failures from Raft for as long as it can. Raft backs off for up to ten seconds as they add
// up, and a follower that had just come back would wait that long.
func (l *link) AppendEntries(id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, res *raft.AppendEntriesResponse) error {
	err := l.send(id, to, req, res)
	if err != nil && !isHeartbeat(req) {
		l.awaitReturn(id, req.Term)
		return err
	}
	for err != nil && l.maySend(req.Term) && includes(l.node.servers(), id) && wait.For(l.node.stream.ctx, heartbeatRetry) {
		err = l.send(id, to, req, res)
	}
	return err
}

func isHeartbeat(req *raft.AppendEntriesRequest) bool {
	return req.PrevLogEntry == 0 && len(req.Entries) == 0
}

func (l *link) send(id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, res *raft.AppendEntriesResponse) error {
	if !l.maySend(req.Term) {
		return ErrNotLeader
	}
	sent := time.Now()
	err := l.NetworkTransport.AppendEntries(id, to, req, res)
	l.update(id, req.Term, err, func(f *follower) {
		if res.Term <= req.Term && sent.After(f.followed) {
			f.followed = sent
		}
		if res.Success && !isHeartbeat(req) {
			if f.match = req.PrevLogEntry + uint64(len(req.Entries)); f.match >= req.LeaderCommitIndex {
				f.current = sent
			}
		}
	})
	return err
}

func (l *link) InstallSnapshot(id raft.ServerID, to raft.ServerAddress, req *raft.InstallSnapshotRequest, res *raft.InstallSnapshotResponse, data io.Reader) error {
	err := l.NetworkTransport.InstallSnapshot(id, to, req, res, data)
	if err != nil {
		l.awaitReturn(id, req.Term)
	} else if res.Success {
		l.node.config.Log.Info("sent a snapshot", "to", nameOf(id), "index", req.LastLogIndex, "bytes", req.Size)
	}
	return err
}

// update records the outcome of an RPC. learn is called if there was an answer.
func (l *link) update(id raft.ServerID, term uint64, err error, learn func(*follower)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f := l.followers[id]
	if term < f.term || l.IsShutdown() {
		return
	} else if term > f.term {
		f = follower{term: term}
	}
	if err == nil {
		learn(&f)
	}
	if err != nil && !f.unreachable {
		l.node.config.Log.Warn("cannot reach a jobtracker", "name", nameOf(id), "error", err)
	} else if err == nil && f.unreachable {
		l.node.config.Log.Info("reached a jobtracker again", "name", nameOf(id))
	}
	f.unreachable = err != nil
	l.followers[id] = f
}

// awaitReturn holds a failed call until a heartbeat gets through.
func (l *link) awaitReturn(id raft.ServerID, term uint64) {
	failed := time.Now()
	for l.node.leads(term) && includes(l.node.servers(), id) && l.follower(id, term).followed.Before(failed) {
		time.Sleep(10 * time.Millisecond)
	}
}

// RequestPreVote fails, so that Raft's own timeout starts no election: see failureDetector.
func (*link) RequestPreVote(raft.ServerID, raft.ServerAddress, *raft.RequestPreVoteRequest, *raft.RequestPreVoteResponse) error {
	return errors.ErrUnsupported
}

// RequestVote asks again if the call times out, since a voter's three writes can take longer
// than that on a slow disk. A voter confirms the vote that it has given.
func (l *link) RequestVote(id raft.ServerID, to raft.ServerAddress, req *raft.RequestVoteRequest, res *raft.RequestVoteResponse) error {
	defer l.node.elections.askingVote(id)()
	for {
		sent := time.Now()
		err := l.NetworkTransport.RequestVote(id, to, req, res)
		if err == nil || time.Since(sent) < rpcTimeout || l.node.raft.State() != raft.Candidate || l.node.Term() != req.Term {
			return err
		}
	}
}
