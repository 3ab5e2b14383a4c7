package cluster

import (
	"context"
	"io"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/drover/drover/cluster/pkg/wait"
)

const (
	// entryOverhead is about what the log adds to an entry's data.
	entryOverhead = 64
	snapshotRetry = 10 * time.Second
	// replayCost is about how many times as long a byte of log takes to apply, as a
	// byte of a snapshot to load.
	replayCost = 4
)

// A meteredFSM counts the bytes that are applied, to tell when a snapshot is due. Raft would go by the
// number of entries, whose sizes differ by a factor of thousands.
type meteredFSM struct {
	raft.FSM
	due        chan struct{}
	configured func(raft.Configuration)

	bytes, entries atomic.Int64 // applied since the last snapshot
	threshold      atomic.Int64
	applied        atomic.Uint64 // the last command's index
}

func newMeteredFSM(fsm raft.FSM, threshold int64, configured func(raft.Configuration)) *meteredFSM {
	m := &meteredFSM{FSM: fsm, due: make(chan struct{}, 1), configured: configured}
	m.threshold.Store(threshold)
	return m
}

func (m *meteredFSM) Apply(entry *raft.Log) any {
	defer m.applied.Store(entry.Index)
	m.entries.Add(1)
	if m.bytes.Add(int64(len(entry.Data))+entryOverhead) >= m.threshold.Load() {
		select {
		case m.due <- struct{}{}:
		default:
		}
	}
	return m.FSM.Apply(entry)
}

// StoreConfiguration is called by Raft with each that is committed.
func (m *meteredFSM) StoreConfiguration(_ uint64, c raft.Configuration) { m.configured(c) }

func (m *meteredFSM) Restore(snapshot io.ReadCloser) error {
	m.bytes.Store(0)
	m.entries.Store(0)
	return m.FSM.Restore(snapshot)
}

// takeSnapshots takes a snapshot whenever the log has grown by SnapshotBytes, or by a quarter of the last
// snapshot's size if that is more. A restart then spends no longer on the log than on the snapshot, and
// writing snapshots costs a fixed multiple of writing the log.
func (n *Node) takeSnapshots(ctx context.Context, m *meteredFSM) {
	for {
		size := n.lastSnapshot().Size
		m.threshold.Store(max(n.config.SnapshotBytes, size/replayCost))
		select {
		case <-m.due:
		case <-ctx.Done():
			return
		}
		bytes, entries := m.bytes.Load(), m.entries.Load()
		if bytes < m.threshold.Load() {
			continue
		}

		// Keep about as many bytes of log as the snapshot has. A follower that installs the snapshot then
		// still finds the entries that were added meanwhile.
		trailing := max(1, entries, entries*size/bytes)
		n.reload(func(c *raft.ReloadableConfig) { c.TrailingLogs = uint64(trailing) })
		if err := await(ctx, n.raft.Snapshot()); err == nil {
			m.bytes.Add(-bytes)
			m.entries.Add(-entries)
		} else if ctx.Err() == nil {
			n.config.Log.Error("cannot take a snapshot, so the log goes on growing", "error", err)
			wait.For(ctx, snapshotRetry)
		}
	}
}

// lastSnapshot describes the latest snapshot. It is zero if there is none.
func (n *Node) lastSnapshot() raft.SnapshotMeta {
	if snapshots, _ := n.env.snapshots.List(); len(snapshots) > 0 {
		return *snapshots[0]
	}
	return raft.SnapshotMeta{}
}
