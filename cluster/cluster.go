// Package cluster replicates a state machine among a few nodes, through Raft. It knows nothing of what the
// entries mean.
//
// Every connection between two nodes opens with a greeting, in which each says who it is and which cluster
// it is in. That is how nodes find each other. A cluster forms once, when Config.Expect nodes without
// state have met, and none of the nodes that they reach has any. Later nodes join as non-voters, and are
// promoted when they have caught up.
//
// A node's Raft id is made with its data directory, and each connection names the id that it is meant for.
// So a node may change its address, but one that has lost its data cannot vote as its old self.
//
// Leadership is a context: see Config.Lead. To stop a node without disturbing its cluster, call StepDown
// and then Stop.
//
// hashicorp/raft is not used bare. The types inbox, link, disk and electionTimer each wrap one side of it,
// and say which of its faults they make up for. A failureDetector decides when to hold an election. The simulation in
// sim_test.go runs them all under late messages, slow disks and power cuts.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cluster/internal/store"
	"github.com/drover/drover/cluster/transport"
)

// Config describes one node. Every field is required, except Join.
type Config struct {
	Name string
	// Dir holds the node's state. No other process may use it.
	Dir string
	// Address is where the others reach Port.
	Address string
	Port    *transport.Port
	Key     *identity.Key
	// Join lists where other nodes may be. It may include this one.
	Join []string
	// Expect is how many nodes it takes to form a cluster.
	Expect int

	FSM raft.FSM
	// Lead runs whenever this node leads and its FSM has applied all earlier
	// entries. It must return when its leadership ends, or a proposal fails.
	Lead func(*Leadership)
	// MayVote can hold back a node whose Raft log has caught up, if it lacks something else. It is asked
	// before a node is promoted, and before the cluster counts on that node in order to stop another.
	MayVote func(context.Context, Member) bool
	// Fail is told why the node cannot go on. It must not block.
	Fail func(error)

	// Timeout is the longest pause between a leader's heartbeats. One that is silent for twice that is replaced.
	Timeout time.Duration
	// Slack returns how much longer to wait for a silent leader, which may be busy. It counts up to three
	// times Timeout.
	Slack func() time.Duration
	// SnapshotBytes is how much log is applied between snapshots, at least.
	SnapshotBytes int64
	// Version is advertised to the others, and so is Format: the newest format of entries
	// and snapshots that the FSM supports.
	Version string
	Format  uint32
	// ActiveFormat returns the format that the FSM has reached. A node that does not support
	// it cannot join.
	ActiveFormat func() uint32
	Log          hclog.Logger
}

// lease is how long a leader goes on without hearing from a majority. That need not be short, since no
// read relies on it. Raft sends five to ten heartbeats in each lease.
func (c Config) lease() time.Duration { return 5 * c.Timeout }

const (
	// maxAppendEntries keeps an RPC of the largest entries within rpcTimeout.
	maxAppendEntries = 32
	rpcTimeout       = 5 * time.Second
	cachedEntries    = 64
	// commitTimeout is how soon followers hear of a commit that no entry follows. Raft
	// repeats that call for ever, so it is much of what an idle cluster costs.
	commitTimeout = 300 * time.Millisecond
)

// A Node is one member of a cluster, or a node that is waiting to form or join one.
type Node struct {
	config    Config
	id        raft.ServerID
	run       uint64 // tells this start of the node from any other
	env       environment
	peers     *addressBook
	stream    *peerStream
	link      *link
	inbox     *inbox
	disk      *disk
	elections *electionTimer
	detector  *failureDetector
	raft      *raft.Raft

	reloading       sync.Mutex // held to read and rewrite Raft's configuration
	changingMembers sync.Mutex // held while a change of members is checked and made
	// proposing holds a token while an entry is in flight, or while leadership is handed over.
	proposing chan struct{}
	// handingOver means that we have told a successor to stand for election, and wait for it to win.
	handingOver atomic.Bool
	hadLeader   atomic.Bool
	replayed    chan struct{}
	stop        context.CancelFunc
	workers     sync.WaitGroup

	mu               sync.Mutex
	cluster          string                  // the cluster's id, once we have one
	met              []string                // while we have none, the nodes that we would form one with
	greetings        uint64                  // how many we have made
	problems         []string                // what the last round of greetings found wrong
	cancelLeadership context.CancelCauseFunc // ends the current leadership
	steppedDown      bool                    // StepDown was called, so we never lead again
	// formedAlone means that this run has formed a cluster of one.
	formedAlone bool
	changed     chan struct{} // closed and replaced when the leader changes
}

// ErrUnusableStore means that Config.Dir holds a damaged store, or another node's.
var ErrUnusableStore = store.ErrUnusable

// Start opens the node's store, and begins to look for its cluster.
func Start(config Config) (*Node, error) {
	env, err := openEnvironment(config)
	if err != nil {
		return nil, err
	}
	return start(config, env)
}

func start(config Config, env environment) (_ *Node, err error) {
	self := env.directory.Identity()
	n := &Node{
		config:    config,
		id:        serverID(config.Name, self.Nonce),
		run:       rand.Uint64(),
		env:       env,
		peers:     newAddressBook(env.log),
		cluster:   self.Cluster,
		changed:   make(chan struct{}),
		replayed:  make(chan struct{}),
		proposing: make(chan struct{}, 1),
	}
	ctx, stop := context.WithCancel(context.Background())
	n.stop = stop
	n.disk = newDisk(env.log, config.Dir, config.Fail, func() uint64 { return n.raft.AppliedIndex() })
	n.stream, n.inbox, n.elections = newPeerStream(ctx, n), newInbox(ctx, n), newElectionTimer(n)
	n.link, n.detector = newLink(n), newFailureDetector(n)
	machine := newMeteredFSM(config.FSM, config.SnapshotBytes, n.noticeMembership)

	if n.raft, err = n.startRaft(machine); err != nil {
		stop()
		return nil, errors.Join(err, n.link.Close(), env.directory.Close())
	}
	n.raft.RegisterObserver(raft.NewObserver(nil, false, n.observe))
	n.workers.Go(func() { n.stream.serve(env.listener) })
	n.workers.Go(func() { n.inbox.serve(n.link.NetworkTransport.Consumer()) })
	n.workers.Go(n.inbox.relayHeartbeats)
	n.workers.Go(func() { n.elections.run(ctx) })
	n.workers.Go(func() { n.detector.run(ctx) })
	n.workers.Go(func() { n.greetPeers(ctx) })
	n.workers.Go(func() { n.leadWhenElected(ctx) })
	n.workers.Go(func() { n.awaitReplay(ctx, machine) })
	n.workers.Go(func() { n.takeSnapshots(ctx, machine) })
	return n, nil
}

func (n *Node) startRaft(machine *meteredFSM) (*raft.Raft, error) {
	c := raft.DefaultConfig()
	c.LocalID, c.Logger, c.NoLegacyTelemetry = n.id, raftLogger(n.config.Log), true
	lease := n.config.lease()
	c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = lease, lease, lease
	c.MaxAppendEntries, c.CommitTimeout = maxAppendEntries, commitTimeout
	c.SnapshotThreshold = math.MaxUint64 // takeSnapshots goes by bytes instead
	if err := raft.ValidateConfig(c); err != nil {
		return nil, err
	}
	if err := n.disk.dropSupersededEntries(n.lastSnapshot()); err != nil {
		return nil, fmt.Errorf("cannot write to %s: %w", n.config.Dir, err)
	}
	cache, err := raft.NewLogCache(cachedEntries, n.disk)
	if err != nil {
		return nil, err
	}
	r, err := raft.NewRaft(c, machine, cache, n.disk, n.env.snapshots, n.link)
	if err != nil {
		// The log has been verified, which leaves the snapshots.
		return nil, n.env.directory.DamagedSnapshots(err)
	}
	return r, nil
}

// Stop ends the node and closes its store. To the others it looks like a crash.
func (n *Node) Stop() error {
	n.stop()
	n.env.listener.Close()
	stopped := n.raft.Shutdown()
	n.stream.Close() // or Raft would wait out its calls to a frozen peer
	n.workers.Wait()
	return errors.Join(stopped.Error(), n.env.directory.Close())
}

// reload changes Raft's configuration.
func (n *Node) reload(change func(*raft.ReloadableConfig)) {
	n.reloading.Lock()
	defer n.reloading.Unlock()
	c := n.raft.ReloadableConfig()
	change(&c)
	if err := n.raft.ReloadConfig(c); err != nil {
		n.config.Log.Error("cannot reconfigure Raft", "error", err)
	}
}

// await waits for a future. One may never be answered once Raft has shut down.
func await(ctx context.Context, future raft.Future) error {
	select {
	case err := <-outcomeOf(future):
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func outcomeOf(future raft.Future) <-chan error {
	done := make(chan error, 1)
	go func() { done <- future.Error() }()
	return done
}
