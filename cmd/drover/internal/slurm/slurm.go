// Package slurm is the Slurm front: it imitates sbatch, srun, squeue, sacct, sinfo, scancel and scontrol, for the
// scripts and workflow tools that were written against those. It keeps no state of its own.
//
// Clients take a missing row for a job that has ended, and some parse stderr. So a command prints a table only once
// it has all of it, and writes to stderr only if it fails or that is a terminal.
//
// The front does not know how to find a cluster. The caller supplies that in a Front.
package slurm

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/cmd/drover/internal/slurm/batch"
	"github.com/drover/drover/cmd/drover/internal/slurm/queue"
	"github.com/drover/drover/cmd/drover/internal/slurm/syntax"
	"github.com/drover/drover/node/client"
)

const (
	// slurmVersion is the version that is imitated. Clients choose their arguments by it.
	slurmVersion = "22.05.8"
	// defaultTimeout is within the 10 s that Parsl gives a command, and far longer than a failover.
	defaultTimeout  = 7 * time.Second
	timeoutVariable = "DROVER_SLURM_TIMEOUT"
	// minJobAge is how long squeue and scontrol list a job that has ended.
	minJobAge = 5 * time.Minute
)

// A Front is Slurm's programs.
type Front struct {
	Stdin, Stdout, Stderr *os.File
	// Version is Drover's own.
	Version string
	Umask   uint32
	// Connect finds the cluster. It returns a client whose calls give up after timeout, and the name in its key. addrs
	// and keyFile may be empty, and serve only where the caller's DROVER_ADDR and DROVER_KEY are unset.
	Connect func(ctx context.Context, addrs, keyFile string, timeout time.Duration) (*client.Client, string, error)
}

// A command is one of Slurm's programs.
type command struct {
	usage   string
	options func() []syntax.Option
	// takesProgram is set if all that follows its first operand belongs to that.
	takesProgram bool
	run          func(*invocation, context.Context, syntax.Settings, []string) error
}

func declare(options string) func() []syntax.Option {
	return func() []syntax.Option { return syntax.Options(options) }
}

var commands = map[string]command{
	"sbatch":   {"[OPTION...] [SCRIPT [ARG...]]", batch.SbatchOptions, true, (*invocation).sbatch},
	"srun":     {"[OPTION...] COMMAND [ARG...]", batch.SrunOptions, true, (*invocation).srun},
	"squeue":   {"[OPTION...]", declare(squeueOptions), false, (*invocation).squeue},
	"sacct":    {"[OPTION...]", declare(sacctOptions), false, (*invocation).sacct},
	"sinfo":    {"[OPTION...]", declare(sinfoOptions), false, (*invocation).sinfo},
	"scancel":  {"[OPTION...] [JOB[_INDEX]...]", declare(scancelOptions), false, (*invocation).scancel},
	"scontrol": {"[OPTION...] " + scontrolCommands, declare(scontrolOptions), false, (*invocation).scontrol},
}

// IsCommand reports whether the front has a program of this name.
func IsCommand(name string) bool { return slices.Contains(batch.Commands, name) }

// An invocation is one run of a command.
type invocation struct {
	*Front
	name string
	out  *bufio.Writer
}

// An exitCode ends a command without a message.
type exitCode int

func (e exitCode) Error() string { return fmt.Sprint("exit code ", int(e)) }

// Run runs the program of a name for which IsCommand holds, and returns its exit code.
func (f *Front) Run(ctx context.Context, name string, args []string) int {
	in := &invocation{Front: f, name: name, out: bufio.NewWriterSize(f.Stdout, 64<<10)}
	err := in.run(ctx, commands[name], args)
	if flushErr := in.out.Flush(); err == nil {
		err = flushErr
	}
	if code, ok := errors.AsType[exitCode](err); ok {
		return int(code)
	} else if err == nil || errors.Is(err, syscall.EPIPE) {
		return 0
	} else if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return 130
	}
	fmt.Fprintf(f.Stderr, "%s: error: %s\n", name, screen.EscapeLines(err.Error()))
	if _, isUsage := errors.AsType[syntax.UsageError](err); isUsage {
		if fmt.Fprintf(f.Stderr, "`%s --help` lists the options\n", name); commands[name].takesProgram {
			return 255
		}
	}
	return 1
}

func (in *invocation) run(ctx context.Context, c command, args []string) error {
	parse, options := syntax.Parse, append(c.options(), syntax.Options("h/help usage V/version")...)
	if c.takesProgram {
		parse = syntax.ParseLeading
	}
	settings, operands, err := parse(options, args)
	switch {
	case err != nil:
		return err
	case settings.Has("help") || settings.Has("usage"):
		in.help(c)
		return nil
	case settings.Has("version"):
		in.printf("slurm %s\n", slurmVersion)
		in.remark("this is Drover %s, which imitates that", in.Version)
		return nil
	}
	if !c.takesProgram {
		if err := checkClusters(settings); err != nil {
			return err
		}
	}
	return c.run(in, ctx, settings, operands)
}

func checkClusters(s syntax.Settings) error {
	if names := s.List("clusters"); len(names) > 0 && !slices.Contains(names, "all") && !slices.Contains(names, syntax.Cluster) {
		return fmt.Errorf("--clusters=%.60s is not supported: there is one cluster, named %s", s.Get("clusters"), syntax.Cluster)
	}
	return nil
}

func (in *invocation) help(c command) {
	in.printf("Usage: %s %s\n\nThis is Drover's %[1]s. The options mean what they do in Slurm; docs/slurm.md has the differences.\n\n", in.name, c.usage)
	for _, o := range c.options() {
		letter, value := "   ", [...]string{syntax.NoValue: "", syntax.NeedsValue: "=VALUE", syntax.MayHaveValue: "[=VALUE]"}[o.Arity]
		if o.Letter != 0 {
			letter = fmt.Sprintf("-%c,", o.Letter)
		}
		if note, refused := batch.Support(o); !c.takesProgram {
			in.printf("  %s --%s%s\n", letter, o.Name, value)
		} else if !refused {
			in.printf("  %s --%s%s%s\n", letter, o.Name, value, note)
		}
	}
}

func (in *invocation) printf(format string, args ...any) { fmt.Fprintf(in.out, format, args...) } // Flush returns the error

// remark writes to stderr, if that is a terminal.
func (in *invocation) remark(format string, args ...any) {
	if screen.IsTerminal(in.Stderr) {
		fmt.Fprintf(in.Stderr, "%s: %s\n", in.name, screen.Escape(fmt.Sprintf(format, args...)))
	}
}

// connect returns a client of the cluster. Its connections end with the process.
func (in *invocation) connect(ctx context.Context) (queue.Cluster, error) {
	timeout := defaultTimeout
	if text := os.Getenv(timeoutVariable); text != "" {
		var err error
		if timeout, err = time.ParseDuration(text); err != nil || timeout <= 0 {
			return queue.Cluster{}, fmt.Errorf("invalid value %.40q in %s: give a time such as 30s", text, timeoutVariable)
		}
	}
	c, caller, err := in.Connect(ctx, os.Getenv(batch.AddrVariable), os.Getenv(batch.KeyVariable), timeout)
	return queue.Cluster{Client: c, Caller: caller}, err
}

func noOperands(operands []string) error {
	if len(operands) > 0 {
		return syntax.UsageError(fmt.Sprintf("unexpected argument %.60q", operands[0]))
	}
	return nil
}

// orNull is how Slurm shows text that is unset.
func orNull(text string) string {
	if text == "" {
		return "(null)"
	}
	return text
}

func constant[Row any](text string) func(Row) string { return func(Row) string { return text } }
