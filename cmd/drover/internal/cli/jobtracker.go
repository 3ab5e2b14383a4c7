package cli

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/node"
)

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
		return cannotStart(ctx, daemonExit(err))
	}
	return serve(ctx, daemon)
}
