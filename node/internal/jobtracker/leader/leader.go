package leader

import (
	"cmp"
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

	mu         sync.Mutex
	activeTerm *activeTerm
	started    chan struct{} // closed while a Loop runs
}

// An activeTerm is the handle by which other goroutines reach the Loop of the current leadership.
type activeTerm struct {
	*cluster.Leadership
	inbox          chan func(*Loop)
	historySweeper *historySweeper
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

func (l *Leader) current() *activeTerm {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.activeTerm
}

func (l *Leader) setActiveTerm(r *activeTerm) {
	l.mu.Lock()
	defer l.mu.Unlock()
	wasActive := l.activeTerm != nil
	if l.activeTerm = r; r != nil {
		close(l.started)
	} else if wasActive {
		l.started = make(chan struct{})
	}
}

// A commit is what came of a proposal.
type commit struct {
	results []fsm.Result
	err     error
}

// Deps are what a leadership needs from the rest of its jobtracker.
type Deps struct {
	Name     string
	InGossip func(*model.Tracker) bool
	History  History
	// CommonFormat returns the newest format that every jobtracker supports, or 0 if that is not known.
	CommonFormat func() uint32
}

// Run leads until the leadership ends. The sweepers run only inside it.
func (l *Leader) Run(leadership *cluster.Leadership, deps Deps) {
	loop := NewLoop(leadership.Term(), l.machine.View(), time.Now(), deps.InGossip)
	elected := &model.Announce{Kind: model.Notice_LEADER_ELECTED, By: deps.Name, Count: leadership.Term()}
	loop.Request(Request{&model.Command{Kind: &model.Command_Announce{Announce: elected}}, func(fsm.Result, uint64) {}})
	considerUpgrade := func() {
		if l.machine.View().Format() < model.Format {
			loop.RaiseFormat(deps.CommonFormat(), rand.Text())
		}
	}
	considerUpgrade()

	var archiving sync.WaitGroup
	defer archiving.Wait()
	ctx, cancel := context.WithCancel(leadership)
	defer cancel()
	r := &activeTerm{leadership, make(chan func(*Loop), 1024), &historySweeper{
		History: deps.History, view: l.machine.View, clusterTime: loop.ClusterTime,
		// Errors can be ignored: the sweeper proposes a command again until the state shows it.
		propose: func(command *model.Command) { _, _ = l.Propose(ctx, command) },
	}}
	// If the format may rise, no call is taken until the first entry has committed. Otherwise a new cluster
	// could refuse a feature as too new.
	activate := sync.OnceFunc(func() { l.setActiveTerm(r) })
	if l.machine.View().Format() == model.Format {
		activate()
	}
	defer l.setActiveTerm(nil)
	report := newReporter(l.machine, l.log)
	defer report.close()
	archiving.Go(func() { r.historySweeper.run(ctx) })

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
			activate()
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

func (r *activeTerm) propose(machine *fsm.FSM, plan *fsm.Plan) commit {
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

// ask runs deliver on the Loop's goroutine, and waits until that calls answer, at once or in a later step.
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

// Heartbeat returns a tracker's orders, as soon as there are any. If there are none, it returns empty ones
// after some seconds.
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

// Progress returns the latest progress that each running attempt of a job has reported.
func (l *Leader) Progress(ctx context.Context, job model.JobID) ([]*model.Progress, error) {
	return ask(ctx, l, func(loop *Loop, answer func([]*model.Progress)) { answer(loop.Progress(job)) })
}

// Usage returns what each user has used from about a time on, and exactly from when: see fsm.View.Usage.
func (l *Leader) Usage(ctx context.Context, since time.Time) (map[string]model.Usage, time.Time, error) {
	heard, err := ask(ctx, l, func(loop *Loop, answer func(fsm.Heard)) { answer(loop.heardSoFar()) })
	if err = cmp.Or(err, l.Verify(ctx)); err != nil {
		return nil, time.Time{}, err
	}
	sums, from := l.machine.View().Usage(since, time.Now(), heard)
	return sums, from, nil
}

// Holders returns who may have the output of the attempts that ran on a tracker.
func (l *Leader) Holders(ctx context.Context, origin string) (Holders, error) {
	return ask(ctx, l, func(loop *Loop, answer func(Holders)) { answer(loop.Holders(origin)) })
}

// Delivered records how much of a job's stdout its submitter has read.
func (l *Leader) Delivered(ctx context.Context, job model.JobID, d *model.Delivery) error {
	_, err := ask(ctx, l, func(loop *Loop, answer func(struct{})) {
		loop.Delivered(time.Now(), job, d)
		answer(struct{}{})
	})
	return err
}

// Why explains what a job's pending tasks are waiting for, with one sentence for each reason.
func (l *Leader) Why(ctx context.Context, job model.JobID) ([]string, error) {
	return ask(ctx, l, func(loop *Loop, answer func([]string)) { answer(loop.Why(time.Now(), job)) })
}

// Stuck returns a few jobs that no tracker could run, one for each reason.
func (l *Leader) Stuck(ctx context.Context) ([]fsm.Stuck, error) {
	return ask(ctx, l, func(loop *Loop, answer func([]fsm.Stuck)) {
		answer(loop.view.Stuck(&loop.scheduler, loop.conditions(time.Now(), nil)))
	})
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
