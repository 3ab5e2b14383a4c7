package failover_test

import (
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/gofrs/flock"

	"github.com/drover/drover/test/harness"
)

// unresolvable has an empty label, so a resolver fails it without sending a query.
// Names that resolve later, and networks and disks that come later, are in test/hosts.
const unresolvable = "no..such"

// An obstacle keeps a daemon from starting, until it is removed.
type obstacle struct {
	name string
	// place may add to the daemon's flags. The test takes those away again.
	place func(*testing.T, *harness.Node) (remove func() error)
	says  string
}

var passingObstacles = []obstacle{
	{"the TCP port is in use", func(t *testing.T, n *harness.Node) func() error {
		port, err := net.Listen("tcp", n.Addr)
		harness.Must(t, err)
		return port.Close
	}, "the port is in use"},
	{"the UDP port is in use", func(t *testing.T, n *harness.Node) func() error {
		port, err := net.ListenPacket("udp", n.Addr)
		harness.Must(t, err)
		return port.Close
	}, "the port is in use"},
	{"the metrics port is in use", func(t *testing.T, n *harness.Node) func() error {
		port, err := net.Listen("tcp", "127.0.0.1:0")
		harness.Must(t, err)
		n.Flags = append(n.Flags, "--metrics", port.Addr().String())
		return port.Close
	}, "cannot serve metrics"},
	{"the data directory is locked", lockFile("lock"), "in use by another Drover process"},
	{"the key is not there", withFlags("--key", "later.key"), "cannot read the key"},
	{"--listen does not resolve", withFlags("--listen", unresolvable+":7420"), "no such host"},
	{"--advertise does not resolve", withFlags("--advertise", unresolvable), "no such host"},
	{"--metrics does not resolve", withFlags("--metrics", unresolvable+":7430"), "no such host"},
}

func lockFile(name string) func(*testing.T, *harness.Node) func() error {
	return func(t *testing.T, n *harness.Node) func() error {
		lock := flock.New(filepath.Join(n.Data, name))
		harness.Must(t, lock.Lock())
		return lock.Close
	}
}

func withFlags(flags ...string) func(*testing.T, *harness.Node) func() error {
	return func(_ *testing.T, n *harness.Node) func() error {
		n.Flags = append(n.Flags, flags...)
		return func() error { return nil }
	}
}

func withFile(name, content string) func(*testing.T, *harness.Node) func() error {
	return func(t *testing.T, n *harness.Node) func() error {
		path := filepath.Join(n.Data, name)
		harness.Must(t, os.Rename(path, path+".sound"))
		harness.Must(t, os.WriteFile(path, []byte(content), 0o600))
		return func() error { return os.Rename(path+".sound", path) }
	}
}

// The systemd units restart a daemon after exit code 1, and not after 2.
func TestExitCodeTellsWhetherARestartMayHelp(t *testing.T) {
	t.Parallel()
	c := harness.Start(t, harness.Config{Jobtrackers: 1, Trackers: 1})
	jobtracker, tracker := c.Node("jt1"), c.Node("t1")
	tracker.Stop()
	jobtracker.Stop()

	expectExit := func(n *harness.Node, code int, obstacles []obstacle) {
		t.Helper()
		for _, o := range obstacles {
			t.Logf("%s: %s", n.Name, o.name)
			flags := slices.Clone(n.Flags)
			remove := o.place(t, n)
			n.Start()
			n.ExpectExit(code)
			expectText(t, lastWords(t, n), o.says)
			harness.Must(t, remove())
			n.Flags = flags
		}
	}
	expectExit(tracker, 1, passingObstacles)
	expectExit(jobtracker, 1, passingObstacles)
	expectExit(jobtracker, 1, []obstacle{
		{"a process that is exiting still has the log open", lockFile("raft.db"), "cannot read"},
	})
	expectExit(jobtracker, 2, []obstacle{
		{"the store is another jobtracker's", withFlags("--name", "jt9"), `belongs to jobtracker "jt1"`},
		{"the key is no key", withFlags("--key", filepath.Join(c.Keys, "ca.pem")), "is not a usable key"},
		{"the store's identity is damaged", withFile("node.json", "{"), "is damaged"},
		{"the history is damaged", withFile("history/catalog.db", "not a database"), "is damaged"},
	})
	c.StartAll()
}
