package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/hashicorp/go-hclog"
)

// State is how far a service has come. It only ever moves forward.
type State int

// The states of a service, in order. Stopped can follow any other.
const (
	NotInited State = iota
	Inited
	Started
	Stopped
)

func (s State) String() string {
	switch s {
	case NotInited:
		return "not initialized"
	case Inited:
		return "initialized"
	case Started:
		return "started"
	case Stopped:
		return "stopped"
	}
	return fmt.Sprintf("State(%d)", int(s))
}

// Steps is what a service does. Each step runs at most once, and may be nil.
//
// An Init or Start that fails must release what it took itself. Stop runs only
// when there is something to undo: Init or Start has succeeded, or the service
// has neither. With both, Stop must therefore cope with Init's work alone.
type Steps struct {
	Init, Start, Stop func(context.Context) error
}

// A Service is a part of a daemon that is initialized, started and stopped. Repeating the
// latest of these transitions does nothing.
//
// Transitions happen one at a time. So a step must not call its own service's Init, Start or
// Stop, and to interrupt a slow Start the caller ends its context.
type Service struct {
	name  string
	steps Steps

	busy      chan struct{} // holds a token during a transition, and guards needsStop
	needsStop bool

	mu    sync.Mutex
	state State
	cause error
}

// NewService returns a service that is not yet initialized.
func NewService(name string, steps Steps) *Service {
	return &Service{
		name:      name,
		steps:     steps,
		busy:      make(chan struct{}, 1),
		needsStop: steps.Init == nil && steps.Start == nil,
	}
}

// NewComposite returns a service that initializes its children in order, starts
// them in order, and stops them in reverse, going on past errors. If one fails
// to initialize or start, all are stopped.
func NewComposite(name string, children ...*Service) *Service {
	children = slices.Clone(children)
	inOrder := func(transition func(*Service, context.Context) error) func(context.Context) error {
		return func(ctx context.Context) error {
			for _, child := range children {
				if err := transition(child, ctx); err != nil {
					return err
				}
			}
			return nil
		}
	}
	s := NewService(name, Steps{
		Init:  inOrder((*Service).Init),
		Start: inOrder((*Service).Start),
		Stop: func(ctx context.Context) error {
			var failures []error
			for _, child := range slices.Backward(children) {
				failures = append(failures, child.Stop(ctx))
			}
			return errors.Join(failures...)
		},
	})
	s.needsStop = true // Each child knows whether it has anything to undo.
	return s
}

// Name returns the name that the service was given.
func (s *Service) Name() string { return s.name }

// State returns the state that the last finished transition left.
func (s *Service) State() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// Cause returns the first error from one of the service's steps, or nil.
func (s *Service) Cause() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cause
}

// Init initializes a new service. If the step fails, the service is stopped and
// the step's error is returned in its own words.
func (s *Service) Init(ctx context.Context) error {
	return s.advance(ctx, Inited, s.steps.Init)
}

// Start starts an initialized service. If the step fails, the service is
// stopped and the step's error is returned in its own words.
func (s *Service) Start(ctx context.Context) error {
	return s.advance(ctx, Started, s.steps.Start)
}

// Stop stops the service for good, from any state. It first waits for a transition
// that is under way, for as long as ctx allows.
func (s *Service) Stop(ctx context.Context) error {
	if err := s.beginTransition(ctx); err != nil {
		return err
	}
	defer s.endTransition()
	return s.stop(ctx)
}

// StopQuietly stops s, which may be nil, and logs a failure.
func StopQuietly(ctx context.Context, log hclog.Logger, s *Service) {
	if s == nil {
		return
	}
	if err := s.Stop(ctx); err != nil {
		log.Warn("service did not stop cleanly", "service", s.name, "error", err)
	}
}

func (s *Service) advance(ctx context.Context, to State, step func(context.Context) error) error {
	if err := s.beginTransition(ctx); err != nil {
		return err
	}
	defer s.endTransition()

	switch from := s.State(); {
	case from == to:
		return nil
	case from != to-1:
		return fmt.Errorf("%s cannot be %s: it is %s", s.name, to, from)
	}
	if step != nil {
		if err := step(ctx); err != nil {
			return s.abort(ctx, err)
		}
		s.needsStop = true
	}
	s.record(to, nil)
	return nil
}

// abort stops a service whose step has failed.
func (s *Service) abort(ctx context.Context, cause error) error {
	s.record(s.State(), cause)
	// The end of ctx may be why the step failed, and must not spoil the cleanup.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), defaultTimeout)
	defer cancel()
	if err := s.stop(ctx); err != nil {
		return errors.Join(cause, err)
	}
	return cause
}

func (s *Service) stop(ctx context.Context) error {
	var err error
	if s.needsStop && s.steps.Stop != nil {
		s.needsStop = false
		err = s.steps.Stop(ctx)
	}
	s.record(Stopped, err)
	if err != nil {
		return fmt.Errorf("stop %s: %w", s.name, err)
	}
	return nil
}

func (s *Service) record(state State, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.state = state
	if s.cause == nil {
		s.cause = err
	}
}

// beginTransition waits for any other transition to end. It fails on an ended ctx only if it
// has to wait: when one child of a composite uses up the time to stop, the others must still be
// stopped.
func (s *Service) beginTransition(ctx context.Context) error {
	select {
	case s.busy <- struct{}{}:
		return nil
	default:
	}
	select {
	case s.busy <- struct{}{}:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("%s is still busy starting or stopping: %w", s.name, ctx.Err())
	}
}

func (s *Service) endTransition() { <-s.busy }
