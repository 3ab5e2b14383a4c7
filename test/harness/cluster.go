package harness

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Config describes a cluster.
type Config struct {
	// Binary is the drover to run. The default is what [Build] returns.
	Binary string
	// Keys is a folder from `drover init`. By default the cluster gets its own.
	Keys string
	// The daemons are called jt1, jt2... and t1, t2... A tracker has two slots.
	Jobtrackers, Trackers int
	// These are added to the command line of every daemon of their kind.
	JobtrackerFlags, TrackerFlags []string
	// UsersApart starts trackers without --run-as. Otherwise all tasks run as the test's own user.
	UsersApart bool
	// Metrics has every jobtracker serve them, for [Node.Metrics].
	Metrics bool
}

// A Cluster is a set of daemons, and a folder for all that belongs to them.
type Cluster struct {
	Dir, Keys             string
	Jobtrackers, Trackers []*Node
	// CLI is the absolute path of the drover that [Cluster.Go] and the methods built on it
	// run, at first Config.Binary. Change it only while no other goroutine calls them.
	CLI string

	t       T
	config  Config
	addrs   string // for --addr and --join
	keeper  *exec.Cmd
	running sync.WaitGroup
	gates   []*os.File
	// binaries holds every drover that the cluster has run.
	binaries map[string]bool
}

// Start starts a cluster, and waits until it is healthy and has all its trackers.
func Start(t T, config Config) *Cluster {
	t.Helper()
	c := New(t, config)
	c.StartAll()
	return c
}

// New lays out a cluster, but starts none of its daemons.
func New(t T, config Config) *Cluster {
	t.Helper()
	var err error
	if config.Binary == "" {
		config.Binary = Build(t)
	}
	config.Binary, err = filepath.Abs(config.Binary)
	Must(t, err)
	c := &Cluster{t: t, config: config, Keys: config.Keys, CLI: config.Binary, binaries: map[string]bool{config.Binary: true}}

	// Cleanups run in reverse: processes end first, then ports and files are freed.
	c.Dir, err = os.MkdirTemp("", "drover-cluster-")
	Must(t, err)
	t.Cleanup(c.removeUnlessFailed)
	if config.UsersApart {
		Must(t, os.Chmod(c.Dir, 0o755)) // tasks' users must reach their scratch folders
	}
	var leash io.Closer
	c.keeper, leash, err = startKeeper()
	Must(t, err)
	defer t.Cleanup(func() { c.stop(leash) })

	if c.Keys == "" {
		c.Keys = filepath.Join(c.Dir, "keys")
		c.Run("init", c.Keys)
	}
	for range config.Jobtrackers {
		c.AddJobtracker()
	}
	c.PointAt(c.Jobtrackers...)
	for range config.Trackers {
		c.AddTracker()
	}
	return c
}

// PointAt chooses the jobtrackers whose addresses are given to clients and daemons
// that start from now on. At first they are those of the Config.
func (c *Cluster) PointAt(jobtrackers ...*Node) {
	var addrs []string
	for _, n := range jobtrackers {
		addrs = append(addrs, n.Addr)
	}
	c.addrs = strings.Join(addrs, ",")
}

// Addrs returns those addresses.
func (c *Cluster) Addrs() []string { return strings.Split(c.addrs, ",") }

// AddJobtracker lays out one more jobtracker, which is yet to be started.
func (c *Cluster) AddJobtracker() *Node {
	c.t.Helper()
	flags := []string{"--expect", strconv.Itoa(c.config.Jobtrackers)}
	n := c.newNode("jobtracker", fmt.Sprint("jt", len(c.Jobtrackers)+1), append(flags, c.config.JobtrackerFlags...))
	if c.config.Metrics {
		n.MetricsAddr = ReserveAddr(c.t)
		n.Flags = append(n.Flags, "--metrics", n.MetricsAddr)
	}
	c.Jobtrackers = append(c.Jobtrackers, n)
	return n
}

// AddTracker lays out one more tracker, which is yet to be started.
func (c *Cluster) AddTracker() *Node {
	c.t.Helper()
	flags := []string{"--slots", "2"}
	if !c.config.UsersApart {
		flags = append(flags, "--run-as", UserName(c.t))
	}
	n := c.newNode("tasktracker", fmt.Sprint("t", len(c.Trackers)+1), append(flags, c.config.TrackerFlags...))
	c.Trackers = append(c.Trackers, n)
	return n
}

// UserName returns the name of the user who runs the test.
func UserName(t T) string {
	t.Helper()
	me, err := user.Current()
	Must(t, err)
	return me.Username
}

// Nodes returns the jobtrackers, and then the trackers.
func (c *Cluster) Nodes() []*Node { return slices.Concat(c.Jobtrackers, c.Trackers) }

// Node returns the daemon that has this name.
func (c *Cluster) Node(name string) *Node {
	c.t.Helper()
	nodes := c.Nodes()
	i := slices.IndexFunc(nodes, func(n *Node) bool { return n.Name == name })
	if i < 0 {
		c.t.Fatalf("the cluster has no daemon %q", name)
	}
	return nodes[i]
}

// StartAll starts each daemon that is not running, and waits until the cluster is
// healthy and has all its trackers.
func (c *Cluster) StartAll() {
	c.t.Helper()
	for _, n := range c.Nodes() {
		if n.process == nil {
			n.Start()
		}
	}
	c.WaitHealthy(len(c.Trackers))
}

// stop ends every process, and fails the test for what went wrong unnoticed.
func (c *Cluster) stop(leash io.Closer) {
	for _, n := range c.Nodes() {
		if n.Exited() {
			c.t.Errorf("%s ended unasked: %s", n.Name, n.process.result)
		}
	}
	for _, n := range c.Trackers {
		// With no patience on record, runners end their tasks at once, and wait for no successor.
		_ = os.Truncate(filepath.Join(n.Data, "tasks", "runners", "patience"), 0) // it may never have started
	}
	leash.Close()
	_ = c.keeper.Wait() // it kills itself with the rest
	c.running.Wait()
	if err := poll(context.Background(), func() error { return checkNoStrays(c.binaries, c.Dir) }); err != nil {
		c.t.Errorf("%v", err)
	}
	for _, gate := range c.gates { // only now, or a stray task would slip away through one
		gate.Close()
	}
	for _, n := range c.Nodes() {
		c.lookForCrash(n.Name, n.Log())
	}
}

var crashReport = regexp.MustCompile(`(?s)(WARNING: DATA RACE|panic: |fatal error: ).*`)

func (c *Cluster) lookForCrash(who, stderr string) {
	if report := crashReport.FindString(stderr); report != "" {
		c.t.Errorf("%s reported:\n%.4000s", who, report)
	}
}

func (c *Cluster) removeUnlessFailed() {
	if !c.t.Failed() {
		Must(c.t, os.RemoveAll(c.Dir))
		return
	}
	// Where the folder goes with the machine, as in CI, this is all the evidence.
	const tailLines = 15
	for _, n := range c.Nodes() {
		lines := strings.Split(strings.TrimSpace(n.Log()), "\n")
		c.t.Logf("the log of %s ends:\n%s", n.Name, strings.Join(lines[max(0, len(lines)-tailLines):], "\n"))
	}
	c.t.Logf("the cluster's logs and data are kept in %s", c.Dir)
}
