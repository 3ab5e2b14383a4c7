package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node"
)

const environmentHelp = `

Every flag can come from the environment instead: DROVER_DATA for --data,
DROVER_LOG_LEVEL for --log-level, and so on.`

type jobtrackerCommand struct {
	daemonFlags
	expect        count
	raftTimeout   duration
	snapshotBytes size
}

func (c *jobtrackerCommand) define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "jobtracker --data DIR --key FILE [flags]",
		Short: "Run a jobtracker, which keeps the jobs and hands out their tasks",
		Long: `Run a jobtracker. A cluster forms when --expect of them have met, and works while a
majority is up. One that starts later joins, and votes once it has caught up.
SIGTERM hands leadership over before it stops.

Without --advertise, a daemon that listens on 0.0.0.0 gives others its address on the
route to --join.` + environmentHelp,
		Example: `  # On each of jt1, jt2 and jt3:
  drover jobtracker --data /var/lib/drover/jobtracker --key keys/jobtracker.key --join jt1:7420,jt2:7420,jt3:7420`,
	}
	c.bind(cmd, identity.Jobtracker, "0.0.0.0:7420")
	c.expect = count{least: 1, most: 99}
	c.raftTimeout, c.snapshotBytes = duration(node.DefaultRaftTimeout), size(node.DefaultSnapshotBytes)
	flags := cmd.Flags()
	flags.Var(&c.expect, "expect", "how many jobtrackers form the cluster (default 3 with --join, else 1)")
	flags.Var(&c.raftTimeout, "raft-timeout", "how long a silent leader is given before an election")
	flags.Var(&c.snapshotBytes, "snapshot-bytes", "how much log to apply between snapshots")
	return cmd
}

func (c *jobtrackerCommand) run(ctx context.Context, s *session, _ []string) error {
	config, err := c.config(s, identity.Jobtracker)
	if err != nil {
		return err
	}
	daemon, err := node.StartJobtracker(ctx, node.JobtrackerConfig{
		Config:        config,
		Expect:        c.expect.value,
		RaftTimeout:   time.Duration(c.raftTimeout),
		SnapshotBytes: int64(c.snapshotBytes),
	}, s.Hooks)
	if err != nil {
		return cannotStart(ctx, err)
	}
	return serve(ctx, daemon)
}

type tasktrackerCommand struct {
	daemonFlags
	host, runAs string
	slots       count
	passEnv     list
	stopTimeout duration
}

func (c *tasktrackerCommand) define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tasktracker --data DIR --key FILE --join HOST:PORT,... [flags]",
		Short: "Run a tracker, which runs tasks",
		Long: `Run a tracker. On SIGTERM it takes no more work, and gives its tasks --stop-timeout
to finish; the rest run elsewhere.` + environmentHelp,
		Example: "  drover tasktracker --data /var/lib/drover/tasktracker --key keys/tasktracker.key --join jt1:7420,jt2:7420,jt3:7420",
	}
	c.bind(cmd, identity.Tasktracker, "0.0.0.0:7421")
	bindSlots(cmd, &c.slots)
	c.stopTimeout = duration(node.DefaultStopTimeout)
	flags := cmd.Flags()
	flags.StringVar(&c.host, "host", "", "the `NAME` of the machine that it runs on (default: the host name)")
	flags.Var(&c.passEnv, "pass-env", "pass its own variable `KEY` on to tasks (repeatable)")
	flags.StringVar(&c.runAs, "run-as", "", "run tasks as `USER`; required when started as root")
	flags.Var(&c.stopTimeout, "stop-timeout", "how long tasks may go on after SIGTERM")
	return cmd
}

func (c *tasktrackerCommand) run(ctx context.Context, s *session, _ []string) error {
	if len(c.join) == 0 {
		return errors.New("--join is missing; give it, or DROVER_JOIN, the jobtrackers' addresses")
	}
	config, err := c.config(s, identity.Tasktracker)
	if err != nil {
		return err
	}
	daemon, err := node.StartTasktracker(ctx, node.TasktrackerConfig{
		Config:      config,
		Host:        c.host,
		Slots:       c.slots.value,
		PassEnv:     c.passEnv,
		RunAs:       c.runAs,
		StopTimeout: time.Duration(c.stopTimeout),
	}, s.Hooks)
	if err != nil {
		return cannotStart(ctx, err)
	}
	return serve(ctx, daemon)
}

func bindSlots(cmd *cobra.Command, slots *count) {
	*slots = count{least: 1, most: model.MaxSlots}
	cmd.Flags().Var(slots, "slots", "how many tasks to run at once (default: the cores)")
}

// daemonFlags are the flags that both daemons have.
type daemonFlags struct {
	name, data, keyFile        string
	listen, advertise, metrics string
	join                       list
	log                        logFlags
}

func (f *daemonFlags) bind(cmd *cobra.Command, role identity.Role, listen string) {
	cmd.PreRunE = fromEnvironment
	flags := cmd.Flags()
	flags.StringVar(&f.name, "name", "", "its `NAME` in the cluster (default: the host name)")
	flags.StringVar(&f.data, "data", "", "the `DIR` for its state, which is its alone")
	flags.StringVar(&f.keyFile, "key", "", "the "+role.File()+" `FILE` from drover init")
	flags.Var(&f.join, "join", "the jobtrackers, as `HOST:PORT,...`")
	flags.StringVar(&f.listen, "listen", listen, "the `HOST:PORT` to listen on, for TCP and UDP")
	flags.StringVar(&f.advertise, "advertise", "", "the `HOST[:PORT]` at which others reach it, if that is not --listen")
	flags.StringVar(&f.metrics, "metrics", "", "serve /metrics, /healthz and /readyz in plain HTTP at `HOST:PORT`")
	f.log.bind(cmd, hclog.Info)
}

func (f *daemonFlags) config(s *session, role identity.Role) (node.Config, error) {
	if f.data == "" {
		return node.Config{}, fmt.Errorf("--data is missing; give it, or DROVER_DATA, a folder for this %s's state", role)
	}
	if f.keyFile == "" {
		return node.Config{}, fmt.Errorf("--key is missing; give it, or DROVER_KEY, the %s that `drover init DIR` writes", role.File())
	}
	key, err := identity.Load(f.keyFile)
	if err != nil {
		return node.Config{}, err
	}
	return node.Config{
		Name: f.name, DataDir: f.data, Key: key, Join: f.join,
		Listen: f.listen, Advertise: f.advertise, Metrics: f.metrics,
		Version: s.Version, Log: f.log.open(s, s.Stderr),
	}, nil
}

// cannotStart returns err, unless it only means that we were told to stop.
func cannotStart(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return nil
	}
	return exitWith(exitRefused, "%v", err)
}

// serve waits for a signal or a fatal error. The hooks then stop the daemon.
func serve(ctx context.Context, daemon *node.Daemon) error {
	select {
	case <-ctx.Done():
		return nil
	case err := <-daemon.Failed():
		if errors.Is(err, node.ErrRefused) {
			return exitWith(exitRefused, "%v", err)
		}
		return exitWith(exitFailed, "%v", err)
	}
}

type logFlags struct {
	level logLevel
	json  bool
}

func (f *logFlags) bind(cmd *cobra.Command, level hclog.Level) {
	f.level = logLevel(level)
	cmd.Flags().Var(&f.level, "log-level", "trace, debug, info, warn, error or off")
	cmd.Flags().BoolVar(&f.json, "log-json", false, "log in JSON")
}

// open returns the log, and sends that of the shutdown hooks the same way.
func (f logFlags) open(s *session, to io.Writer) hclog.Logger {
	options := &hclog.LoggerOptions{Output: to, Level: hclog.Level(f.level), JSONFormat: f.json}
	s.Log.RegisterSink(hclog.NewSinkAdapter(options))
	return hclog.New(options)
}

type logLevel hclog.Level

func (l *logLevel) Set(text string) error {
	level := hclog.LevelFromString(text)
	if level == hclog.NoLevel {
		return errors.New("give trace, debug, info, warn, error or off")
	}
	*l = logLevel(level)
	return nil
}

func (l *logLevel) String() string { return hclog.Level(*l).String() }
func (*logLevel) Type() string     { return "LEVEL" }
