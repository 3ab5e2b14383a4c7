package harness

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// A Node is a daemon, which keeps its address, data and log across restarts.
type Node struct {
	Name, Addr, Data string
	// MetricsAddr is set for a jobtracker in a cluster with Config.Metrics.
	MetricsAddr string
	// Binary is the absolute path of the drover to run, at first the cluster's. A
	// change takes effect at the next Start.
	Binary string
	// Flags go last on the command line, so they override the others or, like
	// --join, add to them. A change takes effect at the next Start.
	Flags []string
	// Launcher goes first, and must become the daemon as nsenter does.
	Launcher []string

	cluster *Cluster
	t       T
	role    string
	logFile string
	process *Process // nil while the daemon is meant to be down
}

func (c *Cluster) newNode(role, name string, flags []string) *Node {
	c.t.Helper()
	data := filepath.Join(c.Dir, name)
	return &Node{
		Name: name, Addr: ReserveAddr(c.t), Data: data, Binary: c.config.Binary, Flags: flags,
		cluster: c, t: c.t, role: role, logFile: data + ".log",
	}
}

// Start starts the daemon, and does not wait for it to be ready.
func (n *Node) Start() {
	n.t.Helper()
	if n.process != nil {
		n.t.Fatalf("%s is already running", n.Name)
	}
	log, err := os.OpenFile(n.logFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	Must(n.t, err)
	defer log.Close()

	c := n.cluster
	c.binaries[n.Binary] = true
	args := slices.Concat(n.Launcher, []string{
		n.Binary, n.role, "--name", n.Name, "--data", n.Data, "--listen", n.Addr,
		"--key", filepath.Join(c.Keys, n.role+".key"), "--join", c.addrs,
	}, n.Flags)
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stdout, cmd.Stderr = log, log
	process := c.Spawn(cmd)
	if cmd.Process == nil {
		n.t.Fatalf("cannot start %s: %s", n.Name, process.result.Stderr)
	}
	n.process = process
}

// PID is the id of the running daemon.
func (n *Node) PID() int {
	n.t.Helper()
	return n.running().cmd.Process.Pid
}

// Runners returns the ids of a tracker's runners, whichever of its processes started them.
func (n *Node) Runners() []int { return runnersIn(n.Data) }

// Exited reports whether a daemon that was started has ended. If so, the caller must ExpectExit.
func (n *Node) Exited() bool { return n.process != nil && n.process.Exited() }

func (n *Node) running() *Process {
	n.t.Helper()
	if n.process == nil {
		n.t.Fatalf("%s is not running", n.Name)
	}
	return n.process
}

func (n *Node) signal(signal syscall.Signal) {
	n.t.Helper()
	if err := n.running().cmd.Process.Signal(signal); err != nil {
		n.t.Fatalf("cannot signal %s: %v", n.Name, err)
	}
}

// Term sends SIGTERM. The caller must then ExpectExit.
func (n *Node) Term() {
	n.t.Helper()
	n.signal(syscall.SIGTERM)
}

// Stop sends SIGTERM, and requires the daemon to exit 0.
func (n *Node) Stop() {
	n.t.Helper()
	n.Term()
	n.ExpectExit(0)
}

// Restart has a tracker exit with SIGUSR2, and starts it again.
func (n *Node) Restart() {
	n.t.Helper()
	n.signal(syscall.SIGUSR2)
	n.ExpectExit(0)
	n.Start()
}

// Reboot makes a tracker that is down start afresh, as it does when its machine has booted since it ran.
func (n *Node) Reboot() {
	n.t.Helper()
	Must(n.t, os.RemoveAll(filepath.Join(n.Data, "journal")))
}

// ExpectExit waits for the daemon to end, and requires this exit code.
func (n *Node) ExpectExit(code int) {
	n.t.Helper()
	n.running().Wait()
	process := n.process
	n.process = nil
	process.Expect(code)
}

// Kill sends SIGKILL to all the daemons at once, and waits until they are gone.
func Kill(nodes ...*Node) {
	for _, n := range nodes {
		n.signal(syscall.SIGKILL)
	}
	for _, n := range nodes {
		n.ExpectExit(-1)
	}
}

// Freeze sends SIGSTOP to all the daemons at once, and waits until they stand still.
func Freeze(nodes ...*Node) {
	for _, n := range nodes {
		n.signal(syscall.SIGSTOP)
	}
	for _, n := range nodes {
		Eventually(n.t, func() error { return checkStopped(n.PID()) })
	}
}

// Thaw lets frozen daemons go on.
func Thaw(nodes ...*Node) {
	for _, n := range nodes {
		n.signal(syscall.SIGCONT)
	}
}

// Wipe removes the data directory of a daemon that is down.
func (n *Node) Wipe() {
	n.t.Helper()
	if n.process != nil {
		n.t.Fatalf("cannot wipe %s while it runs", n.Name)
	}
	Must(n.t, os.RemoveAll(n.Data))
}

// Records counts the records of jobs in a jobtracker's built-in history.
func (n *Node) Records() int {
	n.t.Helper()
	records, err := fs.Glob(os.DirFS(n.Data), "history/*/*/*.record")
	Must(n.t, err)
	return len(records)
}

// Log returns what all runs of the daemon have printed.
func (n *Node) Log() string {
	log, err := os.ReadFile(n.logFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		n.t.Errorf("%v", err)
	}
	return string(log)
}

// WaitLog waits until the daemon's log holds text.
func (n *Node) WaitLog(text string) {
	n.t.Helper()
	Eventually(n.t, func() error {
		if !strings.Contains(n.Log(), text) {
			return fmt.Errorf("%s has not logged %q", n.Name, text)
		}
		return nil
	})
}
