package client

import (
	"errors"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/node/internal/route"
)

var (
	// ErrNoAnswer means that the timeout passed or the context ended first. A
	// write may or may not have happened.
	ErrNoAnswer = route.ErrNoAnswer
	// ErrForeignKey means that the key belongs to another cluster.
	ErrForeignKey = route.ErrForeignKey
	// ErrNotFound means that there is no such job, task, attempt, schedule, jobtracker
	// or setting, or that a retired job's details are no longer kept.
	ErrNotFound = errors.New("not found")
	// ErrRefused means that the request is invalid, past a limit or not allowed.
	ErrRefused = errors.New("refused")
	// ErrOutputLost means that the tracker that holds a task's output is gone,
	// out of reach, or no longer has it.
	ErrOutputLost = errors.New("output lost")
)

// An UnknownOutcomeError is a submit that had no answer. To learn the outcome
// without risking a second job, submit again with the same IdempotencyKey.
type UnknownOutcomeError struct {
	IdempotencyKey string
	// Err wraps ErrNoAnswer.
	Err error
}

func (e *UnknownOutcomeError) Error() string {
	return "the job may or may not have been created: " + e.Err.Error()
}

func (e *UnknownOutcomeError) Unwrap() error { return e.Err }

// A kindError matches one of the Err values, and has a message of its own.
type kindError struct {
	kind    error
	message string
}

func (e *kindError) Error() string { return e.message }
func (e *kindError) Unwrap() error { return e.kind }

// translate turns a jobtracker's error code into one of the Err values.
func translate(err error) error {
	if errors.Is(err, route.ErrUnknownCall) {
		return &kindError{ErrRefused, err.Error()}
	}
	remote, ok := errors.AsType[*connect.Error](err)
	if !ok {
		return err
	}
	switch remote.Code() {
	case connect.CodeNotFound:
		return &kindError{ErrNotFound, remote.Message()}
	case connect.CodeDataLoss:
		return &kindError{ErrOutputLost, remote.Message()}
	case connect.CodeInvalidArgument, connect.CodeOutOfRange, connect.CodeAlreadyExists,
		connect.CodeFailedPrecondition, connect.CodeAborted, connect.CodeResourceExhausted,
		connect.CodePermissionDenied, connect.CodeUnauthenticated:
		return &kindError{ErrRefused, remote.Message()}
	default:
		return err
	}
}
