package sim

import (
	"fmt"
	"time"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

// instruct signals or requeues the job of a tracker's first attempt. Each signal has a name of its own.
func (w *world) instruct(h *host) {
	for id := range w.truth.View().Attempts(h.name) {
		command := &model.Command{Request: w.random.Uint64()}
		if job := uint64(id.Task.Job); w.chance(0.5) {
			command.Kind = &model.Command_SignalJob{SignalJob: &model.SignalJob{Job: job, Signal: fmt.Sprint(command.Request)}}
		} else {
			command.Kind = &model.Command_RequeueJob{RequeueJob: &model.RequeueJob{Job: job}}
		}
		w.tell(command)
		return
	}
}

func (p *process) Instruct(i *model.Instruction) {
	r := p.running[i.Attempt.ID()]
	for _, signal := range i.Signals {
		p.count(signalSent)
		p.require(!r.signals[signal], "%s got a signal twice", i.Attempt.ID())
		r.signals[signal] = true
	}
}

// auditEndedOnRequest holds an attempt that was requeued or preempted against its job, and against its process.
// Only the loss of its tracker, or of its launch, may end it before that has gone.
func (w *world) auditEndedOnRequest(e model.Event, c *model.Command) {
	if e.Result.Outcome == model.Result_REQUEUED {
		w.count(attemptRequeued)
	} else {
		w.count(attemptPreempted)
		w.require(w.byJob[e.Job].spec.Preemptible, "%s was preempted, though its job is not preemptible", e.Attempt)
	}
	w.require(!e.State.Finished(), "%s ended its task", e.Attempt)
	w.require(c.GetRequeueJob() == nil && c.GetPreempt() == nil, "%s ended before its tracker was told", e.Attempt)
	if c.GetUpdateTracker() != nil && w.ran[e.Attempt] && e.Result.StartedMs == 0 {
		w.require(w.outcomes[e.Attempt] != model.Result_UNKNOWN, "%s ended while its process ran", e.Attempt)
	}
	w.excuses[e.Attempt.Task]++
}

// auditCap requires that a launch has left its user within their cap. Launches come last in their entry.
func (w *world) auditCap(job fsm.Job, after *fsm.View) {
	var held model.Amount
	for id, task := range after.AttemptsFrom(0) {
		other, _ := after.Job(id.Task.Job)
		if other.User == job.User && !other.Spec.Preemptible && !other.Publishing() && w.outcomes[id] == model.Result_UNKNOWN {
			held = held.Plus(task.Attempt(id.Number).Need())
		}
	}
	most := after.Settings().CapOf(job.User)
	if w.require(held.Slots <= most.Slots, "%s holds %d slots, past their cap", job.User, held.Slots); held.Slots == most.Slots {
		w.count(capReached)
	}
}

// noteUsage adds an event to what its user has used. It must come before the event is audited.
func (w *world) noteUsage(e model.Event, after *fsm.View) {
	job, _ := after.Job(e.Job)
	switch {
	case after.Format() < 2:
	case e.Kind == model.Notice_JOB_SUBMITTED:
		w.used[job.User] = w.used[job.User].Plus(model.Usage{Jobs: 1})
	case e.Kind == model.Notice_ATTEMPT_ENDED && !w.won[e.Attempt.Task] && e.Attempt.Task.Index < job.Counts.Total():
		w.used[job.User] = w.used[job.User].Plus(model.Usage{CPUUS: e.Result.CpuUs})
	}
}

// auditUsage requires the state's sums to be those of all that has happened, once no job is left.
func (w *world) auditUsage() {
	sums, _ := w.truth.View().Usage(time.Time{}, w.now, nil)
	for _, user := range []string{"ann", "bob", model.FoundingAdmin} {
		got, want := sums[user], w.used[user]
		w.require(got.Jobs == want.Jobs && got.CPUUS == want.CPUUS && got.SlotUS >= got.CPUUS, "the usage of %s is %+v, and not %+v", user, got, want)
	}
}
