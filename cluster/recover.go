package cluster

import (
	"errors"
	"fmt"

	"github.com/drover/drover/cluster/transport"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/drover/drover/cluster/internal/store"
)

// noticeRecovery stops a node that was left behind. With enough of its like, it would
// carry on the old cluster beside the new. But a cluster that works is never given up
// for a recovered one, which may be from a stale copy.
func (n *Node) noticeRecovery(ours, theirs greeting) {
	if transport.RecoveredFrom(theirs.Cluster, ours.Cluster) && includes(n.servers(), theirs.ID) && !n.hadLeader.Load() {
		n.config.Fail(fmt.Errorf("%w: the cluster was recovered without this one, says %s at %s; to have this one join it, start it with an empty --data; if that recovery was a mistake, stop %[2]s instead, and start this one as it is",
			ErrRemoved, nameOf(theirs.ID), theirs.Address))
	}
}

// Recover makes a cluster of one of a stopped node, and returns the node's name. The
// caller must hold the directory's lock.
//
// All of the node's log is applied to fsm, committed or not. Then amend may change
// fsm, and what that leaves is the new cluster's state. The old cluster's other nodes
// fail if they meet the new before they have a leader.
func Recover(dir string, fsm raft.FSM, amend func(name string)) (name string, err error) {
	if name, err = store.Owner(dir); err != nil {
		return "", err
	}
	log := hclog.NewNullLogger()
	disk, err := store.Open(dir, name, log)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, disk.Close()) }()

	c := raft.DefaultConfig()
	c.LocalID, c.Logger = serverID(name, disk.Identity().Nonce), log
	// Those who join it learn its address from its greetings.
	alone := raft.Configuration{Servers: []raft.Server{{ID: c.LocalID, Address: serverAddress(c.LocalID, "")}}}
	_, encoder := raft.NewInmemTransport("")
	err = raft.RecoverCluster(c, recovering{fsm, disk, func() { amend(name) }}, disk.Log, disk.Log, disk.Snapshots, encoder, alone)
	if err != nil {
		return "", fmt.Errorf("cannot recover from %s: %w", dir, err)
	}
	return name, nil
}

// recovering acts between the replay of the log and the first change to the store.
type recovering struct {
	raft.FSM
	disk  *store.Store
	amend func()
}

func (r recovering) Snapshot() (raft.FSMSnapshot, error) {
	r.amend()
	snapshot, err := r.FSM.Snapshot()
	if err != nil {
		return nil, err
	}
	// First, so that no crash leaves the new state in the old cluster.
	return snapshot, r.disk.SetCluster(r.disk.Identity().Cluster + "." + store.NewNonce())
}
