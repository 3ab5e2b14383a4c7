package leader

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/drover/drover/cluster"
	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

// ErrTooLarge means that a command or heartbeat does not fit in a log entry.
var ErrTooLarge = fmt.Errorf("it does not fit in a log entry of %d KiB", model.MaxEntryBytes>>10)

// A Leader runs a Loop during each of its jobtracker's leaderships. At other
// times its methods return cluster.ErrNotLeader. It is safe for concurrent use.
type Leader struct {
	machine *fsm.FSM
	log     hclog.Logger

	mu      sync.Mutex
	reign   *reign
	started chan struct{} // closed while there is a reign
}

// A reign is the way into one leadership's Loop.
type reign struct {
	*cluster.Leadership
	inbox     chan func(*Loop)
	archivist *archivist
}

// New returns a Leader for a jobtracker's replica.
func New(machine *fsm.FSM, log hclog.Logger) *Leader {
	return &Leader{machine: machine, log: log, started: make(chan struct{})}
}

// Started returns a channel that is closed once a Loop runs.
func (l *Leader) Started() <-chan struct{} {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.started
}

func (l *Leader) current() *reign {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.reign
}

func (l *Leader) setReign(r *reign) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.reign = r; r != nil {
		close(l.started)
	} else {
		l.started = make(chan struct{})
	}
}

// A commit is what came of a proposal.
type commit struct {
	results []fsm.Result
	err     error
}

// Surroundings are what a leadership needs of its jobtracker.
type Surroundings struct {
	Name     string
	InGossip func(*model.Tracker) bool
	History  History
	// CommonFormat returns the newest format that every jobtracker supports, or 0 if that is not known.
	CommonFormat func() uint32
}

// Run leads until the leadership ends. The sweepers run only inside it.
func (l *Leader) Run(leadership *cluster.Leadership, around Surroundings) {
	loop := NewLoop(leadership.Term(), l.machine.View(), time.Now(), around.InGossip)
	elected := &model.Announce{Kind: model.Notice_LEADER_ELECTED, By: around.Name, Count: leadership.Term()}
	loop.Request(Request{&model.Command{Kind: &model.Command_Announce{Announce: elected}}, func(fsm.Result, uint64) {}})
	// The first look comes before any request, so that a new cluster refuses no feature.
	considerUpgrade := func() {
		if l.machine.View().Format() < model.Format {
			loop.RaiseFormat(around.CommonFormat(), rand.Text())
		}
	}
	considerUpgrade()

	var archiving sync.WaitGroup
	defer archiving.Wait()
	ctx, cancel := context.WithCancel(leadership)
	defer cancel()
	r := &reign{leadership, make(chan func(*Loop), 1024), &archivist{
		History: around.History, view: l.machine.View, clusterTime: loop.ClusterTime,
		// It is all proposed again until the state shows it.
		propose: func(command *model.Command) { _, _ = l.Propose(ctx, command) },
	}}
	l.setReign(r)
	defer l.setReign(nil)
	report := newReporter(l.machine, l.log)
	defer report.close()
	archiving.Go(func() { r.archivist.run(ctx) })

	tick := time.NewTimer(0)
	defer tick.Stop()
	commits := make(chan commit, 1)
	for {
		select {
		case deliver := <-r.inbox:
			deliver(loop)
		case c := <-commits:
			if c.err != nil {
				if !errors.Is(c.err, cluster.ErrNotLeader) {
					l.log.Warn("a proposal was refused", "error", c.err)
				}
				return
			}
			loop.Committed(time.Now(), c.results, l.machine.View())
			report.results(c.results)
		case now := <-tick.C:
			report.gauges(now)
			considerUpgrade()
			tick.Reset(loop.Tick())
		case <-r.Done():
			return
		}
		for range len(r.inbox) {
			(<-r.inbox)(loop)
		}
		if plan := loop.Step(time.Now()); plan != nil {
			go func() { commits <- r.propose(l.machine, plan) }()
		}
	}
}

func (r *reign) propose(machine *fsm.FSM, plan *fsm.Plan) commit {
	data, err := machine.Encode(plan)
	if err != nil {
		return commit{err: err}
	}
	defer measureCommit(time.Now(), len(data))
	response, err := r.Propose(data)
	if refusal, ok := response.(error); ok {
		err = refusal
	}
	results, _ := response.([]fsm.Result)
	return commit{results, err}
}

// ask has the Loop's goroutine call deliver, and waits for it to be answered.
func ask[T any](ctx context.Context, l *Leader, deliver func(loop *Loop, answer func(T))) (T, error) {
	var none T
	r := l.current()
	if r == nil {
		return none, cluster.ErrNotLeader
	}
	inbox, answered := r.inbox, make(chan T, 1)
	for {
		select {
		case inbox <- func(loop *Loop) { deliver(loop, func(value T) { answered <- value }) }:
			inbox = nil
		case value := <-answered:
			return value, nil
		case <-r.Done():
			return none, cluster.ErrNotLeader
		case <-ctx.Done():
			return none, ctx.Err()
		}
	}
}

// An Outcome is what came of a committed command.
type Outcome struct {
	fsm.Result
	// Index is its entry's place in the log.
	Index uint64
}

// Propose commits a user's command. After an error it may be committed or not.
func (l *Leader) Propose(ctx context.Context, command *model.Command) (Outcome, error) {
	if fsm.CostOf(command) > fsm.MaxCost {
		return Outcome{}, ErrTooLarge
	}
	return ask(ctx, l, func(loop *Loop, answer func(Outcome)) {
		loop.Request(Request{command, func(result fsm.Result, index uint64) { answer(Outcome{result, index}) }})
	})
}

// Heartbeat returns a tracker's orders, once there are any or it has been held
// long enough.
func (l *Leader) Heartbeat(ctx context.Context, hb *model.Heartbeat) (*model.Orders, error) {
	if fsm.CostOf(hb) > fsm.MaxCost {
		return nil, ErrTooLarge
	}
	countHeartbeat()
	return ask(ctx, l, func(loop *Loop, answer func(*model.Orders)) {
		loop.Call(time.Now(), Call{Heartbeat: hb, Answer: answer, Abandoned: func() bool { return ctx.Err() != nil }})
	})
}

// Trackers returns the registered trackers, by name.
func (l *Leader) Trackers(ctx context.Context) ([]TrackerStatus, error) {
	return ask(ctx, l, func(loop *Loop, answer func([]TrackerStatus)) { answer(loop.Trackers()) })
}

// Progress returns the last word of a job's running attempts.
func (l *Leader) Progress(ctx context.Context, job model.JobID) ([]*model.Progress, error) {
	return ask(ctx, l, func(loop *Loop, answer func([]*model.Progress)) { answer(loop.Progress(job)) })
}

// Why says what a job's pending tasks wait for, a sentence each.
func (l *Leader) Why(ctx context.Context, job model.JobID) ([]string, error) {
	return ask(ctx, l, func(loop *Loop, answer func([]string)) { answer(loop.Why(time.Now(), job)) })
}

// Verify returns nil if the replica now holds every write that was acknowledged
// before the call.
func (l *Leader) Verify(ctx context.Context) error {
	r := l.current()
	if r == nil {
		return cluster.ErrNotLeader
	}
	return r.Verify(ctx)
}
