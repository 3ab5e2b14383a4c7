package daemoncmd

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node"
)

// Tasktracker is `drover tasktracker`.
type Tasktracker struct {
	daemonFlags
	host, rack, runAs, cgroup string
	labels                    trackerLabels
	slots, maxProcesses       flagvalue.Count
	memory                    flagvalue.Size
	gpus, passEnv             flagvalue.List
	stopTimeout               flagvalue.Duration

	healthScript                  flagvalue.NonEmpty
	healthInterval, healthTimeout flagvalue.Duration
}

// Define implements [base.Command].
func (c *Tasktracker) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "tasktracker --data DIR --key FILE --join HOST:PORT,... [flags]",
		Short: "Run a tracker, which runs tasks",
		Long: `Run a tracker. On SIGTERM it takes no more work, and gives its tasks --stop-timeout
to finish; the rest run elsewhere.

On SIGUSR2 it exits at once, and its tasks run on. A tracker that is then started with
the same --name and --data adopts them, as it does after a crash. If none starts in time,
the tasks are killed and run elsewhere. That time is 5s by default, and more for tasks
that have run for long: see the setting tracker.patience.

Its tasks never claim more than its --slots, --memory and --gpus together, and no two
share a GPU. It takes no new tasks while its --health-script prints a line that begins
with ERROR, times out or cannot start. The script's exit status means nothing.` + environmentHelp,
		Example: "  drover tasktracker --data /var/lib/drover/tasktracker --key keys/tasktracker.key --join jt1:7420,jt2:7420,jt3:7420",
	}
	c.bind(cmd, identity.Tasktracker, "0.0.0.0:7421")
	bindSlots(cmd, &c.slots)
	c.stopTimeout = flagvalue.Duration(node.DefaultStopTimeout)
	c.healthInterval, c.healthTimeout = flagvalue.Duration(node.DefaultHealthInterval), flagvalue.Duration(node.DefaultHealthTimeout)
	flags := cmd.Flags()
	flags.StringVar(&c.host, "host", "", "the `NAME` of the machine that it runs on (default: the host name)")
	flags.StringVar(&c.rack, "rack", "", "the `NAME` of that machine's rack")
	flags.Var(&c.labels, "label", "a `KEY=VALUE` that jobs can --require (repeatable, or with commas)")
	flags.Var(&c.memory, "memory", "how much memory tasks may claim (default: the machine's, or its cgroup's limit)")
	flags.Var(&c.gpus, "gpus", "the `IDS` of the GPUs to hand to tasks, such as 0,1")
	flags.StringVar(&c.cgroup, "cgroup", "", "the `DIR` of a delegated cgroup v2, in which the kernel holds tasks to their limits")
	c.maxProcesses = flagvalue.Count{Min: 1, Max: 1 << 22, Value: node.DefaultMaxProcesses}
	flags.Var(&c.maxProcesses, "max-processes", "with --cgroup, how many processes and threads a task may have for each of its slots")
	flags.Var(&c.healthScript, "health-script", "a `PROGRAM` that checks this machine")
	flags.Var(&c.healthInterval, "health-interval", "the pause between runs of the health script")
	flags.Var(&c.healthTimeout, "health-timeout", "how long the health script may take")
	flags.Var(&c.passEnv, "pass-env", "pass the tracker's environment variable `KEY` on to tasks (repeatable)")
	flags.StringVar(&c.runAs, "run-as", "", "run all users' tasks as the one account `USER` (default: as root, each user's as that user)")
	flags.Var(&c.stopTimeout, "stop-timeout", "how long tasks may go on after SIGTERM")
	return cmd
}

// Run implements [base.Command].
func (c *Tasktracker) Run(ctx context.Context, s *base.Session, _ []string) error {
	if len(c.join) == 0 {
		return errors.New("--join is missing; give it, or DROVER_JOIN, the jobtrackers' addresses")
	}
	config, err := c.config(s, identity.Tasktracker)
	if err != nil {
		return err
	}
	syscall.Umask(model.DefaultUmask) // tasks' users must be able to pass through the folders that lead to --data
	restart := make(chan os.Signal, 1)
	signal.Notify(restart, syscall.SIGUSR2)
	defer signal.Stop(restart)
	daemon, err := node.StartTasktracker(ctx, node.TasktrackerConfig{
		Config:         config,
		Host:           c.host,
		Rack:           c.rack,
		Labels:         c.labels.LabelList,
		Slots:          c.slots.Value,
		Memory:         uint64(c.memory),
		GPUs:           c.gpus,
		Cgroup:         c.cgroup,
		MaxProcesses:   c.maxProcesses.Value,
		HealthScript:   string(c.healthScript),
		HealthInterval: time.Duration(c.healthInterval),
		HealthTimeout:  time.Duration(c.healthTimeout),
		PassEnv:        c.passEnv,
		RunAs:          c.runAs,
		StopTimeout:    time.Duration(c.stopTimeout),
	}, s.Hooks)
	if err != nil {
		return cannotStart(ctx, daemonExit(err))
	}
	select {
	case <-restart:
		config.Log.Info("exiting for a restart; tasks go on")
		s.Hooks.Skip()
		return nil
	case <-ctx.Done():
		return nil
	case err := <-daemon.Failed():
		return daemonExit(err)
	}
}

func bindSlots(cmd *cobra.Command, slots *flagvalue.Count) {
	*slots = flagvalue.Count{Min: 1, Max: model.MaxSlots}
	cmd.Flags().Var(slots, "slots", "how many tasks to run at once (default: the cores)")
}

// trackerLabels is a flag of KEY=VALUE pairs. DROVER_LABEL must be able to hold several, so a
// comma ends a value if another KEY= follows it.
type trackerLabels struct{ flagvalue.LabelList }

func (l *trackerLabels) Set(text string) error {
	cut := regexp.MustCompile(`,\s*([\w./-]+=)`).ReplaceAllString(text, "\x00$1")
	for label := range strings.SplitSeq(cut, "\x00") {
		if err := l.LabelList.Set(label); err != nil {
			return err
		}
	}
	return nil
}
