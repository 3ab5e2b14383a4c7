package cluster

import (
	"errors"
	"io"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// A link is Raft's transport. It watches a leader's RPCs, to learn what Raft
// does not tell: how each follower is doing.
type link struct {
	*raft.NetworkTransport
	timeout      time.Duration
	replicatesTo func(id raft.ServerID, term uint64) bool
	log          hclog.Logger

	mu        sync.Mutex
	followers map[raft.ServerID]follower
}

// A follower is what one term's RPCs have shown of a node. Times are those at
// which the requests were sent.
type follower struct {
	term        uint64
	followed    time.Time // it still took us for its leader
	current     time.Time // it had every committed entry
	match       uint64    // its last entry that is known to equal ours
	unreachable bool
}

func newLink(stream raft.StreamLayer, timeout time.Duration, replicatesTo func(raft.ServerID, uint64) bool, raftLog, log hclog.Logger) *link {
	return &link{
		NetworkTransport: raft.NewNetworkTransportWithConfig(&raft.NetworkTransportConfig{
			Stream: stream, Logger: raftLog, MaxPool: 3, Timeout: rpcTimeout, MsgpackUseNewTimeFormat: true,
			// No pipeline: it would bypass AppendEntries, and one entry is in flight anyway.
			MaxRPCsInFlight: 1,
		}),
		timeout: timeout, replicatesTo: replicatesTo, log: log, followers: map[raft.ServerID]follower{},
	}
}

func (l *link) follower(id raft.ServerID, term uint64) follower {
	l.mu.Lock()
	defer l.mu.Unlock()
	if f := l.followers[id]; f.term == term {
		return f
	}
	return follower{}
}

func (l *link) AppendEntries(id raft.ServerID, to raft.ServerAddress, req *raft.AppendEntriesRequest, res *raft.AppendEntriesResponse) error {
	sent := time.Now()
	err := l.NetworkTransport.AppendEntries(id, to, req, res)
	heartbeat := req.PrevLogEntry == 0 && len(req.Entries) == 0
	l.update(id, req.Term, err, func(f *follower) {
		if res.Term <= req.Term && sent.After(f.followed) {
			f.followed = sent
		}
		if res.Success && !heartbeat {
			if f.match = req.PrevLogEntry + uint64(len(req.Entries)); f.match >= req.LeaderCommitIndex {
				f.current = sent
			}
		}
	})
	if err != nil && !heartbeat {
		l.awaitReturn(id, req.Term)
	}
	return err
}

func (l *link) InstallSnapshot(id raft.ServerID, to raft.ServerAddress, req *raft.InstallSnapshotRequest, res *raft.InstallSnapshotResponse, data io.Reader) error {
	err := l.NetworkTransport.InstallSnapshot(id, to, req, res, data)
	if err != nil {
		l.awaitReturn(id, req.Term)
	} else if res.Success {
		l.log.Info("sent a snapshot", "to", nameOf(id), "index", req.LastLogIndex, "bytes", req.Size)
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
		l.log.Warn("cannot reach a jobtracker", "name", nameOf(id), "error", err)
	} else if err == nil && f.unreachable {
		l.log.Info("reached a jobtracker again", "name", nameOf(id))
	}
	f.unreachable = err != nil
	l.followers[id] = f
}

// awaitReturn holds a failed call until a heartbeat gets through. Raft backs off
// for up to ten seconds as failures add up, and a follower that had just come
// back would wait that long for its entries.
func (l *link) awaitReturn(id raft.ServerID, term uint64) {
	failed := time.Now()
	for l.replicatesTo(id, term) && l.follower(id, term).followed.Before(failed) {
		time.Sleep(10 * time.Millisecond)
	}
}

// TimeoutNow gives up early, since Raft refuses all writes until it returns.
func (l *link) TimeoutNow(id raft.ServerID, to raft.ServerAddress, req *raft.TimeoutNowRequest, _ *raft.TimeoutNowResponse) error {
	done := make(chan error, 1)
	go func() { done <- l.NetworkTransport.TimeoutNow(id, to, req, new(raft.TimeoutNowResponse)) }()
	select {
	case err := <-done:
		return err
	case <-time.After(l.timeout):
		return errors.New("no answer")
	}
}
