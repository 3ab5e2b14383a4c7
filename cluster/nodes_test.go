package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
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
	slowdown *sync.Mutex
}

func (j *journal) Apply(log *raft.Log) any {
	j.slowdown.Lock()
	defer j.slowdown.Unlock()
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
	joinNames []string
	port      *transport.Port
	journal   *journal
	vetoes    atomic.Bool  // every promotion
	asked     atomic.Int32 // about one
	slowdown  sync.Mutex   // held to keep the journal from applying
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
	n.journal = &journal{slowdown: &n.slowdown}
	config := Config{
		Name: n.name, Dir: n.dir, Address: n.port.Addr().String(), Port: n.port, Key: n.key, Expect: n.expect, Join: n.joinNames,
		FSM: n.journal, Lead: n.lead, MayVote: func(context.Context, Member) bool {
			n.asked.Add(1)
			return !n.vetoes.Load()
		},
		Fail:    func(err error) { n.fail(err) },
		Timeout: 500 * time.Millisecond, Slack: func() time.Duration { return 0 }, SnapshotBytes: 2 << 10, Log: log,
		Format: 1, ActiveFormat: func() uint32 { return 1 },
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
	return func() bool { return strings.Contains(strings.Join(n.Problems(), "\n"), by) }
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
