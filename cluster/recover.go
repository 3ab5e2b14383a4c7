package cluster

import (
	"errors"
	"fmt"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/drover/drover/cluster/internal/store"
	"github.com/drover/drover/cluster/transport"
)

// noticeRecovery stops this node if its cluster has been recovered without it. Otherwise the nodes that
// were left out could regain a quorum, and run the old cluster beside the new one.
//
// A node that has had a leader since its start is not stopped: its cluster works, so the recovery was
// probably a mistake.
func (n *Node) noticeRecovery(ours, theirs greeting) {
	if transport.RecoveredFrom(theirs.Cluster, ours.Cluster) && includes(n.servers(), theirs.ID) && !n.hadLeader.Load() {
		n.config.Fail(fmt.Errorf("%w: the cluster was recovered without this one, says %s at %s; to have this one join it, start it with an empty --data; if that recovery was a mistake, stop %[2]s instead, and start this one as it is",
			ErrRemoved, nameOf(theirs.ID), theirs.Address))
	}
}

// Recover turns the data of a stopped node into a cluster of one, and returns the node's name. The caller
// must hold the directory's lock.
//
// All of the node's log is applied to fsm, committed or not. Then amend may change fsm, and the result is
// the new cluster's state. The old cluster's other nodes fail if they meet the new one before they have a
// leader.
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

// recovering wraps the FSM for raft.RecoverCluster. That takes a snapshot after it has replayed the log
// and before it changes the store, which is when we must act.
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
	// The new cluster id is stored before the snapshot, so that no crash leaves the new state under the
	// old id.
	return snapshot, r.disk.SetCluster(r.disk.Identity().Cluster + "." + store.NewNonce())
}
