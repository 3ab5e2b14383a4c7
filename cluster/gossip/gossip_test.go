package gossip

import (
	"errors"
	"net"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cluster/transport"
)

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

func TestMembersFindTheirWayBack(t *testing.T) {
	keys := t.TempDir()
	if err := identity.Init(keys); err != nil {
		t.Fatal(err)
	}
	var seed, leader atomic.Value
	start := func(role identity.Role, incarnation uint64) (g *Gossip, crash func()) {
		key, err := identity.Load(filepath.Join(keys, role.File()))
		if err != nil {
			t.Fatal(err)
		}
		port, err := transport.Listen("127.0.0.1:0", key, hclog.NewNullLogger())
		if err != nil {
			t.Fatal(err)
		}
		if role == identity.Jobtracker {
			seed.Store(port.Addr().String())
		}
		g, err = Start(Config{
			Name: string(role), Incarnation: incarnation, Address: port.Addr().String(), Port: port, Key: key, Log: hclog.NewNullLogger(),
			Seeds: func() []string { return []string{seed.Load().(string)} }, OnLeader: func(address string) { leader.Store(address) },
		})
		if err != nil {
			t.Fatal(err)
		}
		return g, func() {
			if err := g.Stop(); err != nil && !errors.Is(err, net.ErrClosed) {
				t.Error(err)
			}
			port.Close()
		}
	}

	first, crashFirst := start(identity.Jobtracker, 1)
	tracker, crashTracker := start(identity.Tasktracker, 1)
	eventually(t, "the tracker to join", func() bool { return first.Has("tasktracker", 1) })
	if first.Has("tasktracker", 2) {
		t.Error("another incarnation counts as alive")
	}

	// The next jobtracker has never heard of the tracker, and is somewhere else.
	crashFirst()
	second, crashSecond := start(identity.Jobtracker, 2)
	defer crashSecond()
	eventually(t, "the tracker to rejoin", func() bool { return second.Has("tasktracker", 1) && !tracker.Has("jobtracker", 1) })

	second.SetLeading(true)
	eventually(t, "the news of the leader", func() bool { return leader.Load() == seed.Load() })

	if deaf := second.TCPOnly(); len(deaf) > 0 {
		t.Errorf("%q pass for deaf", deaf)
	}
	tracker.wire.port.Packets().Close()
	eventually(t, "the news that the tracker gets no UDP", func() bool { return slices.Contains(second.TCPOnly(), "tasktracker") })

	tracker.Leave()
	crashTracker()
	eventually(t, "the tracker to be gone", func() bool { return !second.Has("tasktracker", 1) })
}
