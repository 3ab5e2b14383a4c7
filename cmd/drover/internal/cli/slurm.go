package cli

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/slurm"
	"github.com/drover/drover/node/client"
)

// ArgsOf returns the arguments for Run. Through a link that is named after a front's command, they begin with that.
func ArgsOf(argv []string) []string {
	switch name := filepath.Base(argv[0]); {
	case name == "hadoop", name == "hdfs", name == "mapred":
		return append([]string{"hadoop"}, argv[1:]...)
	case slurm.IsCommand(name):
		return append([]string{"slurm", name}, argv[1:]...)
	default:
		return argv[1:]
	}
}

func slurmGroup(s *base.Session) *cobra.Command {
	return base.Group(&cobra.Command{
		Use:   "slurm",
		Short: "Run Slurm's commands on Drover",
		Long: `Run Slurm's commands, with Slurm's options, output and exit codes, for jobs of one node.
Called through a link that has a command's name, the program does the same. The commands
find the cluster by DROVER_ADDR and DROVER_KEY, your login, or a running drover dev.`,
		Example: "  drover slurm sbatch job.sbatch\n  drover slurm squeue --me",
	},
		s.Leaf(slurmInstall{}),
		s.Leaf(slurmCommand{"sbatch", "Submit a batch script", "--array 1-10 --time 30 job.sbatch"}),
		s.Leaf(slurmCommand{"srun", "Run a step inside a job, or else a job of one command", "--cpus-per-task 2 hostname"}),
		s.Leaf(slurmCommand{"squeue", "List the jobs that wait or run", "--me"}),
		s.Leaf(slurmCommand{"sacct", "List jobs, those in the history too", "-X --starttime now-2days"}),
		s.Leaf(slurmCommand{"sinfo", "List partitions and nodes", "--Node --long"}),
		s.Leaf(slurmCommand{"scancel", "Cancel or signal jobs", "7 8_3"}),
		s.Leaf(slurmCommand{"scontrol", "Show, hold, release, requeue or update jobs", "show job 7"}),
	)
}

type slurmCommand struct{ name, short, example string }

func (c slurmCommand) Define() *cobra.Command {
	return &cobra.Command{
		Use:                   c.name + " [ARG...]",
		Short:                 c.short,
		Long:                  c.short + ". Its --help lists its options.",
		Example:               "  drover slurm " + c.name + " " + c.example,
		Args:                  cobra.ArbitraryArgs,
		DisableFlagParsing:    true,
		DisableFlagsInUseLine: true,
	}
}

func (c slurmCommand) Run(ctx context.Context, s *base.Session, args []string) error {
	return &base.ExitError{Code: runSlurm(ctx, s, c.name, args)}
}

func runSlurm(ctx context.Context, s *base.Session, name string, args []string) int {
	front := slurm.Front{
		Stdin: s.Stdin, Stdout: s.Stdout, Stderr: s.Stderr, Version: s.Version, Umask: base.CallersUmask,
		Connect: func(ctx context.Context, addrs, keyFile string, timeout time.Duration) (*client.Client, string, error) {
			cluster := base.ConnectFlags{Timeout: flagvalue.Duration(timeout)}
			if os.Getenv("DROVER_KEY") == "" {
				cluster.KeyFile = flagvalue.NonEmpty(keyFile)
			}
			if os.Getenv("DROVER_ADDR") == "" && addrs != "" {
				if err := cluster.Addrs.Set(addrs); err != nil {
					return nil, "", err
				}
			}
			conn, err := cluster.Connect(ctx, s)
			if err != nil {
				return nil, "", err
			}
			return conn.Client, conn.Caller.Name, nil
		},
	}
	return front.Run(ctx, name, args)
}

type slurmInstall struct{}

func (slurmInstall) Define() *cobra.Command {
	return &cobra.Command{
		Use:   "install DIR",
		Short: "Make links named sbatch, squeue and so on",
		Long: `Make a link to this program in DIR for each of Slurm's commands that Drover has. Give
them a folder of their own: on your PATH they hide a real Slurm, and workflow tools take
the machine for part of a Slurm cluster.`,
		Example: "  drover slurm install ~/drover-slurm\n  export PATH=~/drover-slurm:$PATH",
	}
}

func (slurmInstall) Run(_ context.Context, s *base.Session, args []string) error {
	dir, err := filepath.Abs(args[0])
	if err != nil {
		return err
	}
	program, err := ownPath()
	if err != nil {
		return fmt.Errorf("cannot tell where this program is: %w; make the links with ln -s", err)
	}
	if err := slurm.Install(dir, program); err != nil {
		return err
	}
	s.Screen.Say("the links are in %s; to use them:\n  export PATH=%s:\"$PATH\"", dir, present.ShellWord(dir))
	return nil
}

// ownPath prefers the path by which the program was called, since that may be a link that an upgrade moves.
func ownPath() (string, error) {
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	called, _ := exec.LookPath(os.Args[0]) // "" is no file
	own, _ := os.Stat(self)
	if info, err := os.Stat(called); err == nil && os.SameFile(info, own) {
		return filepath.Abs(called)
	}
	return self, nil
}
