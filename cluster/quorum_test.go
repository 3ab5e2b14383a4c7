package cluster

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/drover/drover/cluster/transport"
)

func TestNoStepMayLoseTheQuorum(t *testing.T) {
	c := form(t, newKey(t), "a", "b", "c")
	leader, followers := c.healthy()
	eventually(t, "any one to be spared", func() bool { return leader.OkToStop(t.Context(), followers[0].name) == nil })
	if err := leader.OkToStop(t.Context(), followers[0].name, leader.name); !errors.Is(err, ErrNeeded) {
		t.Errorf("stopping two of three gave %v", err)
	}
	if err := leader.OkToStop(t.Context(), "nobody"); !errors.Is(err, ErrNoMember) {
		t.Errorf("stopping nobody gave %v", err)
	}

	// The leader has yet to notice this.
	dead, alive := followers[0], followers[1]
	dead.halt()
	for step, err := range map[string]error{"stop": leader.OkToStop(t.Context(), alive.name), "remove": leader.Remove(t.Context(), alive.name, "")} {
		if !errors.Is(err, ErrNeeded) || !strings.Contains(err.Error(), "bring back "+dead.name) {
			t.Errorf("to %s the last follower gave %v", step, err)
		}
	}
	c.write("still working")
}

func TestLastFollowerIsNotRemovedEvenWhenDown(t *testing.T) {
	c := form(t, newKey(t), "a", "b", "c")
	leader, followers := c.healthy()
	if err := leader.Remove(t.Context(), followers[0].name, followers[0].name+"/earlier"); !errors.Is(err, ErrNoMember) {
		t.Errorf("removing an earlier node of the name gave %v", err)
	}

	// The leader's lease outlasts them.
	followers[0].halt()
	followers[1].halt()
	if err := leader.Remove(t.Context(), followers[1].name, ""); err == nil || len(leader.servers()) != 3 {
		t.Fatalf("got %v, and the members %v", err, leader.servers())
	}
}

func TestWorkingClusterOutlastsAMistakenRecovery(t *testing.T) {
	c := form(t, newKey(t), "a", "b", "c")
	c.write("before")
	leader, followers := c.healthy()
	stray := followers[0]
	stray.halt()
	if _, err := Recover(stray.dir, &journal{slowdown: new(sync.Mutex)}, func(string) {}); err != nil {
		t.Fatal(err)
	}
	stray.start(leader, followers[1])
	eventually(t, "the refusal", stray.troubled("stop this one"))
	testCluster{leader, followers[1]}.write("after")
}

func TestClusterShrinksToOneAndTheRemovedStayOut(t *testing.T) {
	c, failed := form(t, newKey(t), "a", "b", "c"), make(chan error, 8)
	for _, n := range c {
		n.fail = func(err error) { failed <- err }
	}
	for len(c) > 1 {
		removed, _ := c.healthy()
		eventually(t, "the leader's removal", func() bool {
			return slices.ContainsFunc(c, func(n *testNode) bool { return n.Remove(t.Context(), removed.name, "") == nil })
		})
		if err := <-failed; !errors.Is(err, ErrRemoved) {
			t.Fatalf("%s failed with %v", removed.name, err)
		}
		removed.halt()
		c = slices.DeleteFunc(c, func(n *testNode) bool { return n == removed })
		c.write("without " + removed.name)
	}
	if err := c[0].Remove(t.Context(), c[0].name, ""); !errors.Is(err, ErrNeeded) {
		t.Errorf("removing the last gave %v", err)
	}
}

func TestRecoveredSurvivorLeadsAndStopsItsOldPeers(t *testing.T) {
	key := newKey(t)
	c := form(t, key, "a", "b", "c")
	c.write("before")
	survivor, lost, oldID := c[0], c[1], c[0].ID()
	for _, n := range c {
		n.halt()
	}
	if _, err := Recover(t.TempDir(), &journal{slowdown: new(sync.Mutex)}, nil); err == nil {
		t.Error("an empty directory was recovered")
	}
	state := &journal{slowdown: new(sync.Mutex)}
	if _, err := Recover(survivor.dir, state, func(name string) { state.entries = append(state.entries, "amended by "+name) }); err != nil {
		t.Fatal(err)
	}

	c = testCluster{survivor.start()}
	c.write("after")
	if entries, _ := survivor.journal.read(); !slices.Equal(slices.Compact(entries), []string{"before", "amended by a", "after"}) {
		t.Errorf("entries: %q", entries)
	}
	if !transport.RecoveredFrom(survivor.ID(), oldID) || transport.RecoveredFrom(oldID, survivor.ID()) {
		t.Errorf("the cluster %s became %s", oldID, survivor.ID())
	}

	var stopped atomic.Bool
	lost.fail = func(err error) { stopped.Store(errors.Is(err, ErrRemoved)) }
	lost.start(survivor)
	eventually(t, "the one left behind to fail", stopped.Load)
	lost.halt()
	c = append(c, newTestNode(t, key, lost.name, 3).start(survivor))
	c.healthy()
	c.write("growing again")
}
