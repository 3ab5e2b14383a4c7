// Package base holds what every command needs: the session that it runs in, the connection
// to a cluster, the check of its operands, its exit code, and ways to print tables and
// JSON.
//
// A command is a value. Its Define method binds its fields to flags, and its Run method
// acts on them. Its usage line is the only list of its operands: they are checked and
// completed from that.
package base

import (
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/node/lifecycle"
)

// A Process is what a command may use of the process that runs it.
type Process struct {
	Args                  []string
	Stdin, Stdout, Stderr *os.File
	Version               string
	Hooks                 *lifecycle.Hooks
	// Log is the log of Hooks. A command that adds hooks gives it a sink.
	Log hclog.InterceptLogger
}

// A Session is one run of one command.
type Session struct {
	Process
	Screen *screen.Screen
}

// A Command is one command of the command line.
type Command interface {
	// Define returns the command's help and flags.
	Define() *cobra.Command
	Run(ctx context.Context, s *Session, args []string) error
}

// Leaf turns a Command into a leaf of cobra's tree.
func (s *Session) Leaf(c Command) *cobra.Command {
	cmd := c.Define()
	cmd.Flags().SortFlags = false
	if cmd.Args == nil {
		cmd.Args = CheckOperands
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return c.Run(cmd.Context(), s, args) }
	return cmd
}

// Group makes cmd the parent of other commands. It reports an unknown subcommand as an error,
// where cobra by itself would print the help and exit with 0.
func Group(cmd *cobra.Command, members ...*cobra.Command) *cobra.Command {
	cmd.AddCommand(members...)
	cmd.Args = cobra.ArbitraryArgs
	cmd.DisableFlagParsing = true
	cmd.SuggestionsMinimumDistance = 2
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) == 0:
			cmd.SetOut(cmd.ErrOrStderr())
			_ = cmd.Help() // it reports its own failure
			return &ExitError{Code: ExitRefused}
		case args[0] == "-h" || args[0] == "--help":
			return cmd.Help()
		default:
			return UnknownCommand(cmd, args[0])
		}
	}
	return cmd
}

// UnknownCommand returns the error for a name that parent has no command of, with a suggestion
// if one is similar.
func UnknownCommand(parent *cobra.Command, name string) error {
	if similar := parent.SuggestionsFor(name); len(similar) > 0 && name != "" {
		return fmt.Errorf("unknown command %q; did you mean `%s %s`?", name, parent.CommandPath(), slices.Min(similar))
	}
	return UsageError(parent, "unknown command %q", name)
}

// A RemoteCommand is a command that only makes calls to a cluster. It is handed an open
// connection, and after Ctrl-C it may be abandoned at any point. A command that must clean up
// after itself is a Command with ConnectFlags of its own.
type RemoteCommand interface {
	Define() *cobra.Command
	Run(ctx context.Context, c *Connection, args []string) error
}

// Remote turns a RemoteCommand into a leaf of cobra's tree, and gives it the connection flags.
func (s *Session) Remote(c RemoteCommand) *cobra.Command { return s.Leaf(&connected{command: c}) }

// connected adapts a RemoteCommand to the Command interface.
type connected struct {
	ConnectFlags
	command RemoteCommand
}

func (r *connected) Define() *cobra.Command {
	cmd := r.command.Define()
	r.Bind(cmd)
	return cmd
}

func (r *connected) Run(ctx context.Context, s *Session, args []string) error {
	return r.Use(ctx, s, func(c *Connection) error { return r.command.Run(ctx, c, args) })
}

// abandonAfter is how long an interrupted command gets to return by itself.
const abandonAfter = 250 * time.Millisecond

// Interruptibly runs work, and flushes its results. Reads of stdin and writes to stdout cannot
// be cancelled, so if ctx ends and work does not return soon, Interruptibly returns without
// waiting for it. The caller must then write no more results.
func (s *Session) Interruptibly(ctx context.Context, work func() error) error {
	done := make(chan error, 1)
	go func() {
		err := work()
		if flushErr := s.Screen.Flush(); err == nil {
			err = flushErr
		}
		done <- err
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-done:
		return err
	case <-time.After(abandonAfter):
		return ctx.Err()
	}
}
