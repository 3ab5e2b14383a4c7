package daemoncmd

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/node"
)

// Jobtracker is `drover jobtracker`.
type Jobtracker struct {
	daemonFlags
	expect        flagvalue.Count
	raftTimeout   flagvalue.Duration
	snapshotBytes flagvalue.Size
}

// Define implements [base.Command].
func (c *Jobtracker) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "jobtracker --data DIR --key FILE [flags]",
		Short: "Run a jobtracker, which keeps the jobs and hands out their tasks",
		Long: `Run a jobtracker. A cluster forms when --expect of them have met, and works while a
majority is up. One that starts later joins, and votes once it has caught up.
SIGTERM hands leadership over before it stops.

A daemon that listens on 0.0.0.0 must tell the others one address at which to reach it.
Without --advertise, it picks the local address from which it would connect to --join.` + environmentHelp,
		Example: `  # On each of jt1, jt2 and jt3:
  drover jobtracker --data /var/lib/drover/jobtracker --key keys/jobtracker.key --join jt1:7420,jt2:7420,jt3:7420`,
	}
	c.bind(cmd, identity.Jobtracker, "0.0.0.0:7420")
	c.expect = flagvalue.Count{Min: 1, Max: 99}
	c.raftTimeout, c.snapshotBytes = flagvalue.Duration(node.DefaultRaftTimeout), flagvalue.Size(node.DefaultSnapshotBytes)
	flags := cmd.Flags()
	flags.Var(&c.expect, "expect", "how many jobtrackers form the cluster (default 3 with --join, else 1)")
	flags.Var(&c.raftTimeout, "raft-timeout", "the longest pause between the leader's heartbeats; a leader that is silent for twice this is replaced")
	flags.Var(&c.snapshotBytes, "snapshot-bytes", "how much log to apply between snapshots")
	return cmd
}

// Run implements [base.Command].
func (c *Jobtracker) Run(ctx context.Context, s *base.Session, _ []string) error {
	config, err := c.config(s, identity.Jobtracker)
	if err != nil {
		return err
	}
	daemon, err := node.StartJobtracker(ctx, node.JobtrackerConfig{
		Config:        config,
		Expect:        c.expect.Value,
		RaftTimeout:   time.Duration(c.raftTimeout),
		SnapshotBytes: int64(c.snapshotBytes),
	}, s.Hooks)
	if err != nil {
		return cannotStart(ctx, daemonExit(err))
	}
	return serve(ctx, daemon)
}
