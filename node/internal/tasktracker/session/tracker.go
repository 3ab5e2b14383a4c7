package session

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/hashicorp/go-hclog"
	metrics "github.com/hashicorp/go-metrics/compat"

	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/route"
	"github.com/drover/drover/node/internal/tasktracker/copier"
	"github.com/drover/drover/node/internal/tasktracker/executor"
	"github.com/drover/drover/node/internal/tasktracker/health"
	"github.com/drover/drover/node/internal/tasktracker/journal"
)

const (
	// replyTimeout is how long a heartbeat waits for its reply, beyond the time that the leader
	// may hold it, before we ask the other jobtrackers who leads.
	replyTimeout = time.Second
	// warnAfter is how long a heartbeat may go unanswered, beyond the time that the leader may
	// hold it, before we log a warning and send a new one.
	warnAfter = 5 * time.Second
	// refusalPause is the wait after a heartbeat is refused with an error, to avoid a busy loop.
	refusalPause = time.Second
	// firstCheckWait is how long a tracker puts off joining for its health script.
	firstCheckWait = 2 * time.Second
	// GoodbyeTimeout is how long a stopped tracker tries to deliver its last results.
	GoodbyeTimeout = 10 * time.Second
)

// A Tracker runs a Session against real jobtrackers and real processes.
type Tracker struct {
	self     *model.Tracker
	router   *route.Router
	executor *executor.Executor
	copier   *copier.Copier
	health   *health.Monitor  // nil without a script
	journal  *journal.Journal // nil if the attempts die with this process
	log      hclog.Logger

	stop       chan time.Duration
	joined     chan struct{}
	markJoined func()

	mu      sync.Mutex
	unready error
}

// NewTracker returns a tracker that is ready to Run. Its health and its journal may be nil.
func NewTracker(
	self *model.Tracker, router *route.Router, executor *executor.Executor, copier *copier.Copier, health *health.Monitor, journal *journal.Journal, log hclog.Logger,
) *Tracker {
	joined := make(chan struct{})
	return &Tracker{
		self: self, router: router, executor: executor, copier: copier, health: health, journal: journal, log: log,
		stop: make(chan time.Duration, 1), joined: joined, markJoined: sync.OnceFunc(func() { close(joined) }), unready: errUnregistered,
	}
}

var (
	errUnregistered = errors.New("not registered with a jobtracker")
	errStopping     = errors.New("stopping")
)

// Joined is closed once the tracker has first registered.
func (t *Tracker) Joined() <-chan struct{} { return t.joined }

// Ready returns why the tracker cannot take work, if it cannot.
func (t *Tracker) Ready() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.unready
}

// Stop has Run return once the attempts have ended and the cluster knows. Those
// that outlast the timeout are ended. It may be called once.
func (t *Tracker) Stop(timeout time.Duration) { t.stop <- timeout }

// An answer is the result of sending one heartbeat.
type answer struct {
	orders *model.Orders
	err    error
}

// A runLoop is the state of one call of Run. Only that goroutine uses it.
type runLoop struct {
	*Tracker
	session *Session
	hold    time.Duration // how long the leader may hold a heartbeat
	jitter  time.Duration // the window of reconnect jitter after a failover
	outage  error         // why the last heartbeat failed
	refusal string        // why the cluster does not admit our host
}

// Run sends heartbeats and runs attempts until Stop has taken effect, ctx ends, or the cluster
// refuses the tracker for good.
func (t *Tracker) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	machine := newMachine(ctx, t.executor, t.copier)
	l := &runLoop{Tracker: t, session: New(t.self, machine)}
	l.session.UseCopier(t.copier)
	if t.journal != nil {
		l.session.Resume(t.journal, t.journal.State(), machine.adopt)
	}
	if l.session.resumed {
		t.log.Info("carrying on the work of the last process", "running", len(l.session.running), "unreported", len(l.session.reports))
	}

	var (
		answers    <-chan answer
		cancelSend = func() {}
		giveUp     <-chan time.Time
		timer      = time.NewTimer(0)
	)
	defer timer.Stop()
	healthChanged := t.awaitFirstHealthCheck(ctx)
	l.updateFault()
	for !l.session.Left() {
		select {
		case <-timer.C:
		case <-healthChanged:
			l.updateFault()
		case <-t.executor.FaultChanged():
			l.updateFault()
		case f := <-machine.finished:
			machine.release(f.id)
			l.updateFault()
			l.session.Finished(time.Now(), f.id, f.result)
		case <-t.copier.Changed():
			for _, c := range t.copier.TakeCopied() {
				l.session.Copied(time.Now(), c.Attempt, c.Refusal)
			}
		case a := <-answers:
			if err := l.handleAnswer(a); err != nil {
				return err
			}
		case timeout := <-t.stop:
			t.log.Info("stopping", "running", len(l.session.running), "timeout", timeout.String())
			l.session.Stop(time.Now(), time.Now().Add(timeout))
			l.setJitter(0)
			l.executor.SetPatience(model.Patience{}) // from now on the tasks die with this process
		case <-giveUp:
			t.log.Warn("stopping, but could not tell the leader", "unreported", len(l.session.reports))
			return nil
		case <-ctx.Done():
			return nil
		}

		hb, wake := l.session.Step(time.Now())
		if hb != nil {
			cancelSend()
			answers, cancelSend = l.send(ctx, hb)
		}
		if timer.Stop(); !wake.IsZero() {
			timer.Reset(time.Until(wake))
		}
		if giveUp == nil && l.session.stopping && l.session.Idle() {
			giveUp = time.After(GoodbyeTimeout)
		}
		l.updateReady()
	}
	return nil
}

// awaitFirstHealthCheck waits briefly for the health script's first run, so that a healthy
// machine does not join as unhealthy. It returns a channel that signals later changes.
func (t *Tracker) awaitFirstHealthCheck(ctx context.Context) <-chan struct{} {
	if t.health == nil {
		return nil
	}
	select {
	case <-t.health.FaultChanged():
	case <-time.After(firstCheckWait):
	case <-ctx.Done():
	}
	return t.health.FaultChanged()
}

func (l *runLoop) send(ctx context.Context, hb *model.Heartbeat) (<-chan answer, context.CancelFunc) {
	hold := l.hold
	if len(hb.Reports) > 0 {
		hold = 0
	}
	ctx, cancel := context.WithTimeout(ctx, hold+l.jitter+warnAfter)
	answers := make(chan answer, 1)
	go func() {
		orders, err := route.Call(ctx, l.router, hold+replyTimeout, func(ctx context.Context, c *connect.Client) (*model.Orders, error) {
			return api.NewWorkClient(c).Heartbeat(ctx, hb)
		})
		if err != nil && !errors.Is(err, route.ErrNoAnswer) {
			wait.For(ctx, refusalPause)
		}
		answers <- answer{orders, err}
	}()
	metrics.SetGauge([]string{"tracker", "attempts"}, float32(len(hb.Held)+len(hb.Ending)))
	return answers, cancel
}

// handleAnswer acts on the result of a heartbeat. Once the tracker has registered, a failed
// call is not fatal, since exiting would kill its tasks.
func (l *runLoop) handleAnswer(a answer) error {
	l.updateFault()
	if a.err != nil {
		if (!l.session.joined || l.session.resumed && l.session.Idle()) && !errors.Is(a.err, route.ErrNoAnswer) {
			return fmt.Errorf("cannot join: %w", a.err)
		}
		if l.outage == nil {
			l.log.Warn("cannot reach the leader, and will keep trying; tasks go on", "error", a.err)
		}
		l.outage = a.err
		l.session.Unanswered(time.Now())
		return nil
	}

	if l.outage != nil {
		l.log.Info("reached the leader")
	}
	l.outage, l.hold = nil, time.Duration(a.orders.HoldUs)*time.Microsecond
	l.setJitter(time.Duration(a.orders.SpreadUs) * time.Microsecond)
	l.executor.SetRetention(time.Duration(a.orders.RetainOutputMs)*time.Millisecond, a.orders.MaxOutputBytes)
	if !l.session.stopping {
		l.executor.SetPatience(a.orders.Patience())
	}
	wasRegistered := l.session.Registered()
	if err := l.session.HandleOrders(time.Now(), a.orders); err != nil {
		return err
	}
	lastRefusal := l.refusal
	l.refusal = a.orders.Reason
	switch is := l.session.Registered(); {
	case l.refusal != "" && l.refusal != lastRefusal:
		l.log.Warn("the cluster refuses this tracker, which will keep asking; see `drover cluster config list`", "reason", l.refusal)
	case is && !wasRegistered:
		l.log.Info("joined the cluster", "slots", l.self.Slots)
		l.markJoined()
	case !is && wasRegistered && !l.session.stopping:
		l.log.Warn("the cluster has declared this tracker lost; joining again")
	}
	return nil
}

// setJitter sets the window of reconnect jitter. A stopping tracker uses none, since the wait
// could outlast GoodbyeTimeout.
func (l *runLoop) setJitter(jitter time.Duration) {
	if l.jitter = jitter; l.session.stopping {
		l.jitter = 0
	}
	l.router.SetJitter(l.jitter)
}

func (l *runLoop) updateFault() {
	var fault string
	err := l.executor.Fault()
	if err == nil && l.health != nil {
		err = l.health.Fault()
	}
	if err != nil {
		fault = strings.ToValidUTF8(err.Error(), "?")
	}
	now := time.Now()
	l.session.SetFault(now, fault)
	l.session.SetAccountFaults(now, l.executor.AccountFaults())
}

// updateReady updates what Ready returns.
func (l *runLoop) updateReady() {
	unready := l.outage
	switch s := l.session; {
	case s.stopping:
		unready = errStopping
	case l.refusal != "":
		unready = errors.New(l.refusal)
	case s.fault != "":
		unready = errors.New(s.fault)
	case !s.Registered() && unready == nil:
		unready = errUnregistered
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.unready = unready
}
