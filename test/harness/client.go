package harness

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/node/client"
)

// Go starts a drover command against the cluster. Any goroutine may call it.
func (c *Cluster) Go(args ...string) *Process {
	return c.Spawn(exec.Command(c.CLI, args...))
}

// Run runs a drover command that must succeed, and returns its stdout.
func (c *Cluster) Run(args ...string) string {
	c.t.Helper()
	return c.Go(args...).Expect(0).Stdout
}

// Submit runs `drover submit`, and returns the job's id.
func (c *Cluster) Submit(args ...string) string {
	c.t.Helper()
	return strings.TrimSpace(c.Run(append([]string{"submit"}, args...)...))
}

// Client returns an administrator's client, for more calls than processes could make.
func (c *Cluster) Client() *client.Client {
	c.t.Helper()
	return c.ClientAs(c.KeyFile(identity.Admin))
}

// ClientAs returns a client with the key in a file.
func (c *Cluster) ClientAs(keyFile string) *client.Client {
	c.t.Helper()
	key, err := identity.Load(keyFile)
	Must(c.t, err)
	user, err := client.New(client.Config{Addrs: c.Addrs(), Key: key, Timeout: Patience})
	Must(c.t, err)
	c.t.Cleanup(user.Close)
	return user
}

// KeyFile is the path of a key that `drover init` wrote.
func (c *Cluster) KeyFile(role identity.Role) string { return filepath.Join(c.Keys, role.File()) }

// AddUser makes a person's key, and returns the path of its file.
func (c *Cluster) AddUser(name string, role identity.Role) string {
	c.t.Helper()
	key, err := c.Client().AddUser(c.t.Context(), name, role)
	Must(c.t, err)
	file := filepath.Join(c.Dir, name+".key")
	Must(c.t, os.WriteFile(file, key, 0o600))
	return file
}

// query runs a command with --json.
func query[V any](c *Cluster, args ...string) (value V) {
	c.t.Helper()
	Must(c.t, json.Unmarshal([]byte(c.Run(append(args, "--json")...)), &value))
	return value
}

// Status is what `drover cluster status` prints.
type Status struct {
	Leader      string
	Healthy     bool
	Term        uint64
	Format      int
	Jobtrackers []Member
	Warnings    []string
	Shares      []struct {
		User  string
		Slots int
	}

	Trackers       int
	UnfinishedJobs int `json:"unfinished_jobs"`
	FinishedJobs   int `json:"finished_jobs"`
	RetiredJobs    int `json:"retired_jobs"`
	StateBytes     int `json:"state_bytes"`
	History        struct {
		Jobs, Unstored int
		Fault          string
	}
}

// Voters returns the names of the jobtrackers that vote.
func (s Status) Voters() []string {
	var names []string
	for _, m := range s.Jobtrackers {
		if m.Role != "non-voter" {
			names = append(names, m.Name)
		}
	}
	return names
}

// A Member is a jobtracker in a Status.
type Member struct {
	Name, Role, Version string
	Up                  bool
	Format              int
}

// A Tracker is a row of `drover tracker list`.
type Tracker struct {
	Busy                 bool `json:"busy"`
	Name, State, Address string
	InGossip             bool     `json:"in_gossip"`
	SilentSeconds        float64  `json:"silent_seconds"`
	BlacklistedBy        []string `json:"blacklisted_by"`
	Version              string
	Format               int
}

// A Job is a row of `drover job list`.
type Job struct {
	ID, Name, State, Source string
	Tasks                   struct{ Total, Running, Succeeded int }
}

// A Task is a row of `drover job tasks`.
type Task struct {
	Task     int
	State    string
	Attempts []struct{ Tracker, State, Cause string }
}

// An Event is a row of `drover cluster events`.
type Event struct {
	Time                       time.Time
	Kind, By, Message, Tracker string
}

// Status asks any jobtracker, unless the flags hold an --addr.
func (c *Cluster) Status(flags ...string) Status {
	c.t.Helper()
	return query[Status](c, append([]string{"cluster", "status"}, flags...)...)
}

// ListTrackers returns the registered trackers, and the lost ones.
func (c *Cluster) ListTrackers() []Tracker {
	c.t.Helper()
	return query[[]Tracker](c, "tracker", "list")
}

// Jobs returns every job, newest first.
func (c *Cluster) Jobs() []Job {
	c.t.Helper()
	return query[[]Job](c, "job", "list", "--all")
}

// Job returns one job.
func (c *Cluster) Job(job string) Job {
	c.t.Helper()
	return query[Job](c, "job", "status", job)
}

// Events returns the cluster's events of one kind, oldest first.
func (c *Cluster) Events(kind string) []Event {
	c.t.Helper()
	return slices.DeleteFunc(query[[]Event](c, "cluster", "events"), func(e Event) bool { return e.Kind != kind })
}

// Set changes the cluster's settings, each given as KEY=VALUE, in order.
func (c *Cluster) Set(settings ...string) {
	c.t.Helper()
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		c.Run("cluster", "config", "set", key, value)
	}
}

// Tasks returns a job's tasks.
func (c *Cluster) Tasks(job string) []Task {
	c.t.Helper()
	return query[[]Task](c, "job", "tasks", job)
}

// Leader waits until a jobtracker leads, and returns it.
func (c *Cluster) Leader() *Node {
	c.t.Helper()
	var status Status
	Eventually(c.t, func() error {
		if status = c.Status(); status.Leader == "" {
			return fmt.Errorf("there is no leader: %q", status.Warnings)
		}
		return nil
	})
	return c.Node(status.Leader)
}

// Followers waits until a jobtracker leads, and returns the others.
func (c *Cluster) Followers() []*Node {
	c.t.Helper()
	leader := c.Leader()
	return slices.DeleteFunc(slices.Clone(c.Jobtrackers), func(n *Node) bool { return n == leader })
}

// WaitHealthy waits until every voter is caught up, and so many trackers are active.
func (c *Cluster) WaitHealthy(trackers int) {
	c.t.Helper()
	// It gives up before we do, and says what the cluster lacks.
	c.Run("cluster", "wait", "--trackers", strconv.Itoa(trackers), "--timeout", (Patience * 9 / 10).String())
}

// Check waits for every voter, and requires the replicas to be sound and to agree.
func (c *Cluster) Check() {
	c.t.Helper()
	c.WaitHealthy(0)
	if check := c.Go("cluster", "check").Wait(); check.Code != 0 {
		c.t.Fatalf("%s\n%s", check, check.Stdout)
	}
}
