package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cluster/internal/simulated"
	"github.com/drover/drover/cluster/pkg/wait"
)

// A simCluster is real nodes with real Raft, on a simulated network and disks. Whoever leads
// writes and reads all the time, and the cluster checks Raft's promises as that goes on.
type simCluster struct {
	random  *simulated.Random
	network *simulated.Network
	nodes   []*simNode
	key     *identity.Key
	timeout time.Duration
	slack   atomic.Int64 // a time.Duration
	log     hclog.Logger
	began   time.Time

	mu         sync.Mutex
	violations []string
	leaders    map[uint64]string // by term
	// applied holds each entry as the first node applied it, and acknowledged how many of them
	// some writer has been told are committed.
	applied      []string
	acknowledged int
	// lastWrite is when the latest acknowledged write was proposed.
	lastWrite time.Time
	proposals int
	idle      bool
}

// A simNode outlives its runs. Only the test's own goroutine starts and stops it.
type simNode struct {
	*Node // nil while it is down
	name  string
	disk  *simulated.Disk

	host    *simulated.Host
	store   *simulated.Store
	journal *journal
	// running ends when the node fails, or its power is cut.
	running context.Context
	halt    context.CancelFunc
}

// What a simCluster counts.
const (
	leaderElected     = "raft: leader elected"
	snapshotInstalled = "raft: snapshot restored"
	writeAcknowledged = "work: write acknowledged"
	readVerified      = "work: read verified"
)

type simConfig struct {
	seed    uint64
	nodes   int
	timeout time.Duration
	key     *identity.Key
	// log is told what the nodes log, if it is set.
	log io.Writer
}

// simulate runs a script against a cluster that has just formed. It returns what went
// wrong, and how often each thing happened.
func simulate(t *testing.T, config simConfig, script func(*simCluster)) (violations []string, counts map[string]int) {
	var c *simCluster
	defer func() {
		// Raft never answers some futures once it has shut down, so their goroutines remain.
		if p := recover(); p != nil && !strings.Contains(fmt.Sprint(p), "main bubble goroutine has exited") {
			panic(p)
		}
		violations, counts = c.violations, c.random.Counts()
	}()
	synctest.Test(t, func(*testing.T) {
		c = newSimCluster(config)
		if c.awaitAgreement("the start") {
			script(c)
		}
		for _, n := range c.nodes {
			c.cutPower(n)
		}
		time.Sleep(time.Minute) // for what is still on its way
	})
	return nil, nil
}

func newSimCluster(config simConfig) *simCluster {
	random := simulated.NewRandom(config.seed, 0)
	c := &simCluster{
		random: random, network: simulated.NewNetwork(random), key: config.key, timeout: config.timeout,
		log: hclog.NewNullLogger(), began: time.Now(), leaders: map[uint64]string{},
	}
	if config.log != nil {
		c.log = hclog.New(&hclog.LoggerOptions{Output: config.log, Level: hclog.Debug, TimeFormat: "04:05.000"})
	}
	for i := range config.nodes {
		name := string(rune('a' + i))
		c.nodes = append(c.nodes, &simNode{name: name, disk: simulated.NewDisk(random, name)})
	}
	for _, n := range c.nodes {
		c.start(n)
	}
	return c
}

// require notes a violation unless something holds, and reports whether it does.
func (c *simCluster) require(holds bool, otherwise string, args ...any) bool {
	if !holds {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.violations = append(c.violations, fmt.Sprintf("at %s: ", time.Since(c.began))+fmt.Sprintf(otherwise, args...))
		c.log.Error("VIOLATION: " + c.violations[len(c.violations)-1])
	}
	return holds
}

func (c *simCluster) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

// start starts a node, unless it runs and has not failed.
func (c *simCluster) start(n *simNode) {
	if n.Node != nil && n.running.Err() == nil {
		return
	}
	c.cutPower(n)
	running, halt := context.WithCancel(context.Background())
	journal := &journal{slowdown: new(sync.Mutex)}
	host := c.network.Listen(n.name)
	n.host, n.store, n.journal, n.running, n.halt = host, n.disk.Open(), journal, running, halt
	fail := func(err error) {
		c.require(running.Err() != nil || errors.Is(err, syscall.ENOSPC), "%s failed: %v", n.name, err)
		halt()
		host.Close() // as when its process exits
	}
	config := Config{
		Name: n.name, Address: n.name, Key: c.key, Expect: len(c.nodes),
		FSM: checkedJournal{journal, c, n.name}, Lead: func(l *Leadership) { c.lead(l, journal) },
		MayVote: func(context.Context, Member) bool { return true },
		Fail:    fail,
		Timeout: c.timeout, Slack: func() time.Duration { return time.Duration(c.slack.Load()) }, SnapshotBytes: 2 << 10, Format: 1, ActiveFormat: func() uint32 { return 1 }, Log: c.log.Named(n.name),
	}
	for _, other := range c.nodes {
		config.Join = append(config.Join, other.name)
	}
	node, err := start(config, environment{listener: n.host, dial: n.host.Dial, directory: n.store, log: n.store, snapshots: n.store})
	if !c.require(err == nil, "%s does not start: %v", n.name, err) {
		return
	}
	n.Node = node
	node.raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		if o.Data == raft.Leader {
			c.elected(n.name, o.Raft.CurrentTerm())
		}
		return false
	}))
}

// cutPower stops a node at once, unless it is down.
func (c *simCluster) cutPower(n *simNode) {
	if n.Node == nil {
		return
	}
	n.halt()
	n.host.Close()
	n.store.CutPower()
	c.require(n.Stop() == nil, "%s does not stop", n.name)
	n.Node = nil
}

// setIsolated cuts all routes to and from a node, or mends them.
func (c *simCluster) setIsolated(n *simNode, isolated bool) {
	for _, other := range c.nodes {
		c.network.SetCut(n.name, other.name, isolated)
		c.network.SetCut(other.name, n.name, isolated)
	}
}

// leader returns the running node that leads the latest term, or nil.
func (c *simCluster) leader() (leader *simNode) {
	for _, n := range c.nodes {
		if n.Node != nil && n.raft.State() == raft.Leader && (leader == nil || n.Term() > leader.Term()) {
			leader = n
		}
	}
	return leader
}

func (c *simCluster) followers() []*simNode {
	leader := c.leader()
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *simNode) bool { return n == leader })
}

func (c *simCluster) elected(name string, term uint64) {
	c.random.Count(leaderElected)
	var other string
	c.locked(func() { other, c.leaders[term] = c.leaders[term], name })
	c.require(other == "", "two leaders in term %d: %s and %s", term, other, name)
}

// lead writes and reads until the leadership ends.
func (c *simCluster) lead(l *Leadership, j *journal) {
	var reader sync.WaitGroup
	defer reader.Wait()
	reader.Go(func() {
		for wait.For(l, c.random.UpTo(time.Second)) {
			c.read(l, j)
		}
	})
	for wait.For(l, c.random.UpTo(200*time.Millisecond)) {
		c.write(l)
	}
}

func (c *simCluster) write(l *Leadership) {
	var entry string
	c.locked(func() {
		if c.proposals++; !c.idle {
			entry = fmt.Sprintf("write %-200d", c.proposals)
		}
	})
	if entry == "" {
		return
	}
	proposed := time.Now()
	if length, err := l.Propose([]byte(entry)); err == nil {
		c.random.Count(writeAcknowledged)
		c.locked(func() { c.acknowledged, c.lastWrite = max(c.acknowledged, length.(int)), proposed })
	}
}

// read requires a verified leader to have every write that was acknowledged before.
func (c *simCluster) read(l *Leadership, j *journal) {
	var acknowledged int
	c.locked(func() { acknowledged = c.acknowledged })
	if l.Verify(l) == nil {
		c.random.Count(readVerified)
		entries, _ := j.read()
		c.require(len(entries) >= acknowledged, "a read in term %d saw %d of %d acknowledged writes", l.Term(), len(entries), acknowledged)
	}
}

// A checkedJournal requires every node to apply the same entries in the same order.
type checkedJournal struct {
	*journal
	cluster *simCluster
	node    string
}

func (j checkedJournal) Apply(log *raft.Log) any {
	c, length := j.cluster, j.journal.Apply(log).(int)
	var first string
	c.locked(func() {
		if length > len(c.applied) {
			c.applied = append(c.applied, string(log.Data))
		}
		first = c.applied[length-1]
	})
	c.require(first == string(log.Data), "%s applied %.12q as entry %d, where another had applied %.12q", j.node, log.Data, length, first)
	return length
}

func (j checkedJournal) Restore(from io.ReadCloser) error {
	j.cluster.random.Count(snapshotInstalled)
	return j.journal.Restore(from)
}

// within waits until something holds, and notes a violation if that takes too long.
func (c *simCluster) within(limit time.Duration, what string, holds func() bool) bool {
	for deadline := time.Now().Add(limit); !holds(); time.Sleep(20 * time.Millisecond) {
		if !c.require(time.Now().Before(deadline), "waited %s in vain for %s", limit, what) {
			return false
		}
	}
	return true
}

// awaitWrite waits for the acknowledgement of a write that is proposed from now on.
func (c *simCluster) awaitWrite(limit time.Duration, after string) bool {
	since := time.Now()
	return c.within(limit, "a write after "+after, func() (done bool) {
		c.locked(func() { done = c.lastWrite.After(since) })
		return done
	})
}

// awaitAgreement stops the writes until every node has all that any has applied, which
// includes all that were acknowledged.
func (c *simCluster) awaitAgreement(what string) bool {
	if !c.awaitWrite(time.Minute, what) {
		return false
	}
	c.locked(func() { c.idle = true })
	defer c.locked(func() { c.idle = false })
	return c.within(time.Minute, "equal logs after "+what, func() (equal bool) {
		leader := c.leader()
		return leader != nil && !slices.ContainsFunc(c.nodes, func(n *simNode) bool {
			entries, _ := n.journal.read()
			c.locked(func() { equal = slices.Equal(entries, c.applied) })
			return !equal || n.Node == nil || n.raft.AppliedIndex() != leader.raft.LastIndex() || n.Replaying()
		}) && !slices.ContainsFunc(leader.Members(), func(m Member) bool { return !m.CaughtUp })
	})
}
