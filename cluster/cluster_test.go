package cluster

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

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

	// Told of nobody, a node finds the others where they went.
	eventually(t, "the moves to be recorded", func() bool {
		return !slices.ContainsFunc(c[0].servers(), func(s raft.Server) bool {
			return s.ID != c[0].id && c[0].peers.recorded(s.Address) != c[0].peers.get(s.ID).Address
		})
	})
	c[0].halt()
	c[0].start()
	c.healthy()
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
		first, _ := leader.env.log.FirstIndex()
		return first > 1
	})

	// It knows only a follower, and would form a cluster alone if it met none.
	for _, n := range c {
		n.vetoes.Store(true)
	}
	late := newTestNode(t, key, "d", 1).start(followers[0])
	eventually(t, "it to be asked about", func() bool { return c[0].asked.Load()+c[1].asked.Load()+c[2].asked.Load() > 1 })
	if members := late.Members(); len(members) == 4 && members[3].Voter {
		t.Error("it was promoted against a veto")
	}
	c = append(c, late)
	for _, n := range c {
		n.vetoes.Store(false)
	}
	c.healthy()
	c.write("last")
	if entries, restores := late.journal.read(); restores == 0 || len(entries) < 100 {
		t.Errorf("it has %d entries, after %d restores", len(entries), restores)
	}
}

func TestRestartedNodeIsNotCaughtUpUntilItHasAppliedItsLog(t *testing.T) {
	c := form(t, newKey(t), "a", "b", "c")
	c.write("one", "two")
	leader, followers := c.healthy()
	slow, other := followers[0], followers[1]
	slow.halt()
	slow.slowdown.Lock()
	release := sync.OnceFunc(slow.slowdown.Unlock)
	defer release()
	started := time.Now()
	slow.start(leader)

	eventually(t, "its log to match", func() bool { return leader.link.follower(slow.id, leader.Term()).current.After(started) })
	if err := leader.OkToStop(t.Context(), other.name); !errors.Is(err, ErrNeeded) {
		t.Errorf("stopping the other follower: %v", err)
	}
	if err := leader.CanTransfer(t.Context(), slow.name); !errors.Is(err, ErrNoSuccessor) || !slow.Replaying() {
		t.Errorf("handing over to it: %v", err)
	}
	release()
	c.healthy()
	if entries, _ := slow.journal.read(); !slices.Contains(entries, "two") {
		t.Errorf("it has caught up with %q", entries)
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

	leader, _ = c.healthy()
	if err := leader.Remove(t.Context(), leader.name, ""); !errors.Is(err, ErrNeeded) {
		t.Errorf("removing one of the two that are up gave %v", err)
	}
	if err := leader.Remove(t.Context(), wiped.name, ""); err != nil {
		t.Fatal(err)
	}
	if leader, _ = append(c, wiped).healthy(); len(leader.Members()) != 3 {
		t.Errorf("members: %v", leader.Members())
	}
}

func TestClusterOfOneAtAnothersAddressStops(t *testing.T) {
	key, failed := newKey(t), make(chan error, 1)
	owner, squatter := form(t, key, "a")[0], newTestNode(t, key, "b", 1)
	squatter.fail = func(err error) { failed <- err }
	testCluster{squatter.start()}.healthy()
	if _, err := owner.call(t.Context(), squatter.config.Address, serverID("b", "old")); !errors.Is(err, errRefused) || !errors.Is(<-failed, ErrAddressTaken) {
		t.Errorf("the call gave %v", err)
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
		"bad snapshot": {"snapshots", func(dir string) error {
			files, err := filepath.Glob(filepath.Join(dir, "snapshots", "*", "state.bin"))
			for _, file := range files {
				err = errors.Join(err, os.WriteFile(file, []byte("[]"), 0o600))
			}
			return err
		}},
		"no snapshots": {"snapshots", remove("snapshots")},
	} {
		t.Run(name, func(t *testing.T) {
			one := form(t, newKey(t), "a")
			eventually(t, "the log to be cut", func() bool {
				one.write(filler(10)...)
				first, _ := one[0].env.log.FirstIndex()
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
