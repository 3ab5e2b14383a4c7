package cluster

import (
	"context"
	"net"

	"github.com/hashicorp/raft"

	"github.com/drover/drover/cluster/internal/store"
	"github.com/drover/drover/cluster/transport"
)

// An environment is a node's network and disk. The simulation puts its own in their place.
type environment struct {
	listener net.Listener
	dial     func(ctx context.Context, hostPort string) (net.Conn, error)

	directory directory
	log       logStore
	snapshots raft.SnapshotStore
}

// A directory is what a node needs of a store.Store, beside its log and its snapshots.
type directory interface {
	Identity() store.Identity
	SetMember() error
	SetCluster(cluster string) error
	DamagedSnapshots(cause error) error
	Close() error
}

// A logStore holds Raft's log, term and vote.
type logStore interface {
	raft.LogStore
	raft.MonotonicLogStore
	raft.StableStore
}

// openEnvironment uses the configured port and data directory.
func openEnvironment(config Config) (environment, error) {
	dir, err := store.Open(config.Dir, config.Name, raftLogger(config.Log))
	if err != nil {
		return environment{}, err
	}
	return environment{
		listener: config.Port.Listener(transport.Peer),
		dial: func(ctx context.Context, hostPort string) (net.Conn, error) {
			return transport.Dial(ctx, config.Key, hostPort, transport.Peer)
		},
		directory: dir, log: dir.Log, snapshots: dir.Snapshots,
	}, nil
}
