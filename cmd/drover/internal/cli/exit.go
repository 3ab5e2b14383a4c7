package cli

import (
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"mvdan.cc/sh/v3/syntax"

	"github.com/drover/drover/node/client"
)

// Scripts depend on these.
const (
	exitDone        = 0
	exitFailed      = 1 // the job, the check or the running daemon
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

// shellWord quotes text so that it can be pasted into a shell.
func shellWord(text string) string {
	if quoted, err := syntax.Quote(text, syntax.LangBash); err == nil {
		return quoted
	}
	return text // it has a NUL, so it cannot
}

// abandonAfter is how long an interrupted command gets to return by itself.
const abandonAfter = 250 * time.Millisecond

// interruptibly runs work and flushes its results. Should ctx end while work is
// stuck on stdin or stdout, it returns without it, and the caller must then
// write no more results.
func (s *session) interruptibly(ctx context.Context, work func() error) error {
	done := make(chan error, 1)
	go func() {
		err := work()
		if flushErr := s.screen.Flush(); err == nil {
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
