package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/hadoop"
	"github.com/drover/drover/node/client"
)

type hadoopCommand struct{ cmd *cobra.Command }

func (h *hadoopCommand) Define() *cobra.Command {
	h.cmd = &cobra.Command{
		Use:   "hadoop jar|streaming|job|mradmin|fs|version [ARG...]",
		Short: "Run Hadoop's commands on Drover",
		Long: `Run Hadoop's commands, with Hadoop's log lines and exit codes. Called through
a link named hadoop, hdfs or mapred, the program does the same. All but fs find
the cluster as other commands do, and take --addr, --key and --timeout.

` + hadoop.Usage,
		Example: `  drover hadoop job -list

  # For scripts, and for mrjob's -r hadoop.
  ln -s "$(command -v drover)" ~/bin/hadoop`,
		Args:                  cobra.ArbitraryArgs,
		DisableFlagParsing:    true,
		DisableFlagsInUseLine: true,
	}
	return h.cmd
}

func (h *hadoopCommand) Run(ctx context.Context, s *base.Session, args []string) error {
	if len(args) == 1 && (args[0] == "--help" || args[0] == "-h") {
		return h.cmd.Help()
	}
	front := hadoop.Front{
		Stdin: s.Stdin, Screen: s.Screen, Version: s.Version,
		Connect: func(args []string) ([]string, func(context.Context) (*client.Client, error), error) {
			var cluster base.ConnectFlags
			holder := new(cobra.Command)
			cluster.Bind(holder)
			rest, err := base.TakeFlags(holder.Flags(), args)
			return rest, func(ctx context.Context) (*client.Client, error) {
				conn, err := cluster.Connect(ctx, s)
				if err != nil {
					return nil, err
				}
				return conn.Client, nil
			}, err
		},
		Streaming: func(ctx context.Context, args []string) int {
			return execute(ctx, s, append([]string{"streaming"}, args...))
		},
	}
	return &base.ExitError{Code: front.Run(ctx, args)}
}
