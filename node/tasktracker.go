package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cluster/transport"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/mapreduce/shuffle"
	"github.com/drover/drover/node/internal/route"
	"github.com/drover/drover/node/internal/tasktracker/copier"
	"github.com/drover/drover/node/internal/tasktracker/executor"
	"github.com/drover/drover/node/internal/tasktracker/health"
	"github.com/drover/drover/node/internal/tasktracker/journal"
	"github.com/drover/drover/node/internal/tasktracker/session"
	"github.com/drover/drover/node/lifecycle"
)

// DefaultStopTimeout is a StopTimeout that suits most.
const DefaultStopTimeout = 30 * time.Second

// The health script's defaults are Hadoop's.
const (
	DefaultHealthInterval = time.Minute
	DefaultHealthTimeout  = 10 * time.Minute
)

// DefaultMaxProcesses is a MaxProcesses that stops a fork bomb, and no ordinary task.
const DefaultMaxProcesses = 4096

// killTimeout is ample for a killed attempt's processes to go.
const killTimeout = 15 * time.Second

// TasktrackerConfig describes a tasktracker.
type TasktrackerConfig struct {
	Config
	// Host defaults to the host's name.
	Host string
	// Rack names a group of hosts that are near each other in the network.
	Rack string
	// Labels are KEY=VALUE pairs that jobs can require.
	Labels []string
	// Slots is how many tasks run at once. It defaults to the cores that this process may use.
	Slots int
	// Memory is how many bytes tasks may claim together. It defaults to the machine's, or
	// to the limit of this process's cgroup if that is lower.
	Memory uint64
	// GPUs are the ids that it hands to tasks in CUDA_VISIBLE_DEVICES.
	GPUs []string
	// Cgroup is the folder of a cgroup v2 that the tracker may manage. Tasks then run in it, and the
	// kernel holds them to their limits. If there is none, or it cannot be used, their memory is sampled.
	Cgroup string
	// MaxProcesses is how many processes and threads a task in a cgroup may have, for each of its slots.
	MaxProcesses int
	// HealthScript is a program that runs before the tracker takes any work, and again after
	// each HealthInterval. The tracker takes none while the last run printed a line that
	// begins with ERROR, took longer than HealthTimeout, or could not start.
	HealthScript                  string
	HealthInterval, HealthTimeout time.Duration
	// PassEnv names the variables that tasks get from this process.
	PassEnv []string
	// RunAs is the one account that all users' tasks share. Without it, a tracker that is root runs each
	// user's tasks as that user. Any other runs only the tasks of admins and of its own user.
	RunAs string
	// StopTimeout is how long attempts may go on once shutdown has begun.
	StopTimeout time.Duration
}

func (c *TasktrackerConfig) complete() (err error) {
	if c.Host == "" {
		if c.Host, err = os.Hostname(); err != nil {
			return fmt.Errorf("cannot tell this host's name: %w; give --host", err)
		}
	}
	if err := model.CheckName("--host", c.Host); err != nil {
		return err
	}
	if c.Cgroup != "" && !filepath.IsAbs(c.Cgroup) {
		return fmt.Errorf("--cgroup %q is not an absolute path; give a folder below /sys/fs/cgroup", c.Cgroup)
	}
	c.MaxProcesses = cmp.Or(c.MaxProcesses, DefaultMaxProcesses)
	if c.Memory == 0 {
		if c.Memory, err = detectMemory(c.Cgroup); err != nil {
			return fmt.Errorf("cannot tell how much memory this machine has: %w; give --memory", err)
		}
	}
	if c.HealthScript != "" {
		if c.HealthScript, err = filepath.Abs(c.HealthScript); err != nil {
			return err
		}
	}
	c.HealthInterval, c.HealthTimeout = cmp.Or(c.HealthInterval, DefaultHealthInterval), cmp.Or(c.HealthTimeout, DefaultHealthTimeout)
	switch c.Slots = cmp.Or(c.Slots, min(detectCores(c.Cgroup), model.MaxSlots)); {
	case c.Slots < 1 || c.Slots > model.MaxSlots:
		return fmt.Errorf("a tracker cannot have %d slots; give --slots 1 to %d", c.Slots, model.MaxSlots)
	case len(c.Join) == 0:
		return errors.New("a tracker needs jobtrackers; give --join their addresses, such as 10.0.0.1:7420,10.0.0.2:7420")
	case c.StopTimeout < 0:
		return fmt.Errorf("--stop-timeout %s is negative; give 0s or more", c.StopTimeout)
	case c.HealthInterval < 0 || c.HealthTimeout < 0:
		return errors.New("--health-interval or --health-timeout is negative; give a positive duration")
	}
	if err := c.Config.complete(identity.Tasktracker); err != nil {
		return err
	}
	return c.describe().Validate()
}

// describe returns what the tracker tells the cluster about itself, except for what
// is known only once it has started.
func (c *TasktrackerConfig) describe() *model.Tracker {
	return &model.Tracker{
		Name: c.Name, Host: c.Host, Rack: c.Rack, Labels: c.Labels, Slots: uint32(c.Slots), MemoryBytes: c.Memory, Gpus: c.GPUs,
		Version: c.Version, Format: model.Format, KeyExpiresMs: c.Key.Expires().UnixMilli(),
	}
}

type tracker struct {
	base
	self     *model.Tracker
	router   *route.Router
	journal  *journal.Journal // nil in a local cluster
	executor *executor.Executor
	copier   *copier.Copier
	health   *health.Monitor // nil without a script
	tracker  *session.Tracker

	started chan struct{} // closed when all services are
	done    chan struct{} // closed when the heartbeats have ended
	// tookOver is set once the heartbeats have begun. A process that fails before then leaves the work
	// of its predecessor to the next.
	tookOver bool
}

// StartTasktracker starts a tracker, and returns once it listens. Its hooks let its attempts finish,
// and say goodbye. If the process exits without running them, the attempts go on for a while, and the
// next tracker with the same name and data directory adopts them.
func StartTasktracker(ctx context.Context, config TasktrackerConfig, hooks *lifecycle.Hooks) (*Daemon, error) {
	t, err := startTracker(ctx, config, hooks, base{Daemon: newDaemon()}, false)
	if err != nil {
		return nil, err
	}
	return t.Daemon, nil
}

func startTracker(ctx context.Context, config TasktrackerConfig, hooks *lifecycle.Hooks, b base, inheritEnv bool) (*tracker, error) {
	if err := config.complete(); err != nil {
		return nil, refusedError{err}
	}
	router, err := route.New(config.Join, config.Key)
	if err != nil {
		return nil, err
	}
	b.config, b.incarnation = config.Config, newIncarnation()
	t := &tracker{base: b, self: config.describe(), router: router, started: make(chan struct{}), done: make(chan struct{})}
	t.self.Incarnation = b.incarnation

	services := lifecycle.NewComposite("tracker "+config.Name,
		t.dataService(0o711), // tasks' users must reach their scratch directories
		t.portService(),
		t.metricsService(t.ready),
		t.journalService(),
		t.executorService(config, inheritEnv),
		t.copierService(config),
		t.healthService(config),
		t.gossipService(func() []string { return config.Join }, router.Suggest),
		service("spool and shuffle", func() (func() error, error) { return t.serveHTTP(session.Handler(t.executor, t.copier), nil), nil }),
		t.heartbeatService(config),
	)
	drain := lifecycle.Hook{
		Name: "finish attempts", Priority: priorityDrainTracker, Timeout: config.StopTimeout + killTimeout + session.GoodbyeTimeout,
		Run: func(ctx context.Context) error { return t.drain(ctx, config.StopTimeout) },
	}
	if err := launch(ctx, hooks, services, drain, priorityTrackerServices); err != nil {
		return nil, err
	}
	close(t.started)
	return t, nil
}

func (t *tracker) journalService() *lifecycle.Service {
	if t.local {
		return lifecycle.NewService("journal", lifecycle.Steps{})
	}
	return service("journal", func() (stop func() error, err error) {
		if t.journal, err = journal.Open(filepath.Join(t.config.DataDir, "journal"), t.config.Name, t.incarnation, t.config.Log); err != nil {
			return nil, err
		}
		owner := t.journal.State().Owner
		t.self.Incarnation, t.self.Restarts = owner.Incarnation, owner.Restarts
		t.incarnation = t.self.Process()
		return func() error {
			if t.tookOver {
				return t.journal.Remove()
			}
			return t.journal.Close()
		}, nil
	})
}

func (t *tracker) executorService(c TasktrackerConfig, inheritEnv bool) *lifecycle.Service {
	return service("executor", func() (stop func() error, err error) {
		t.executor, err = executor.Open(executor.Config{
			Tracker: c.Name, Host: t.self.Host, Dir: filepath.Join(c.DataDir, "tasks"), PerUser: t.isolation(c) == model.Tracker_PER_USER, RunAs: c.RunAs, PassEnv: c.PassEnv, InheritEnv: inheritEnv,
			HasGPUs: len(c.GPUs) > 0, FetchChunk: session.ChunkFetcher(t.router), ListWinners: session.WinnerLister(t.router),
			ReportEviction: session.EvictionReporter(t.router, c.Name),
			Journal:        t.journal, Cgroup: c.Cgroup, ProcessesPerSlot: c.MaxProcesses, Trackers: shuffle.NewClient(c.Key), Log: c.Log,
		})
		return func() error {
			if t.tookOver || t.local {
				return t.executor.Close()
			}
			return t.executor.Detach()
		}, err
	})
}

func (t *tracker) copierService(c TasktrackerConfig) *lifecycle.Service {
	return service("copier", func() (func() error, error) {
		peers := transport.NewHTTPTransport(c.Key, identity.Tasktracker)
		// A link makes one large call at a time, which HTTP/2 would only slow down.
		peers.Protocols, peers.ForceAttemptHTTP2 = new(http.Protocols), false
		peers.Protocols.SetHTTP1(true)
		t.copier = copier.Start(c.Name, t.executor.Spool(), &http.Client{Transport: peers}, c.Log)
		return func() error { t.copier.Close(); return nil }, nil
	})
}

func (t *tracker) isolation(c TasktrackerConfig) model.Tracker_Isolation {
	switch {
	case t.local:
		return model.Tracker_NONE
	case c.RunAs != "":
		return model.Tracker_SHARED
	case os.Geteuid() == 0:
		return model.Tracker_PER_USER
	default:
		return model.Tracker_OWNER_ONLY
	}
}

func (t *tracker) healthService(c TasktrackerConfig) *lifecycle.Service {
	return service("health script", func() (func() error, error) {
		stop := func() {}
		if c.HealthScript != "" {
			t.health = health.New(health.Config{Script: c.HealthScript, Interval: c.HealthInterval, Timeout: c.HealthTimeout, Log: c.Log})
			stop = background(t.health.Run)
		}
		return func() error { stop(); return nil }, nil
	})
}

func (t *tracker) heartbeatService(c TasktrackerConfig) *lifecycle.Service {
	return service("heartbeats", func() (func() error, error) {
		c.Log.Info("tracker started", "name", c.Name, "address", t.addr, "data", c.DataDir, "version", c.Version)
		self := t.self
		self.Address, self.Isolation = t.addr, t.isolation(c)
		if why := t.executor.NoCgroups(); why == nil {
			self.Cgroups = true
		} else if self.NoCgroups = why.Error(); c.Cgroup != "" {
			c.Log.Warn("cannot use cgroups, so tasks' memory is only sampled", "error", why)
		}
		if shared := t.executor.SharedAccount(); shared != nil {
			self.Account, self.Uid = strings.ToValidUTF8(shared.Name, "?"), shared.UID()
		}
		t.tracker, t.tookOver = session.NewTracker(self, t.router, t.executor, t.copier, t.health, t.journal, c.Log), true
		stop := background(func(ctx context.Context) {
			defer close(t.done)
			if err := t.tracker.Run(ctx); err != nil {
				t.fail(err)
			}
		})
		return func() error {
			stop()
			t.router.Close()
			return nil
		}, nil
	})
}

func (t *tracker) drain(ctx context.Context, timeout time.Duration) error {
	t.tracker.Stop(timeout)
	select {
	case <-t.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *tracker) ready() error {
	select {
	case <-t.started:
		return t.tracker.Ready()
	default:
		return errors.New("starting")
	}
}
