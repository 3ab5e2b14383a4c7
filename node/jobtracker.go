package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/drover/drover/cluster"
	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobtracker/apiserver"
	"github.com/drover/drover/node/internal/jobtracker/history"
	"github.com/drover/drover/node/internal/jobtracker/leader"
	"github.com/drover/drover/node/lifecycle"
)

// The defaults of a JobtrackerConfig.
const (
	// DefaultRaftTimeout is short, since an election costs running jobs nothing.
	DefaultRaftTimeout   = 300 * time.Millisecond
	DefaultSnapshotBytes = 8 << 20
)

const (
	minRaftTimeout      = 20 * time.Millisecond
	raftSlackPerTracker = 100 * time.Microsecond
	stepDownTimeout     = 5 * time.Second
)

// JobtrackerConfig describes a jobtracker. A zero field takes its default.
type JobtrackerConfig struct {
	Config
	// Expect is how many jobtrackers must meet to form a cluster: by default 3 with
	// Join, and 1 without.
	Expect int
	// RaftTimeout is the longest pause between a leader's heartbeats: see cluster.Config.Timeout.
	RaftTimeout time.Duration
	// SnapshotBytes is how much log is applied between snapshots, at least.
	SnapshotBytes int64
}

func (c *JobtrackerConfig) complete() error {
	c.RaftTimeout = cmp.Or(c.RaftTimeout, DefaultRaftTimeout)
	c.SnapshotBytes = cmp.Or(c.SnapshotBytes, DefaultSnapshotBytes)
	if c.Expect == 0 && len(c.Join) > 0 {
		c.Expect = 3
	}
	switch c.Expect = cmp.Or(c.Expect, 1); {
	case c.Expect < 0:
		return fmt.Errorf("--expect %d: a cluster needs a jobtracker; give 3, or 1 for a cluster that cannot fail over", c.Expect)
	case c.RaftTimeout < minRaftTimeout:
		return fmt.Errorf("--raft-timeout %s is too short; give %s or more", c.RaftTimeout, minRaftTimeout)
	case c.SnapshotBytes < 0:
		return errors.New("--snapshot-bytes is negative; give a size such as 32MiB")
	}
	return c.Config.complete(identity.Jobtracker)
}

type jobtracker struct {
	base
	machine *fsm.FSM
	leader  *leader.Leader
	cluster *cluster.Node
	history *history.Store
	peers   *apiserver.Peers

	started  chan struct{} // closed when all services are
	stopping atomic.Bool
}

// StartJobtracker starts a jobtracker, and returns once it listens. Its hooks hand
// leadership over before anything else stops.
func StartJobtracker(ctx context.Context, config JobtrackerConfig, hooks *lifecycle.Hooks) (*Daemon, error) {
	j, err := startJobtracker(ctx, config, hooks, base{Daemon: newDaemon()})
	if err != nil {
		return nil, err
	}
	return j.Daemon, nil
}

func startJobtracker(ctx context.Context, config JobtrackerConfig, hooks *lifecycle.Hooks, b base) (*jobtracker, error) {
	if err := config.complete(); err != nil {
		return nil, refusedError{err}
	}
	b.config, b.incarnation = config.Config, newIncarnation()
	j := &jobtracker{base: b, machine: fsm.New(b.fail), started: make(chan struct{})}
	j.leader = leader.New(j.machine, config.Log)
	j.peers = apiserver.NewPeers(config.Key, func() string { return j.cluster.ID() })

	services := lifecycle.NewComposite("jobtracker "+config.Name,
		j.dataService(0o700),
		j.portService(),
		j.metricsService(j.ready),
		lifecycle.NewService("counters", lifecycle.Steps{Start: func(context.Context) error { leader.PublishCounters(); return nil }}),
		j.raftService(config),
		j.historyService(),
		j.gossipService(func() []string { return j.cluster.Addresses() }, nil),
		j.apiService(),
	)
	stepDown := lifecycle.Hook{Name: "step down", Priority: priorityStepDown, Timeout: stepDownTimeout, Run: j.stepDown}
	if err := launch(ctx, hooks, services, stepDown, priorityJobtrackerService); err != nil {
		select {
		case halt := <-j.failed:
			return nil, refuseIfDamaged(halt) // the state machine knows better than Raft what was wrong
		default:
			return nil, err
		}
	}
	close(j.started)
	config.Log.Info("jobtracker started", "name", config.Name, "address", j.addr, "data", config.DataDir, "version", config.Version)
	return j, nil
}

func (j *jobtracker) raftService(c JobtrackerConfig) *lifecycle.Service {
	return service("raft", func() (stop func() error, err error) {
		j.cluster, err = cluster.Start(cluster.Config{
			Name: c.Name, Dir: c.DataDir, Address: j.addr, Port: j.port, Key: c.Key, Join: c.Join, Expect: c.Expect,
			FSM: j.machine, Lead: j.lead, MayVote: j.mayVote, Fail: j.fail,
			Timeout: c.RaftTimeout, Slack: j.raftSlack, SnapshotBytes: c.SnapshotBytes, Version: c.Version, Log: c.Log,
			Format: model.Format, ActiveFormat: func() uint32 { return j.machine.View().Format() },
		})
		return func() error { return j.cluster.Stop() }, err
	})
}

// raftSlack gives the leader of a large cluster more time. It pauses for longer, since its garbage collector
// has every tracker's connection to scan, and replacing it costs more, since they must all connect again.
func (j *jobtracker) raftSlack() time.Duration {
	return time.Duration(j.machine.View().TrackerCount()) * raftSlackPerTracker
}

func (j *jobtracker) historyService() *lifecycle.Service {
	return service("history", func() (stop func() error, err error) {
		others := history.Cluster{Peers: j.otherJobtrackers, Known: func() bool { return len(j.cluster.Members()) > 0 }}
		if j.history, err = history.Open(filepath.Join(j.config.DataDir, "history"), others, j.config.Log); err != nil {
			return nil, refuseIfDamaged(err)
		}
		wait := background(func(ctx context.Context) { j.history.Follow(ctx, j.machine.View) })
		return func() error {
			wait()
			j.peers.Close()
			return j.history.Close()
		}, nil
	})
}

// otherJobtrackers returns the other members, those that are up first.
func (j *jobtracker) otherJobtrackers() (peers []history.Peer) {
	for _, m := range j.cluster.Members() {
		switch peer := (history.Peer{Member: m, ReplicaClient: j.peers.Client(m)}); {
		case m.Name == j.config.Name:
		case m.Up:
			peers = slices.Insert(peers, 0, peer)
		default:
			peers = append(peers, peer)
		}
	}
	return peers
}

// mayVote reports whether a new member has fetched the history. Until it has, it must not count
// towards the majority that stores the history.
func (j *jobtracker) mayVote(ctx context.Context, m cluster.Member) bool {
	select {
	case <-j.started:
		return j.peers.HasHistory(ctx, m, j.machine.View().History().Stored)
	default:
		return false
	}
}

func (j *jobtracker) apiService() *lifecycle.Service {
	return service("api", func() (func() error, error) {
		server := apiserver.New(apiserver.Config{
			Name: j.config.Name, Key: j.config.Key, Cluster: j.cluster, FSM: j.machine, Leader: j.leader,
			History: j.history, Peers: j.peers, TCPOnly: j.gossip.TCPOnly, Log: j.config.Log,
		})
		stop, stopClosing, stopTending := j.serveHTTP(server, server.ConnState), background(server.CloseRevoked), background(server.TendOutputDir)
		return func() error {
			stopClosing()
			stopTending()
			defer server.Close()
			return stop()
		}, nil
	})
}

func (j *jobtracker) lead(leadership *cluster.Leadership) {
	select {
	case <-j.started:
	case <-leadership.Done():
		return
	}
	j.gossip.SetLeading(true)
	defer j.gossip.SetLeading(false)
	j.leader.Run(leadership, leader.Deps{
		Name:         j.config.Name,
		InGossip:     func(t *model.Tracker) bool { return j.gossip.Has(t.Name, t.Process()) },
		History:      leader.History{Store: j.history, Peers: j.otherJobtrackers, HandOver: j.cluster.Transfer},
		CommonFormat: j.cluster.CommonFormat,
	})
}

// stepDown hands leadership to another jobtracker. It first stops leading: new proposals get an
// error that clients retry, held heartbeats are answered, and the sweepers stop.
func (j *jobtracker) stepDown(ctx context.Context) error {
	j.config.Log.Info("stopping")
	j.stopping.Store(true)
	return j.cluster.StepDown(ctx)
}

// ready returns why the jobtracker cannot serve calls, if it cannot.
func (j *jobtracker) ready() error {
	select {
	case <-j.started:
	default:
		return errors.New("starting")
	}
	if j.stopping.Load() {
		return errors.New("stopping")
	}
	if j.cluster.Leader().Name == "" {
		return errors.New("no leader")
	}
	if j.cluster.Replaying() {
		return errors.New("applying its log")
	}
	return nil
}
