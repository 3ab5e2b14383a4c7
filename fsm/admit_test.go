package fsm_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

func TestFloodOfJobsEvictsNoChosenKey(t *testing.T) {
	r := newReplicas(t)
	r.do(changeSetting("history.active", "false"), changeSetting("retire.cache", "0"))
	r.do(killJob(r.do(submitJob("ann", "nightly", arraySpec(1)))[0].Job))

	r.now += time.Second
	var generated []string
	for range 4 {
		var commands []*model.Command
		for range 2600 {
			generated = append(generated, rand.Text())
			commands = append(commands, submitJob("bob", generated[len(generated)-1], arraySpec(1)), killJob(model.NewJobID(epoch, uint64(len(generated)+1))))
		}
		r.doUnchecked(commands...)
	}
	known := func(user, key string) bool {
		for more := true; more; {
			plan := r.plan()
			if more = plan.RetireJobs(); plan.Entry() != nil {
				r.doUnchecked(plan.Entry().Commands...)
			}
		}
		_, ok := r.View().JobWithKey(user, key)
		return ok
	}

	r.now += time.Minute
	if !known("bob", generated[0]) {
		t.Error("a generated key lapsed while its client could still be retrying")
	}
	r.now += 23 * time.Hour
	if !known("ann", "nightly") {
		t.Error("a chosen key lapsed within its day")
	}
	if known("bob", generated[399]) || !known("bob", generated[400]) {
		t.Error("the generated keys were not cut to the newest 10,000")
	}
	r.now += 2 * time.Hour
	if known("ann", "nightly") || known("bob", generated[len(generated)-1]) {
		t.Error("a key outlived its day")
	}
	if err := r.View().Check(); err != nil {
		t.Error(err)
	}
}

func TestAdmissionCountsWhatJobsWillNeed(t *testing.T) {
	r := newReplicas(t)
	admit := func(key string, tasks uint64) error {
		plan := r.plan()
		err := plan.Admit(submitJob("ann", key, arraySpec(tasks)))
		r.commit(plan.Entry())
		return err
	}
	if err := errors.Join(admit("largest", model.MaxTasks), admit("small", 1000)); err != nil {
		t.Fatalf("the default budget has no room for the largest job and a small one: %v", err)
	}
	if err := admit("second", model.MaxTasks); !errors.Is(err, fsm.ErrFull) {
		t.Fatalf("a second job of the largest size gave %v", err)
	}
	r.do(killJob(model.NewJobID(epoch, 1)))
	if err := admit("second", model.MaxTasks); err != nil {
		t.Errorf("once the first had ended it gave %v", err)
	}
}

// runJob plays one tracker, until the job has ended or gets no more attempts. It returns
// the most that the state held meanwhile.
func (r *replicas) runJob(self *model.Tracker, result *model.Result) (peak uint64) {
	var scheduler fsm.Scheduler
	hb := &model.Heartbeat{Tracker: self}
	for {
		plan := r.plan()
		if hearing := plan.AddHeartbeat(hb); hearing.InSync {
			plan.Answer(&scheduler, conditions(0, fsm.Offer{Tracker: self.Name, Free: hearing.Free}), func(string) bool { return true })
		}
		if plan.Entry() == nil {
			return peak
		}
		r.doUnchecked(plan.Entry().Commands...)
		peak = max(peak, r.View().Totals().Bytes)
		orders := r.View().Orders(hb)
		hb = &model.Heartbeat{Tracker: self, Ack: orders.Reply.Id}
		for _, a := range orders.Assignments {
			hb.Reports = append(hb.Reports, &model.Report{Attempt: a.Attempt, Result: result})
		}
	}
}

func TestJobsStayWithinTheBudget(t *testing.T) {
	const budget, tasks = 4 << 20, 21_000
	self := &model.Tracker{Name: fmt.Sprintf("%040d", 0), Host: "h", Incarnation: 1, Slots: 100}
	start := func() (*replicas, model.JobID) {
		r := newReplicas(t)
		r.do(changeSetting("state.max-bytes", "4MiB"))
		plan := r.plan()
		if err := plan.Admit(submitJob("ann", "k", arraySpec(tasks))); err != nil {
			t.Fatal(err)
		}
		return r, r.commit(plan.Entry())[0].Job
	}

	t.Run("a job that was admitted runs to its end", func(t *testing.T) {
		r, id := start()
		success := &model.Result{
			Outcome: model.Result_SUCCEEDED, ExitCode: new(int32(0)), StartedMs: epoch.UnixMilli(), DurationUs: time.Hour.Microseconds(),
			StdoutSize: 1 << 20, StderrSize: 1 << 20, PeakMemoryBytes: 1 << 30,
		}
		peak := r.runJob(self, success)
		if job, _ := r.View().Job(id); job.State != model.State_SUCCEEDED || peak > budget {
			t.Errorf("the job is %s, and the state reached %d bytes", job.State, peak)
		}

		// Its room is free for the next once the history has its record.
		next := submitJob("ann", "next", arraySpec(tasks))
		if err := r.plan().Admit(next); !errors.Is(err, fsm.ErrFull) {
			t.Errorf("while the first cannot be retired, the next gave %v", err)
		}
		r.do(changeSetting("history.active", "false"))
		if err := r.plan().Admit(next); err != nil {
			t.Errorf("once the first can be retired, the next gave %v", err)
		}
	})

	t.Run("a job that takes far more than was reserved waits for room", func(t *testing.T) {
		r, id := start()
		failure := &model.Result{Outcome: model.Result_FAILED, Cause: fmt.Sprintf("%01000d", 0)}
		if peak := r.runJob(self, failure); peak > budget+3<<19 {
			t.Errorf("the state reached %d bytes", peak)
		}
		if why := fmt.Sprint(r.plan().Why(new(fsm.Scheduler), conditions(0), id)); !strings.Contains(why, "state.max-bytes is used up") {
			t.Errorf("the job waits because %s", why)
		}
		if job, _ := r.View().Job(id); !r.View().Overruns(job) {
			t.Error("the status would not name the job")
		}
	})
}
