package cluster

import (
	"context"
	"time"

	"github.com/hashicorp/raft"

	"github.com/drover/drover/cluster/pkg/wait"
)

const replayPoll = 20 * time.Millisecond

// Replaying reports whether the node has yet to apply the log that it found or was sent
// at its start. Raft lets it vote and lead meanwhile, but as a leader it could do nothing.
func (n *Node) Replaying() bool {
	select {
	case <-n.replayed:
		return false
	default:
		return true
	}
}

// awaitReplay ends the replay once the FSM is no more than one poll behind.
func (n *Node) awaitReplay(ctx context.Context, m *meteredFSM) {
	for committed := n.raft.CommitIndex(); wait.For(ctx, replayPoll); committed = n.raft.CommitIndex() {
		if committed > 0 && !n.hasCommands(max(m.applied.Load(), n.lastSnapshot().Index), committed) {
			close(n.replayed)
			return
		}
	}
}

// hasCommands reports whether the log has anything for the FSM between two indexes.
// An entry that has gone from it is in a snapshot.
func (n *Node) hasCommands(after, through uint64) bool {
	var entry raft.Log
	for i := through; i > after && n.env.log.GetLog(i, &entry) == nil; i-- {
		if entry.Type == raft.LogCommand {
			return true
		}
	}
	return false
}
