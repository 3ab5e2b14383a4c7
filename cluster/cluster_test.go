package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cluster/transport"
)

// A journal is a state machine that keeps its entries.
type journal struct {
	mu       sync.Mutex
	entries  []string
	restores int
}

func (j *journal) Apply(log *raft.Log) any {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, string(log.Data))
	return len(j.entries)
}

func (j *journal) read() (entries []string, restores int) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.entries), j.restores
}

func (j *journal) Snapshot() (raft.FSMSnapshot, error) {
	entries, _ := j.read()
	return journalSnapshot(entries), nil
}

func (j *journal) Restore(from io.ReadCloser) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.restores++
	return json.NewDecoder(from).Decode(&j.entries)
}

type journalSnapshot []string

func (s journalSnapshot) Persist(sink raft.SnapshotSink) error {
	return errors.Join(json.NewEncoder(sink).Encode(s), sink.Close())
}
func (journalSnapshot) Release() {}

// A testNode takes a new port at each start, so every restart is also a move.
type testNode struct {
	*Node
	t         *testing.T
	name, dir string
	key       *identity.Key
	expect    int
	port      *transport.Port
	journal   *journal
	vetoes    atomic.Bool // every promotion
	fail      func(error)

	mu         sync.Mutex
	leadership *Leadership
}

func newKey(t *testing.T) *identity.Key {
	dir := t.TempDir()
	if err := identity.Init(dir); err != nil {
		t.Fatal(err)
	}
	key, err := identity.Load(filepath.Join(dir, identity.Jobtracker.File()))
	if err != nil {
		t.Fatal(err)
	}
	return key
}

func newTestNode(t *testing.T, key *identity.Key, name string, expect int) *testNode {
	n := &testNode{t: t, name: name, dir: t.TempDir(), key: key, expect: expect}
	n.fail = func(err error) { t.Errorf("%s failed: %v", name, err) }
	t.Cleanup(n.halt)
	return n
}

func (n *testNode) open(join ...*testNode) (err error) {
	log := hclog.New(&hclog.LoggerOptions{Name: n.name, Output: n.t.Output()})
	if n.port, err = transport.Listen("127.0.0.1:0", n.key, log); err != nil {
		return err
	}
	n.journal = new(journal)
	config := Config{
		Name: n.name, Dir: n.dir, Address: n.port.Addr().String(), Port: n.port, Key: n.key, Expect: n.expect,
		FSM: n.journal, Lead: n.lead, MayVote: func(context.Context, Member) bool { return !n.vetoes.Load() }, Fail: func(err error) { n.fail(err) },
		Timeout: 500 * time.Millisecond, SnapshotBytes: 2 << 10, Log: log,
	}
	for _, other := range join {
		config.Join = append(config.Join, other.port.Addr().String())
	}
	if n.Node, err = Start(config); err != nil {
		n.port.Close()
	}
	return err
}

func (n *testNode) start(join ...*testNode) *testNode {
	n.t.Helper()
	if err := n.open(join...); err != nil {
		n.t.Fatal(err)
	}
	return n
}

func (n *testNode) halt() {
	if n.Node != nil {
		if err := errors.Join(n.Stop(), n.port.Close()); err != nil {
			n.t.Error(err)
		}
		n.Node = nil
	}
}

func (n *testNode) lead(l *Leadership) {
	n.mu.Lock()
	n.leadership = l
	n.mu.Unlock()
	<-l.Done()
}

func (n *testNode) leading() *Leadership {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.leadership == nil || n.leadership.Err() != nil {
		return nil
	}
	return n.leadership
}

func (n *testNode) troubled(by string) func() bool {
	return func() bool { return strings.Contains(strings.Join(n.Trouble(), "\n"), by) }
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

type testCluster []*testNode

func form(t *testing.T, key *identity.Key, names ...string) testCluster {
	var c testCluster
	for _, name := range names {
		c = append(c, newTestNode(t, key, name, len(names)).start(c...))
	}
	c.healthy()
	return c
}

// healthy waits for a leader with which every node that runs is a caught-up voter.
func (c testCluster) healthy() (leader *testNode, followers testCluster) {
	c[0].t.Helper()
	running := slices.DeleteFunc(slices.Clone(c), func(n *testNode) bool { return n.Node == nil })
	eventually(c[0].t, "a healthy cluster", func() bool {
		i := slices.IndexFunc(running, func(n *testNode) bool { return n.leading() != nil })
		if i < 0 {
			return false
		}
		leader, followers = running[i], slices.Delete(slices.Clone(running), i, i+1)
		return len(slices.DeleteFunc(leader.Members(), func(m Member) bool { return !m.Voter || !m.CaughtUp })) == len(running)
	})
	return leader, followers
}

// write commits entries, and waits for every node that runs to have the last.
func (c testCluster) write(entries ...string) {
	c[0].t.Helper()
	for _, entry := range entries {
		eventually(c[0].t, "a commit", func() bool {
			for _, n := range c {
				if l := n.leading(); l != nil {
					_, err := l.Propose([]byte(entry))
					return err == nil
				}
			}
			return false
		})
	}
	for _, n := range c {
		eventually(n.t, n.name+" to catch up", func() bool {
			has, _ := n.journal.read()
			return n.Node == nil || slices.Contains(has, entries[len(entries)-1])
		})
	}
}

func filler(n int) (entries []string) {
	for i := range n {
		entries = append(entries, fmt.Sprintf("%0100d", i))
	}
	return entries
}

func TestClusterFormsOnlyWhenAllHaveMet(t *testing.T) {
	key := newKey(t)
	a := newTestNode(t, key, "a", 3).start()
	b := newTestNode(t, key, "b", 3).start(a)
	eventually(t, "the two to meet", b.troubled("so far there are 2"))
	if len(a.Members())+len(b.Members()) > 0 {
		t.Fatal("two of three formed a cluster")
	}

	twin := newTestNode(t, key, "b", 3).start(a)
	eventually(t, "the clash of names", a.troubled("two jobtrackers are called b"))
	twin.halt()
	hasty := newTestNode(t, key, "c", 2).start(a)
	eventually(t, "the clash of --expect", hasty.troubled("has --expect 3"))
	hasty.halt()

	c := testCluster{a, b, newTestNode(t, key, "c", 3).start(a, b)}
	c.healthy()
	c.write("hello")
}

func TestStateSurvivesWhenEveryNodeMoves(t *testing.T) {
	c := form(t, newKey(t), "a", "b", "c")
	c.write("before")
	for _, n := range c {
		n.halt()
	}
	for i, n := range c {
		n.start(c[:i]...)
	}
	c.write("after")
	if entries, _ := c[0].journal.read(); entries[0] != "before" {
		t.Errorf("entries: %q", entries)
	}
}

func TestStepDownPassesOverADeadFollower(t *testing.T) {
	for dead := range 2 {
		leader, followers := form(t, newKey(t), "a", "b", "c").healthy()
		leadership := leader.leading()
		followers[dead].halt()
		if err := leader.StepDown(t.Context()); err != nil || leader.Leader().Name != followers[1-dead].name {
			t.Errorf("StepDown gave %v, and %q leads", err, leader.Leader().Name)
		}
		if _, err := leadership.Propose([]byte("late")); !errors.Is(err, ErrNotLeader) {
			t.Errorf("a proposal after StepDown gave %v", err)
		}
	}
}

func TestLeaderWithoutQuorumReadsNothingAndRecovers(t *testing.T) {
	c := form(t, newKey(t), "a", "b", "c")
	leader, followers := c.healthy()
	if err := leader.Transfer(t.Context(), "nobody"); !errors.Is(err, ErrNoSuccessor) {
		t.Errorf("a transfer to nobody gave %v", err)
	}
	leadership := leader.leading()
	if err := leadership.Verify(t.Context()); err != nil {
		t.Fatal(err)
	}

	followers[0].halt()
	followers[1].halt()
	// Its lease has not run out yet.
	if err := leadership.Verify(t.Context()); !errors.Is(err, ErrNotLeader) {
		t.Errorf("Verify without a quorum gave %v", err)
	}
	if err := leader.Transfer(t.Context(), ""); err == nil {
		t.Error("a transfer without a quorum succeeded")
	}
	followers[0].start(leader)
	c.write("again")
}

func TestLatecomerCatchesUpFromASnapshotAndIsPromoted(t *testing.T) {
	key := newKey(t)
	c := form(t, key, "a", "b", "c")
	c.write(filler(100)...)
	leader, followers := c.healthy()
	eventually(t, "the log to be cut", func() bool {
		c.write("more")
		first, _ := leader.store.Log.FirstIndex()
		return first > 1
	})

	// It knows only a follower, and would form a cluster alone if it met none.
	late := newTestNode(t, key, "d", 1).start(followers[0])
	c = append(c, late)
	c.healthy()
	c.write("last")
	if entries, restores := late.journal.read(); restores == 0 || len(entries) < 100 {
		t.Errorf("it has %d entries, after %d restores", len(entries), restores)
	}
}

func TestWipedVoterCannotTakeItsOldPlace(t *testing.T) {
	key := newKey(t)
	c := form(t, key, "a", "b", "c")
	leader, followers := c.healthy()
	followers[0].halt()
	wiped := newTestNode(t, key, followers[0].name, 1).start(leader)
	eventually(t, "the refusal", wiped.troubled("with another data directory"))

	// Not even a call that reaches it by its predecessor's id gets through.
	oldID := serverID(followers[0].name, "old")
	if _, err := leader.call(t.Context(), wiped.config.Address, oldID); !errors.Is(err, errRefused) {
		t.Errorf("a call for another id gave %v", err)
	}
	if c.write("still working"); len(wiped.Members()) > 0 {
		t.Errorf("it is in a cluster: %v", wiped.Members())
	}
}

func TestClustersNeverMerge(t *testing.T) {
	key := newKey(t)
	first, second := form(t, key, "a"), form(t, key, "b")
	second.write("mine")
	second[0].halt()
	second[0].start(first...)
	eventually(t, "the refusal", second[0].troubled("clusters never merge"))
	second.write("still mine")
	if entries, _ := first[0].journal.read(); len(entries) > 0 || len(first[0].Members()) != 1 || len(second[0].Members()) != 1 {
		t.Errorf("the first has %q and the members %v", entries, first[0].Members())
	}
}

func TestDamagedStoreNeverStartsEmpty(t *testing.T) {
	edit := func(name string, change func([]byte) []byte) func(string) error {
		return func(dir string) error {
			data, err := os.ReadFile(filepath.Join(dir, name))
			return errors.Join(err, os.WriteFile(filepath.Join(dir, name), change(data), 0o600))
		}
	}
	remove := func(name string) func(string) error {
		return func(dir string) error { return os.RemoveAll(filepath.Join(dir, name)) }
	}
	for name, c := range map[string]struct {
		file   string
		damage func(dir string) error
	}{
		"log deleted":   {"raft.db", remove("raft.db")},
		"log emptied":   {"raft.db", edit("raft.db", func([]byte) []byte { return nil })},
		"log truncated": {"raft.db", edit("raft.db", func(b []byte) []byte { return b[:2*os.Getpagesize()+100] })},
		"log scrambled": {"raft.db", edit("raft.db", func(b []byte) []byte { slices.Reverse(b[2*os.Getpagesize():]); return b })},
		"one entry":     {"raft.db", edit("raft.db", func(b []byte) []byte { return []byte(strings.ReplaceAll(string(b), "needle", "noodle")) })},
		"id deleted":    {"node.json", remove("node.json")},
		"id garbled":    {"node.json", edit("node.json", func(b []byte) []byte { return b[:5] })},
		"no snapshots":  {"snapshots", remove("snapshots")},
	} {
		t.Run(name, func(t *testing.T) {
			one := form(t, newKey(t), "a")
			eventually(t, "the log to be cut", func() bool {
				one.write(filler(10)...)
				first, _ := one[0].store.Log.FirstIndex()
				return first > 1
			})
			one.write("needle")
			one[0].halt()
			if err := c.damage(one[0].dir); err != nil {
				t.Fatal(err)
			}
			if err := one[0].open(); err == nil || !strings.Contains(err.Error(), filepath.Join(one[0].dir, c.file)+" is damaged") {
				t.Errorf("got %v", err)
			}
		})
	}
}
