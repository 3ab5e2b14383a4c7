package cluster

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/drover/drover/cluster/internal/simulated"
)

// Each of these has gone wrong in another service that is built on Raft.

func TestLeaderWhoseTransferLostTheQuorumLeadsAgain(t *testing.T) {
	c := form(t, newKey(t), "a", "b", "c")
	leader, followers := c.healthy()
	followers[0].halt()
	followers[1].halt()
	if err := leader.Transfer(t.Context(), followers[0].name); err == nil {
		t.Fatal("a transfer to a dead node succeeded")
	}
	eventually(t, "it to step down", func() bool { return leader.raft.State() != raft.Leader })

	followers[0].start(leader)
	eventually(t, "it to lead and commit again", func() bool {
		if l := leader.leading(); l != nil {
			_, err := l.Propose([]byte("again"))
			return err == nil
		}
		_ = followers[0].Transfer(t.Context(), leader.name) // should the other have won
		return false
	})
}

func TestDeposedLeaderWithStrayEntriesNeedsOneSnapshot(t *testing.T) {
	c := form(t, newKey(t), "a", "b", "c")
	deposed, others := c.healthy()
	others[0].halt()
	others[1].halt()
	last := deposed.raft.LastIndex()
	for range 50 {
		deposed.raft.Apply([]byte("stray"), 0)
	}
	eventually(t, "the stray entries", func() bool { return deposed.raft.LastIndex() > last })
	deposed.halt()

	others[0].start()
	others[1].start(others[0])
	eventually(t, "their logs to be cut past the stray entries", func() bool {
		others.write(filler(10)...)
		return !slices.ContainsFunc(others, func(n *testNode) bool {
			first, _ := n.env.log.FirstIndex()
			return first <= last+50
		})
	})
	deposed.start(others...)
	c.write("last")
	c.healthy()
	// A snapshot that was under way may call for a second.
	if entries, restores := deposed.journal.read(); slices.Contains(entries, "stray") || restores < 1 || restores > 2 {
		t.Errorf("after %d restores it has %.8q", restores, entries)
	}
}

func TestNewcomerIsPromotedUnderConstantWrites(t *testing.T) {
	key := newKey(t)
	c := form(t, key, "a", "b", "c")
	leader, _ := c.healthy()
	c.write(slices.Repeat([]string{strings.Repeat("x", 256<<10)}, 16)...)

	ctx, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		for l := leader.leading(); l != nil && ctx.Err() == nil; l = leader.leading() {
			_, _ = l.Propose(make([]byte, 1<<10)) // a failure ends the leadership
		}
	})
	defer writer.Wait()
	defer stop()
	append(c, newTestNode(t, key, "d", 3).start(leader)).healthy()
}

func TestTermThatCannotBeStoredFailsTheNode(t *testing.T) {
	failed := make(chan error, 1)
	terms := newDisk(fullDisk{simulated.NewDisk(nil, "a").Open()}, "DIR", func(err error) { failed <- err }, nil)
	if err := terms.SetUint64([]byte("CurrentTerm"), 0); err != nil {
		t.Errorf("starting on a full disk gave %v", err)
	}
	var raftsLoop sync.WaitGroup
	raftsLoop.Go(func() {
		err := terms.SetUint64([]byte("CurrentTerm"), 1)
		t.Errorf("Raft was given %v, and would panic", err)
	})
	raftsLoop.Wait()
	if err := <-failed; !errors.Is(err, errFull) || !strings.Contains(err.Error(), "DIR") {
		t.Errorf("the node failed with %v", err)
	}
}

var errFull = errors.New("no space left")

type fullDisk struct{ logStore }

func (fullDisk) SetUint64([]byte, uint64) error { return errFull }
