package session

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

const job = 7

// A rig is a registered Session on a fake clock, and a Machine that takes notes.
type rig struct {
	*Session
	t     *testing.T
	now   time.Time
	notes []string
	told  map[model.AttemptID]*model.Progress
}

func (r *rig) AddJob(model.JobID, *model.JobSpec) { r.notes = append(r.notes, "add job") }
func (r *rig) RemoveJob(_ model.JobID, ended bool) {
	r.notes = append(r.notes, map[bool]string{true: "end job", false: "remove job"}[ended])
}
func (r *rig) Progress(id model.AttemptID) *model.Progress { return r.told[id] }
func (r *rig) Start(a *model.Assignment) {
	r.notes = append(r.notes, fmt.Sprint("start ", a.Attempt.Task))
}
func (r *rig) Kill(id model.AttemptID) { r.notes = append(r.notes, fmt.Sprint("kill ", id.Task.Index)) }

func (r *rig) Instruct(i *model.Instruction) {
	r.notes = append(r.notes, fmt.Sprint("instruct ", i.Attempt.Task, " ", i.Timing.GetKillGraceMs(), i.Signals))
}

func newRig(t *testing.T, slots uint32) *rig {
	r := &rig{t: t, now: time.Unix(1e9, 0)}
	r.Session = New(&model.Tracker{Name: "t1", Slots: slots}, r)
	r.sends("")
	r.obey(&model.Orders{Reply: &model.Reply{Id: 1, NewJobs: []uint64{job}}, Specs: map[uint64]*model.JobSpec{job: {}}})
	r.did("add job")
	r.sends("")
	return r
}

func attempt(task uint32) model.AttemptID {
	return model.AttemptID{Task: model.TaskID{Job: job, Index: task}}
}

func (r *rig) obey(orders *model.Orders) {
	r.t.Helper()
	if err := r.HandleOrders(r.now, orders); err != nil {
		r.t.Fatal(err)
	}
}

// assign sends the next reply, which launches tasks.
func (r *rig) assign(reply *model.Reply, tasks ...uint32) *model.Orders {
	reply.Id, reply.Previous = r.ack+1, r.ack
	orders := &model.Orders{Reply: reply}
	for _, task := range tasks {
		orders.Assignments = append(orders.Assignments, &model.Assignment{Attempt: attempt(task).Ref()})
	}
	r.obey(orders)
	return orders
}

func (r *rig) finish(task uint32, outcome model.Result_Outcome) {
	r.Finished(r.now, attempt(task), &model.Result{Outcome: outcome})
}

// did requires what the machine has been told since the last time.
func (r *rig) did(want string) {
	r.t.Helper()
	if got := strings.Join(r.notes, ", "); got != want {
		r.t.Fatalf("the machine was told %q, want %q", got, want)
	}
	r.notes = nil
}

// sends requires a heartbeat now, in short.
func (r *rig) sends(want string) {
	r.t.Helper()
	hb, _ := r.Step(r.now)
	if hb == nil {
		r.t.Fatalf("no heartbeat, want %q", want)
	}
	var parts []string
	for _, report := range hb.Reports {
		parts = append(parts, fmt.Sprint(report.Result.Outcome, " ", report.Attempt.Task))
	}
	for _, ref := range hb.Held {
		parts = append(parts, fmt.Sprint("held ", ref.Task))
	}
	for _, ref := range hb.Ending {
		parts = append(parts, fmt.Sprint("ending ", ref.Task))
	}
	if hb.Goodbye {
		parts = append(parts, "goodbye")
	}
	if got := strings.Join(parts, ", "); got != want {
		r.t.Fatalf("heartbeat %q, want %q", got, want)
	}
}

// waits requires no heartbeat now, and moves on to when the session wants a step.
func (r *rig) waits(want time.Duration) {
	r.t.Helper()
	hb, wake := r.Step(r.now)
	if hb != nil || wake.Sub(r.now) != want {
		r.t.Fatalf("heartbeat %v and a wake in %s, want none and %s", hb, wake.Sub(r.now), want)
	}
	r.now = wake
}

func TestReportRepeatsUntilSettled(t *testing.T) {
	r := newRig(t, 2)
	orders := r.assign(new(model.Reply), 1)
	r.sends("held 1")
	r.obey(orders) // delivered twice
	r.did("start 1")
	r.sends("held 1")

	r.finish(1, model.Result_SUCCEEDED)
	r.sends("SUCCEEDED 1") // in place of the one that is held
	r.Unanswered(r.now)
	r.sends("SUCCEEDED 1")
	r.assign(&model.Reply{Settled: []*model.AttemptRef{attempt(1).Ref()}, EndedJobs: []uint64{job}})
	r.did("end job")
	r.sends("")
}

func TestQueueBatchesReportsAndIsHandedBack(t *testing.T) {
	r := newRig(t, 1)
	r.assign(new(model.Reply), 1, 2, 3, 4, 5)
	r.finish(1, model.Result_SUCCEEDED)
	if hb, _ := r.Step(r.now); hb != nil {
		t.Fatalf("with most of its queue left, it sent %v", hb)
	}
	r.finish(2, model.Result_SUCCEEDED)
	r.finish(3, model.Result_SUCCEEDED)
	r.sends("SUCCEEDED 1, SUCCEEDED 2, SUCCEEDED 3, held 4, held 5")
	r.assign(&model.Reply{Settled: []*model.AttemptRef{attempt(1).Ref(), attempt(2).Ref(), attempt(3).Ref()}})
	r.waits(linger)
	r.sends("held 4, held 5")

	r.waits(maxQueueWait - linger)
	r.sends("RETURNED 5, held 4")
	r.did("start 1, start 2, start 3, start 4")
}

func TestAStreakOfFailuresHandsBackOnlyWhatTheLeaderQueuedUnawares(t *testing.T) {
	r := newRig(t, 1)
	r.assign(new(model.Reply), 1, 2, 3, 4, 5, 6).Assignments[5].DespiteFailures = true
	for task := range uint32(model.MaxStreak) {
		r.finish(1+task, model.Result_FAILED)
	}
	r.sends("FAILED 1, FAILED 2, FAILED 3, RETURNED 5, FAILED 4, held 6")
}

func TestKilledAttemptKeepsItsSlotUntilItIsGone(t *testing.T) {
	r := newRig(t, 1)
	r.assign(new(model.Reply), 1, 2)
	r.assign(&model.Reply{Kill: []*model.AttemptRef{attempt(1).Ref(), attempt(2).Ref()}}, 3)
	r.did("start 1, kill 1")
	r.waits(linger)
	r.sends("held 3, ending 1")
	r.finish(1, model.Result_KILLED)
	r.did("start 3")
}

func TestReinitDropsEverything(t *testing.T) {
	r := newRig(t, 2)
	r.assign(new(model.Reply), 1, 2)
	r.finish(2, model.Result_SUCCEEDED)
	r.obey(&model.Orders{Verdict: model.Orders_REINIT})
	r.did("start 1, start 2, kill 1, remove job")
	if r.sends("ending 1"); r.Registered() {
		t.Error("still registered")
	}
}

func TestTrackerOutOfStepHasItselfGivenUp(t *testing.T) {
	r := newRig(t, 2)
	r.assign(new(model.Reply), 1)
	r.obey(&model.Orders{Verdict: model.Orders_OUTDATED})
	r.did("start 1, kill 1, remove job")
	if hb, _ := r.Step(r.now); hb.Ack != outOfStep || r.Registered() {
		t.Errorf("it sent %v", hb)
	}
}

func TestOnlyANewcomerTakesAName(t *testing.T) {
	taken := &model.Orders{Verdict: model.Orders_NAME_TAKEN, Holder: &model.Tracker{Incarnation: 9}}
	r := newRig(t, 1)
	if err := r.HandleOrders(r.now, taken); !errors.Is(err, ErrNameTaken) {
		t.Errorf("a registered tracker got %v", err)
	}

	r.Session = New(&model.Tracker{Slots: 1}, r)
	r.obey(taken)
	if hb, _ := r.Step(r.now); hb.Replaces != 9 {
		t.Errorf("a newcomer sent %v", hb)
	}
}

func TestStopLetsAttemptsFinishAndEndsTheRest(t *testing.T) {
	r := newRig(t, 2)
	r.assign(new(model.Reply), 1, 2, 3)
	r.Stop(r.now, r.now.Add(time.Minute))
	r.finish(1, model.Result_SUCCEEDED)
	r.sends("SUCCEEDED 1, RETURNED 3, held 2")
	r.assign(&model.Reply{Settled: []*model.AttemptRef{attempt(1).Ref(), attempt(3).Ref()}})
	r.sends("held 2")
	r.waits(time.Minute)

	r.Step(r.now)
	r.did("start 1, start 2, kill 2")
	r.finish(2, model.Result_KILLED)
	if r.sends("STOPPED 2, goodbye"); r.Left() {
		t.Fatal("left before it was heard")
	}
	if r.obey(&model.Orders{Verdict: model.Orders_REINIT}); !r.Left() {
		t.Error("has not left")
	}
}

func TestFaultHandsWorkBack(t *testing.T) {
	r := newRig(t, 1)
	r.SetFault(r.now, "disk full")
	r.assign(new(model.Reply), 1)
	r.did("")
	r.sends("RETURNED 1")
}

func TestReportsPastTheLimitWaitTheirTurn(t *testing.T) {
	const slots = 200
	r := newRig(t, slots)
	for task := range uint32(slots) {
		r.assign(new(model.Reply), task)
		r.Finished(r.now, attempt(task), &model.Result{Stdout: make([]byte, model.MaxInlineStdout)})
	}
	hb, _ := r.Step(r.now)
	if size := proto.Size(&model.Heartbeat{Reports: hb.Reports}); size > model.MaxReportBytes+slots*4 || len(hb.Reports)+len(hb.Held) != slots {
		t.Errorf("%d reports in %d bytes, and %d held", len(hb.Reports), size, len(hb.Held))
	}
}

// A job that goes on elsewhere still needs what its winners have staged.
func TestOnlyAnEndedJobIsRemovedAsEnded(t *testing.T) {
	r := newRig(t, 1)
	r.assign(&model.Reply{EndedJobs: []uint64{job}})
	r.did("end job")

	r = newRig(t, 1)
	r.obey(&model.Orders{Verdict: model.Orders_REINIT})
	r.did("remove job")
}

func TestProgressKeepsToItsBudget(t *testing.T) {
	r := newRig(t, 3)
	r.assign(new(model.Reply), 0, 1, 2)
	few := []*model.Counter{{Name: "rows", Value: 1}}
	many := slices.Repeat([]*model.Counter{{Name: strings.Repeat("n", model.MaxCounterNameBytes)}}, model.MaxCounters)
	r.told = map[model.AttemptID]*model.Progress{attempt(0): {Done: 0.25, Counters: many}, attempt(2): {Done: 0.5, Counters: few}}

	got, want := &model.Heartbeat{Progress: r.heartbeat(r.now).Progress}, &model.Heartbeat{Progress: []*model.Progress{{Done: 0.25}, {Done: 0.5, Counters: few}}}
	if !proto.Equal(got, want) {
		t.Errorf("got %.200v, want %v", got, want)
	}
}

func TestLongGraceIsCutForAKillAndBeginsEarlyForAStop(t *testing.T) {
	r := newRig(t, 3)
	orders := &model.Orders{Reply: &model.Reply{Id: r.ack + 1, Previous: r.ack}}
	for task, grace := range []time.Duration{time.Hour, time.Hour, 30 * time.Second} {
		orders.Assignments = append(orders.Assignments, &model.Assignment{Attempt: attempt(uint32(task)).Ref(), Timing: &model.Timing{KillGraceMs: grace.Milliseconds()}})
	}
	r.obey(orders)
	r.assign(&model.Reply{Kill: []*model.AttemptRef{attempt(0).Ref()}})
	r.did("start 0, start 1, start 2, instruct 0 5000 [], kill 0")

	r.Stop(r.now, r.now.Add(time.Minute))
	_, wake := r.Step(r.now)
	r.did("instruct 1 65000 [], kill 1")
	if after := wake.Sub(r.now); after != 35*time.Second {
		t.Fatalf("it wakes after %s", after)
	}
	r.Step(wake)
	r.did("kill 2")
}
