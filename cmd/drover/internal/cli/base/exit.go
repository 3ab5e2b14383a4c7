package base

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/node/client"
)

// The exit codes, on which scripts depend.
const (
	ExitDone        = 0
	ExitFailed      = 1 // a job or a check failed, or a daemon did and is worth restarting
	ExitRefused     = 2 // also bad usage, and not found
	ExitKilled      = 3
	ExitNoAnswer    = 4
	ExitInterrupted = 130
)

// An ExitError ends a command with a particular exit code. If it has no message, nothing is
// printed.
type ExitError struct {
	Code    int
	message string
}

func (e *ExitError) Error() string { return e.message }

// ExitWith returns an ExitError with a message.
func ExitWith(code int, format string, args ...any) error {
	return &ExitError{code, fmt.Sprintf(format, args...)}
}

// UsageError returns an error that points to cmd's help.
func UsageError(cmd *cobra.Command, format string, args ...any) error {
	return fmt.Errorf("%s; see `%s --help`", fmt.Sprintf(format, args...), cmd.CommandPath())
}

// ExitCodeAndMessage returns the exit code of a command that returned err, and what to print
// on stderr.
func ExitCodeAndMessage(err error) (code int, message string) {
	if exit, ok := errors.AsType[*ExitError](err); ok {
		return exit.Code, exit.message
	}
	if unknown, ok := errors.AsType[*client.UnknownOutcomeError](err); ok {
		return ExitNoAnswer, fmt.Sprintf("%v\n  the job may or may not have been created; to be sure of exactly one,\n  repeat the command with --idempotency-key %s",
			unknown.Err, present.ShellWord(unknown.IdempotencyKey))
	}
	switch {
	case err == nil, IsBrokenPipe(err):
		return ExitDone, ""
	case errors.Is(err, context.Canceled):
		return ExitInterrupted, ""
	case errors.Is(err, client.ErrNoAnswer), errors.Is(err, context.DeadlineExceeded):
		return ExitNoAnswer, err.Error()
	default:
		return ExitRefused, err.Error()
	}
}

// IsBrokenPipe reports whether err comes from writing to a closed pipe, as with `| head`.
func IsBrokenPipe(err error) bool { return errors.Is(err, syscall.EPIPE) }

// A Timeout is the error of a wait that reached the user's --timeout.
type Timeout string

func (t Timeout) Error() string { return string(t) }
func (Timeout) Unwrap() error   { return context.DeadlineExceeded }
