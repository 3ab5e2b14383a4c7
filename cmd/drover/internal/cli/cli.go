// Package cli is Drover's command line. It assembles the tree of commands, and holds the
// few that need that tree or belong to no group: help, completion, hadoop, slurm and version. The
// others are in a package for each group:
//
//	runcmd      run, submit, streaming and job retry, which create jobs
//	jobcmd      the other job commands
//	schedulecmd schedule ...
//	usagecmd    usage
//	trackercmd  tracker ...
//	clustercmd  cluster ..., and init
//	usercmd     user ..., login and logout
//	daemoncmd   jobtracker, tasktracker, dev and ui, which serve until they are stopped
//
// To add a command, write a [base.Command] or a [base.RemoteCommand] in its group's
// package, and list it in that package's New. A top-level command is listed in commandTree
// instead. The groups share the packages base, flagvalue and follow.
//
// Results go to stdout and all else to stderr. The caller handles signals, and passes them
// on by cancelling the context. After Run returns, it runs the shutdown hooks and exits
// with Run's code.
package cli

import (
	"context"
	"fmt"
	"os"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/clustercmd"
	"github.com/drover/drover/cmd/drover/internal/cli/daemoncmd"
	"github.com/drover/drover/cmd/drover/internal/cli/jobcmd"
	"github.com/drover/drover/cmd/drover/internal/cli/runcmd"
	"github.com/drover/drover/cmd/drover/internal/cli/schedulecmd"
	"github.com/drover/drover/cmd/drover/internal/cli/trackercmd"
	"github.com/drover/drover/cmd/drover/internal/cli/usagecmd"
	"github.com/drover/drover/cmd/drover/internal/cli/usercmd"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/cmd/drover/internal/slurm"
	"github.com/drover/drover/fsm/model"
)

// Run runs the command that p.Args names, and returns its exit code.
func Run(ctx context.Context, p base.Process) int {
	s := &base.Session{Process: p, Screen: screen.New(p.Stdout, p.Stderr, os.Getenv("TERM"))}
	if len(p.Args) > 1 && p.Args[0] == "slurm" && slurm.IsCommand(p.Args[1]) {
		return runSlurm(ctx, s, p.Args[1], p.Args[2:]) // workflow tools call these often, so the tree is not built
	}
	return execute(ctx, s, append([]string{}, p.Args...)) // to cobra, nil means os.Args
}

func execute(ctx context.Context, s *base.Session, args []string) int {
	root := commandTree(s)
	if len(args) > 0 && args[0] == "--version" {
		args[0] = "version"
	}
	root.SetArgs(base.ProtectOperand(root, args))
	code, message := base.ExitCodeAndMessage(root.ExecuteContext(ctx))
	s.Screen.EndProgress()
	if message != "" {
		s.Screen.Say("%s", message)
	}
	return code
}

func commandTree(s *base.Session) *cobra.Command {
	root := base.Group(&cobra.Command{
		Use:   "drover",
		Short: "Drover runs commands on many machines, and keeps going if any one of them fails",
		Example: `  # Try it, with no set-up.
  drover run --local --array 1-5 -- echo "task {}"

  # Keep a cluster on this machine, and use it from another terminal.
  drover dev
  drover submit --each-line urls.txt -- curl -fsS {}`,
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	})
	root.SetOut(s.Stdout)
	root.SetErr(s.Stderr)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error { return base.UsageError(cmd, "%v", err) })
	root.SetHelpCommand(helpCommand())

	section(root, "Run jobs:",
		s.Leaf(new(runcmd.Run)),
		s.Leaf(new(runcmd.Submit)),
		s.Leaf(new(runcmd.Streaming)),
		s.Leaf(new(hadoopCommand)),
		slurmGroup(s),
		jobcmd.New(s),
		schedulecmd.New(s),
		usagecmd.New(s),
		s.Leaf(new(daemoncmd.UI)),
	)
	section(root, "Run a cluster:",
		s.Leaf(new(daemoncmd.Dev)),
		s.Leaf(new(clustercmd.Init)),
		s.Leaf(new(daemoncmd.Jobtracker)),
		s.Leaf(new(daemoncmd.Tasktracker)),
		clustercmd.New(s),
		trackercmd.New(s),
		usercmd.New(s),
	)
	section(root, "Set yourself up:", s.Leaf(new(usercmd.Login)), s.Leaf(usercmd.Logout{}), s.Leaf(new(completionCommand)))
	root.AddCommand(s.Leaf(new(versionCommand)))
	eachCommand(root, addCompletions)
	return root
}

func eachCommand(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, member := range cmd.Commands() {
		eachCommand(member, visit)
	}
}

func section(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, cmd := range commands {
		cmd.GroupID = title
	}
	root.AddCommand(commands...)
}

func helpCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "help [COMMAND]",
		Short:             "Explain a command",
		Example:           "  drover help job logs",
		ValidArgsFunction: completeTopics,
		RunE: func(cmd *cobra.Command, args []string) error {
			topic, rest, err := cmd.Root().Find(args)
			if err != nil {
				return err
			}
			if len(rest) > 0 {
				return base.UnknownCommand(topic, rest[0])
			}
			topic.InitDefaultHelpFlag()
			return topic.Help()
		},
	}
}

type versionCommand struct{ base.JSONFlag }

func (v *versionCommand) Define() *cobra.Command {
	return v.WithJSON(&cobra.Command{Use: "version", Short: "Print Drover's version", Example: "  drover version"})
}

func (v *versionCommand) Run(_ context.Context, s *base.Session, _ []string) error {
	version := versionJSON{s.Version, model.Format, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
	if v.JSON {
		return screen.JSON(s.Screen.Stdout(), version)
	}
	_, err := fmt.Fprintf(s.Screen.Stdout(), "drover %s (%s, %s)\n", version.Version, version.Go, version.Platform)
	return err
}

type versionJSON struct {
	Version  string `json:"version"`
	Format   int    `json:"format"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}
