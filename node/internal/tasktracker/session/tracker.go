package session

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/drover/drover/cluster/pkg/wait"

	"connectrpc.com/connect/v2"
	"github.com/hashicorp/go-hclog"
	metrics "github.com/hashicorp/go-metrics/compat"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/route"
	"github.com/drover/drover/node/internal/tasktracker/executor"
	"github.com/drover/drover/node/internal/tasktracker/health"
)

const (
	// patience is how long past its hold a heartbeat waits for its jobtracker
	// before it asks the others who leads.
	patience = time.Second
	// complainAfter is how long past its hold a heartbeat goes unanswered before
	// we say so.
	complainAfter = 5 * time.Second
	// refusalPause keeps a heartbeat that is refused outright from spinning.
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
	health   *health.Monitor // nil without a script
	log      hclog.Logger

	stop   chan time.Duration
	joined chan struct{}

	mu      sync.Mutex
	unready error
}

// NewTracker returns a tracker that is ready to Run. Its health may be nil.
func NewTracker(self *model.Tracker, router *route.Router, executor *executor.Executor, health *health.Monitor, log hclog.Logger) *Tracker {
	return &Tracker{
		self: self, router: router, executor: executor, health: health, log: log,
		stop: make(chan time.Duration, 1), joined: make(chan struct{}), unready: errUnregistered,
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

// An answer is what came of one heartbeat.
type answer struct {
	orders *model.Orders
	err    error
}

// A drive is the state of one Run, and belongs to its goroutine.
type drive struct {
	*Tracker
	session *Session
	hold    time.Duration
	spread  time.Duration
	outage  error
	barred  string // why the cluster does not admit our host
}

// Run works until it has stopped, ctx ends, or the cluster will not have it.
func (t *Tracker) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	machine := newMachine(ctx, t.executor, int(t.self.Slots))
	d := &drive{Tracker: t, session: New(t.self, machine)}

	var (
		answers <-chan answer
		hangUp  = func() {}
		giveUp  <-chan time.Time
		alarm   = time.NewTimer(0)
	)
	defer alarm.Stop()
	healthChanged := t.awaitHealth(ctx)
	d.noticeFault()
	for !d.session.Left() {
		select {
		case <-alarm.C:
		case <-healthChanged:
			d.noticeFault()
		case <-t.executor.FaultChanged():
			d.noticeFault()
		case f := <-machine.finished:
			machine.release(f.id)
			d.noticeFault()
			d.session.Finished(time.Now(), f.id, f.result)
		case a := <-answers:
			if err := d.take(a); err != nil {
				return err
			}
		case timeout := <-t.stop:
			t.log.Info("stopping", "running", len(d.session.running), "timeout", timeout.String())
			d.session.Stop(time.Now(), time.Now().Add(timeout))
			d.setSpread(0)
		case <-giveUp:
			t.log.Warn("no jobtracker heard our goodbye", "unreported", len(d.session.reports))
			return nil
		case <-ctx.Done():
			return nil
		}

		hb, wake := d.session.Step(time.Now())
		if hb != nil {
			hangUp()
			answers, hangUp = d.send(ctx, hb)
		}
		if alarm.Stop(); !wake.IsZero() {
			alarm.Reset(time.Until(wake))
		}
		if giveUp == nil && d.session.stopping && d.session.Idle() {
			giveUp = time.After(GoodbyeTimeout)
		}
		d.publish()
	}
	return nil
}

// awaitHealth gives the health script's first run a moment, so that a sound machine
// does not join as unhealthy. It returns what tells of later verdicts.
func (t *Tracker) awaitHealth(ctx context.Context) <-chan struct{} {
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

func (d *drive) send(ctx context.Context, hb *model.Heartbeat) (<-chan answer, context.CancelFunc) {
	hold := d.hold
	if len(hb.Reports) > 0 {
		hold = 0
	}
	ctx, cancel := context.WithTimeout(ctx, hold+d.spread+complainAfter)
	answers := make(chan answer, 1)
	go func() {
		orders, err := route.Call(ctx, d.router, hold+patience, func(ctx context.Context, c *connect.Client) (*model.Orders, error) {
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

// take acts on what came of a heartbeat. Once registered we outlast any refusal,
// since exiting would end the tasks.
func (d *drive) take(a answer) error {
	d.noticeFault()
	if a.err != nil {
		if !d.session.joined && !errors.Is(a.err, route.ErrNoAnswer) {
			return fmt.Errorf("cannot join: %w", a.err)
		}
		if d.outage == nil {
			d.log.Warn("cannot reach the leader, and will keep trying; tasks go on", "error", a.err)
		}
		d.outage = a.err
		d.session.Unanswered(time.Now())
		return nil
	}

	if d.outage != nil {
		d.log.Info("reached the leader")
	}
	d.outage, d.hold = nil, time.Duration(a.orders.HoldUs)*time.Microsecond
	d.setSpread(time.Duration(a.orders.SpreadUs) * time.Microsecond)
	d.executor.SetRetention(time.Duration(a.orders.RetainOutputMs)*time.Millisecond, a.orders.MaxOutputBytes)
	hadJoined, wasRegistered := d.session.joined, d.session.Registered()
	if err := d.session.Obey(time.Now(), a.orders); err != nil {
		return err
	}
	wasBarred := d.barred
	d.barred = a.orders.Reason
	switch is := d.session.Registered(); {
	case d.barred != "" && d.barred != wasBarred:
		d.log.Warn("the cluster refuses this tracker, which will keep asking; see `drover cluster config list`", "reason", d.barred)
	case is && !wasRegistered:
		d.log.Info("joined the cluster", "slots", d.self.Slots)
		if !hadJoined {
			close(d.joined)
		}
	case !is && wasRegistered && !d.session.stopping:
		d.log.Warn("the cluster has given this tracker up; ending its attempts and joining again")
	}
	return nil
}

// setSpread gives a stopping tracker none, since a turn may be longer than GoodbyeTimeout.
func (d *drive) setSpread(spread time.Duration) {
	if d.spread = spread; d.session.stopping {
		d.spread = 0
	}
	d.router.SetJitter(d.spread)
}

func (d *drive) noticeFault() {
	var fault string
	err := d.executor.Fault()
	if err == nil && d.health != nil {
		err = d.health.Fault()
	}
	if err != nil {
		fault = strings.ToValidUTF8(err.Error(), "?")
	}
	d.session.SetFault(time.Now(), fault)
}

// publish updates what Ready returns.
func (d *drive) publish() {
	unready := d.outage
	switch s := d.session; {
	case s.stopping:
		unready = errStopping
	case d.barred != "":
		unready = errors.New(d.barred)
	case s.fault != "":
		unready = errors.New(s.fault)
	case !s.Registered() && unready == nil:
		unready = errUnregistered
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.unready = unready
}
