package cli

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/drover/drover/node/client"
)

// Scripts depend on these.
const (
	exitDone        = 0
	exitFailed      = 1 // the job, the check, or a daemon that is worth restarting
	exitRefused     = 2 // also bad usage, and not found
	exitKilled      = 3
	exitNoAnswer    = 4
	exitInterrupted = 130
)

// An exitError ends a command with a code of its own, and in silence if it has
// no message.
type exitError struct {
	code    int
	message string
}

func (e *exitError) Error() string { return e.message }

func exitWith(code int, format string, args ...any) error {
	return &exitError{code, fmt.Sprintf(format, args...)}
}

func usageError(cmd *cobra.Command, format string, args ...any) error {
	return fmt.Errorf("%s; see `%s --help`", fmt.Sprintf(format, args...), cmd.CommandPath())
}

// explain returns the exit code and the last words of a command that returned err.
func explain(err error) (code int, message string) {
	if exit, ok := errors.AsType[*exitError](err); ok {
		return exit.code, exit.message
	}
	if unknown, ok := errors.AsType[*client.UnknownOutcomeError](err); ok {
		return exitNoAnswer, fmt.Sprintf("%v\n  the job may or may not have been created; to be sure of exactly one,\n  repeat the command with --idempotency-key %s",
			unknown.Err, shellWord(unknown.IdempotencyKey))
	}
	switch {
	case err == nil, readerLeft(err):
		return exitDone, ""
	case errors.Is(err, context.Canceled):
		return exitInterrupted, ""
	case errors.Is(err, client.ErrNoAnswer), errors.Is(err, context.DeadlineExceeded):
		return exitNoAnswer, err.Error()
	default:
		return exitRefused, err.Error()
	}
}

// readerLeft reports whether err came of writing to a closed pipe, as with | head.
func readerLeft(err error) bool { return errors.Is(err, syscall.EPIPE) }
