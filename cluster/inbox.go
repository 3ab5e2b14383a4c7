package cluster

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/drover/drover/cluster/pkg/wait"
)

const (
	// A snapshot is abandoned when its sender's heartbeats have stopped for senderSilence, or
	// for two timeouts if that is more, and when none of it has come for streamSilence.
	senderSilence = 2 * time.Second
	streamSilence = 10 * time.Second
	silencePoll   = 100 * time.Millisecond
)

var errSenderSilent = errors.New("the leader fell silent while it sent a snapshot")

// An inbox stands between the transport and Raft. Every RPC that comes in passes through it,
// and reaches Raft only by Raft's main loop, one at a time. On the way it guards raft 1.7.3
// against the messages that it mishandles: each method says which.
type inbox struct {
	node *Node
	ctx  context.Context
	// toRaft is the transport's consumer channel, as far as Raft knows.
	toRaft chan raft.RPC
	// turn holds a token from when an RPC is checked against Raft's state until Raft has answered it.
	turn chan struct{}
	// heartbeats holds one that has been answered, and that Raft has yet to see.
	heartbeats    chan *raft.AppendEntriesRequest
	lastHeartbeat atomic.Pointer[heartbeat]
}

type heartbeat struct {
	term    uint64
	arrived time.Time
}

func newInbox(ctx context.Context, node *Node) *inbox {
	return &inbox{
		node: node, ctx: ctx,
		toRaft: make(chan raft.RPC), turn: make(chan struct{}, 1), heartbeats: make(chan *raft.AppendEntriesRequest, 1),
	}
}

// serve takes the transport's RPCs until the node stops.
func (in *inbox) serve(rpcs <-chan raft.RPC) {
	for {
		select {
		case rpc := <-rpcs:
			in.node.workers.Go(func() { rpc.RespChan <- in.handle(rpc) })
		case <-in.ctx.Done():
			return
		}
	}
}

// answerHeartbeat answers without waiting for Raft, whose main loop may be in an fsync for
// longer than the leader's lease.
//
// Raft has a fast path for that, but it changes the term beside the main loop. A candidate can
// then count a late vote towards a term that another has won, and both lead (hashicorp/raft#695).
// We change nothing here. The answer promises only that we have not begun to act in a later term,
// which is all that a leader needs for its lease and for a linearizable read.
func (in *inbox) answerHeartbeat(rpc raft.RPC) {
	req := rpc.Command.(*raft.AppendEntriesRequest)
	term := max(req.Term, in.node.disk.term.Load())
	rpc.Respond(&raft.AppendEntriesResponse{Term: term, Success: term == req.Term}, nil)
	if term == req.Term {
		in.lastHeartbeat.Store(&heartbeat{term, time.Now()})
		in.node.detector.heardFrom(raft.ServerAddress(req.Addr))
		select {
		case in.heartbeats <- req:
		default: // one is waiting already
		}
	}
}

// relayHeartbeats tells Raft of those that have been answered, so that it knows its leader.
func (in *inbox) relayHeartbeats() {
	for {
		select {
		case req := <-in.heartbeats:
			in.inTurn(func() raft.RPCResponse { return in.askRaft(req, nil) })
		case <-in.ctx.Done():
			return
		}
	}
}

func (in *inbox) handle(rpc raft.RPC) raft.RPCResponse {
	switch req := rpc.Command.(type) {
	case *raft.AppendEntriesRequest:
		if req.Term >= in.node.disk.term.Load() {
			in.node.detector.heardFrom(raft.ServerAddress(req.Addr))
		}
		return in.inTurn(func() raft.RPCResponse { return in.appendEntries(req) })
	case *raft.InstallSnapshotRequest:
		return in.receiveSnapshot(req, rpc.Reader)
	case *raft.TimeoutNowRequest:
		return in.inTurn(func() raft.RPCResponse { return in.timeoutNow(req) })
	case *raft.RequestPreVoteRequest:
		// A voter with a faster disk than ours must not start a new election over the one that we, or our successor, are winning.
		standing := in.node.detector.isStanding()
		if standing && !in.node.disk.writes.isStuck() {
			return raft.RPCResponse{Response: &raft.RequestPreVoteResponse{Term: req.Term}, Error: errStanding}
		} else if standing || in.node.handingOver.Load() {
			return raft.RPCResponse{Response: &raft.RequestPreVoteResponse{Term: req.Term}}
		}
	}
	return in.inTurn(func() raft.RPCResponse {
		answer := in.askRaft(rpc.Command, nil)
		switch res := answer.Response.(type) {
		case *raft.RequestPreVoteResponse:
			if res.Granted {
				in.node.detector.preVoteGranted(rpc.Command.(*raft.RequestPreVoteRequest))
			}
		case *raft.RequestVoteResponse:
			if res.Granted {
				in.node.detector.heardFrom(raft.ServerAddress(rpc.Command.(*raft.RequestVoteRequest).Addr))
			}
		}
		return answer
	})
}

// heartbeatFromNobody clears the leader that Raft knows, and restarts its own timeout. With a later term than
// Raft's it raises that, which alone makes a candidate that has asked for votes give its election up.
func (in *inbox) heartbeatFromNobody(term uint64) {
	in.askRaft(&raft.AppendEntriesRequest{RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}, Term: term}, nil)
}

func (in *inbox) inTurn(answer func() raft.RPCResponse) raft.RPCResponse {
	select {
	case in.turn <- struct{}{}:
		defer func() { <-in.turn }()
		return answer()
	case <-in.ctx.Done():
		return raft.RPCResponse{Error: raft.ErrRaftShutdown}
	}
}

func (in *inbox) askRaft(command any, body io.Reader) raft.RPCResponse {
	answer := make(chan raft.RPCResponse, 1)
	for toRaft := in.toRaft; ; toRaft = nil {
		select {
		case toRaft <- raft.RPC{Command: command, Reader: body, RespChan: answer}:
		case response := <-answer:
			return response
		case <-in.ctx.Done():
			return raft.RPCResponse{Error: raft.ErrRaftShutdown}
		}
	}
}

// appendEntries corrects a request in two ways.
//
// Raft commits up to the leader's index or the end of its own log, though only the part that the
// request covers is known to match the leader's. So we commit no further than that part.
//
// Raft also refuses a request that follows an entry which is now in a snapshot, and the leader would
// step back for ever. What we have applied matches every leader's log, so we skip the comparison.
func (in *inbox) appendEntries(req *raft.AppendEntriesRequest) raft.RPCResponse {
	req.LeaderCommitIndex = min(req.LeaderCommitIndex, req.PrevLogEntry+uint64(len(req.Entries)))
	if applied := in.node.raft.AppliedIndex(); req.PrevLogEntry <= applied {
		req.Entries = req.Entries[min(applied-req.PrevLogEntry, uint64(len(req.Entries))):]
		req.PrevLogEntry, req.PrevLogTerm = 0, 0
	}
	return in.askRaft(req, nil)
}

// timeoutNow lets only our leader hand over to us. Raft would obey a late request from anyone,
// and depose the leader that has come since.
func (in *inbox) timeoutNow(req *raft.TimeoutNowRequest) raft.RPCResponse {
	if _, leader := in.node.raft.LeaderWithID(); leader != raft.ServerID(req.ID) {
		return raft.RPCResponse{Response: new(raft.TimeoutNowResponse), Error: errors.New("it does not follow this jobtracker")}
	}
	return in.node.detector.stand(func(raft.ServerID) bool { return true })
}

// receiveSnapshot passes a snapshot on through a pipe, which it breaks if the sender falls silent.
// Raft reads a snapshot in its main loop, with no deadline, and can neither vote nor stand meanwhile.
func (in *inbox) receiveSnapshot(req *raft.InstallSnapshotRequest, stream io.Reader) raft.RPCResponse {
	body, pipe := io.Pipe()
	answer := make(chan raft.RPCResponse, 1)
	in.node.workers.Go(func() {
		defer body.Close()
		answer <- in.inTurn(func() raft.RPCResponse { return in.installSnapshot(req, body) })
	})

	watched := &watchedReader{Reader: stream}
	receiving, received := context.WithCancel(in.ctx)
	in.node.workers.Go(func() {
		if in.awaitSilence(receiving, req.Term, watched) {
			pipe.CloseWithError(errSenderSilent)
		}
	})
	_, err := io.Copy(pipe, watched)
	pipe.CloseWithError(err)
	received()
	_, _ = io.Copy(io.Discard, stream) // the sender reads no answer until it has sent all
	return <-answer
}

// installSnapshot keeps a snapshot from Raft if we have all that is in it, as when it comes late
// or twice. Raft would install it regardless, and drop the later entries that we have acknowledged.
func (in *inbox) installSnapshot(req *raft.InstallSnapshotRequest, body io.Reader) raft.RPCResponse {
	var entry raft.Log
	have := req.LastLogIndex <= in.node.raft.AppliedIndex() ||
		in.node.disk.GetLog(req.LastLogIndex, &entry) == nil && entry.Term == req.LastLogTerm
	if have && req.Term >= in.node.disk.term.Load() {
		return raft.RPCResponse{Response: &raft.InstallSnapshotResponse{Term: req.Term, Success: true}}
	}
	return in.askRaft(req, body)
}

// awaitSilence returns true once the leader of a term, or its stream, has been silent for too long,
// and false if ctx ends first.
func (in *inbox) awaitSilence(ctx context.Context, term uint64, stream *watchedReader) bool {
	heard, moved := time.Now(), time.Now()
	for wait.For(ctx, silencePoll) {
		if last := in.lastHeartbeat.Load(); last != nil && last.term == term && last.arrived.After(heard) {
			heard = last.arrived
		}
		if stream.moved.Swap(false) {
			moved = time.Now()
		}
		if time.Since(heard) > max(senderSilence, 2*in.node.config.Timeout) || time.Since(moved) > streamSilence {
			return true
		}
	}
	return false
}

// A watchedReader notes that it has been read from.
type watchedReader struct {
	io.Reader
	moved atomic.Bool
}

func (r *watchedReader) Read(p []byte) (int, error) {
	defer r.moved.Store(true)
	return r.Reader.Read(p)
}
