package checks

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/test/chaos/evidence"
)

func at(second int) time.Time { return time.Unix(1_000_000+int64(second), 0) }

// The places of the calls in a sound run.
const submit, firstRead, secondRead, wait, set, lostSet, get = 0, 1, 2, 3, 4, 5, 6

// soundRun has one task, which is lost with t1 and then succeeds on t2, a word count, and a schedule.
func soundRun() *evidence.Run {
	call := func(verb evidence.Verb, key string, began int) evidence.Call {
		return evidence.Call{Verb: verb, Key: key, Began: at(began), Ended: at(began + 1)}
	}
	calls := []evidence.Call{
		call(evidence.Submit, "k", 0), call(evidence.Read, "k", 20), call(evidence.Read, "k", 22), call(evidence.Wait, "k", 24),
		call(evidence.Set, "s", 0), call(evidence.Set, "s", 2), call(evidence.Get, "s", 10),
	}
	ended := evidence.Progress{ID: "j1", Done: 1, Final: "SUCCEEDED"}
	calls[submit].Job.ID, calls[submit].Created = "j1", true
	calls[firstRead].Job, calls[secondRead].Job, calls[wait].Job = ended, ended, ended
	calls[wait].Printed = map[int]string{1: "k 1 1\n"}
	calls[set].Value, calls[lostSet].Value, calls[lostSet].Unknown, calls[get].Value = "1", "2", true, "2"

	yield := func() *evidence.Yield {
		return &evidence.Yield{Files: map[string]string{"_SUCCESS": "e", "part-00000": "p"}, Words: 10}
	}
	return &evidence.Run{
		Began: at(0), Collected: true, Calls: calls, Orders: map[string]evidence.Order{"k": {Tasks: 1}, "w": {Yield: yield()}},
		Ledger: []evidence.Mark{
			{Job: "j1", Task: 1, Tracker: "t1"}, {Job: "j1", Task: 1, Attempt: 1, Tracker: "t2"}, {End: true, Job: "j1", Task: 1, Attempt: 1, Tracker: "t2"},
		},
		Faults:   []evidence.Fault{{Began: at(6), Settled: at(8), Harms: []string{"t1"}}},
		Schedule: soundSchedule(),
		Leaders:  []evidence.Leader{{Name: "jt1", Term: 2}, {Name: "jt2", Term: 3}},
		Jobs: []evidence.Job{{
			Job: &api.Job{Id: "j1", Name: "k", State: model.State_SUCCEEDED, Counts: &model.Counts{Succeeded: 1}, EndedMs: at(11).UnixMilli()},
			Tasks: []*api.Task{{Number: 1, State: model.State_SUCCEEDED, Attempts: []*model.Attempt{
				{Tracker: "t1", AssignedMs: at(5).UnixMilli(), Result: &model.Result{Outcome: model.Result_LOST}},
				{Number: 1, Tracker: "t2", AssignedMs: at(10).UnixMilli(), Result: &model.Result{Outcome: model.Result_SUCCEEDED, Stdout: []byte("k 1 1\n")}},
			}}},
		}, {
			Job: &api.Job{Id: "j5", Name: "w", State: model.State_SUCCEEDED, Counts: new(model.Counts)}, Yield: yield(),
		}},
	}
}

// soundSchedule ticks every two seconds from the 30th. An outage takes its ticks of the 34th and 36th.
func soundSchedule() evidence.Schedule {
	s := evidence.Schedule{From: at(30), Period: 2 * time.Second}
	for _, second := range []int{30, 32, 38} {
		addTick(&s, at(second), at(second).Add(50*time.Millisecond))
	}
	return s
}

func addTick(s *evidence.Schedule, tick, made time.Time) {
	job := &api.Job{Id: fmt.Sprint("s", s.Fired), State: model.State_SUCCEEDED, TickMs: tick.UnixMilli(), SubmittedMs: made.UnixMilli()}
	s.Fired, s.Jobs, s.Ledger = s.Fired+1, append(s.Jobs, job), append(s.Ledger, evidence.TickMark{Job: job.Id, Tick: tick})
}

func broken(run *evidence.Run) (promises []string) {
	for _, v := range All(run) {
		if len(v.Violations) > 0 {
			promises = append(promises, v.Promise)
		}
	}
	return promises
}

func TestSoundRunPasses(t *testing.T) {
	run := soundRun()
	if promises := broken(run); len(promises) > 0 {
		t.Errorf("it breaks %q", promises)
	}
	run.Calls[get].Value = "1"
	if promises := broken(run); len(promises) > 0 {
		t.Errorf("with the unanswered write lost, it breaks %q", promises)
	}
}

func TestTicksMayBeMissedInAnOutage(t *testing.T) {
	run := soundRun()
	run.Ended, run.Calls = at(40), append(run.Calls,
		evidence.Call{Verb: evidence.Set, Key: "s", Began: at(33), Ended: at(33)},
		evidence.Call{Verb: evidence.Set, Key: "s", Began: at(35), Ended: at(35), Unknown: true},
		evidence.Call{Verb: evidence.Set, Key: "s", Began: at(37), Ended: at(39)})
	if promises := broken(run); len(promises) > 0 {
		t.Errorf("it breaks %q", promises)
	}
}

func TestPrunedRunPasses(t *testing.T) {
	run := soundRun()
	run.Retain, run.Ended, run.Jobs[0].Missed, run.Jobs[1].Missed = 20*time.Second, at(100), at(101), at(101)
	run.Calls = append(run.Calls, evidence.Call{Verb: evidence.Read, Key: "k", Began: at(40), Ended: at(41), Err: "there is no job", NotFound: true})
	if promises := broken(run); len(promises) > 0 {
		t.Errorf("it breaks %q", promises)
	}
}

func TestEveryCheckCanFail(t *testing.T) {
	type run = evidence.Run
	attempt := func(r *run, number int) *model.Attempt { return r.Jobs[0].Tasks[0].Attempts[number] }
	then := func(r *run, c evidence.Call, second int) {
		c.Began, c.Ended = at(second), at(second+1)
		r.Calls = append(r.Calls, c)
	}
	failed := map[string]bool{}
	for _, c := range []struct {
		bug, promise string
		plant        func(*run)
	}{
		{"a stale read of a job", "linearizable", func(r *run) { r.Calls[secondRead].Job = evidence.Progress{ID: "j1"} }},
		{"a write that comes back", "linearizable", func(r *run) { then(r, evidence.Call{Verb: evidence.Get, Key: "s", Value: "1"}, 30) }},
		{"a job created twice", "linearizable", func(r *run) { then(r, r.Calls[submit], 30) }},
		{"a kill with no effect", "linearizable", func(r *run) {
			then(r, evidence.Call{Verb: evidence.Kill, Key: "k", Job: evidence.Progress{ID: "j1"}}, 2)
		}},
		{"a job that is not found", "refused", func(r *run) { r.Calls[firstRead].Err = "there is no job" }},
		{"a wait that hangs", "wait ends", func(r *run) { r.Calls[wait].Unknown = true }},
		{"a lost job", "lost or doubled", func(r *run) { r.Jobs, r.Ledger = nil, nil }},
		{"a doubled job", "lost or doubled", func(r *run) {
			twin := proto.CloneOf(r.Jobs[0].Job)
			twin.Id = "j0"
			r.Jobs = slices.Insert(r.Jobs, 0, evidence.Job{Job: twin})
		}},
		{"a task of no job", "lost or doubled", func(r *run) { r.Ledger = append(r.Ledger, evidence.Mark{Job: "j2"}) }},
		{"a job that is not found while its record is due", "refused", func(r *run) {
			r.Retain, r.Calls[firstRead].Err, r.Calls[firstRead].NotFound = 20*time.Second, "there is no job", true
		}},
		{"a record that goes with no history.retain", "record stays", func(r *run) { r.Jobs[0].Missed = at(100) }},
		{"a record that goes too soon", "record stays", func(r *run) { r.Retain, r.Jobs[0].Missed = 20*time.Second, at(25) }},
		{"a record that never goes", "record stays", func(r *run) { r.Retain, r.Ended = 20*time.Second, at(100) }},
		{"a record that changes", "record stays", func(r *run) {
			r.Jobs[0].Early = &evidence.Job{Job: r.Jobs[0].Job, Tasks: []*api.Task{proto.CloneOf(r.Jobs[0].Tasks[0])}}
			attempt(r, 0).Tracker = "t3"
		}},
		{"a stuck job", "finishes", func(r *run) { r.Jobs[0].State = model.State_RUNNING }},
		{"a loser's output", "counted result", func(r *run) { attempt(r, 1).Result.Stdout, r.Calls[wait].Printed[1] = []byte("k 1 0\n"), "k 1 0\n" }},
		{"two winners", "counted result", func(r *run) { attempt(r, 0).Result.Outcome = model.Result_SUCCEEDED }},
		{"a winner that never ended", "counted result", func(r *run) { r.Ledger = r.Ledger[:2] }},
		{"a loss charged to the task", "counted result", func(r *run) { attempt(r, 0).Result.Outcome = model.Result_FAILED }},
		{"a result printed twice", "counted result", func(r *run) { r.Calls[wait].Printed[1] += "k 1 1\n" }},
		{"a file that is cut short", "outlive", func(r *run) { r.Jobs[0].Kept = map[int]evidence.Kept{1: {Log: "k 1 1\n", File: "k"}} }},
		{"a log that one wiped disk took", "outlive", func(r *run) {
			r.Jobs[0].Kept = map[int]evidence.Kept{1: {Err: "its tracker is gone"}}
			r.Faults = append(r.Faults, evidence.Fault{Began: at(20), Settled: at(22), Harms: []string{"t2"}, Erases: true})
		}},
		{"a missing part", "same bytes", func(r *run) { delete(r.Jobs[1].Yield.Files, "part-00000") }},
		{"a map counted twice", "same bytes", func(r *run) { r.Jobs[1].Yield.Words = 15 }},
		{"a word count that failed", "same bytes", func(r *run) { r.Jobs[1].State = model.State_FAILED }},
		{"half a part of a killed job", "same bytes", func(r *run) {
			r.Jobs[1].State, r.Jobs[1].Yield.Files = model.State_KILLED, map[string]string{"part-00000": "half"}
		}},
		{"a loss for a leader's death", "loses an attempt", func(r *run) { r.Faults[0].Harms = nil }},
		{"a loss long after the fault", "loses an attempt", func(r *run) { r.Faults[0].Began, r.Faults[0].Settled = at(0), at(1) }},
		{"a loss before the fault", "loses an attempt", func(r *run) { r.Faults[0].Began, r.Faults[0].Settled = at(15), at(16) }},
		{"one attempt started twice", "starts again", func(r *run) { r.Ledger = append(r.Ledger, r.Ledger[1]) }},
		{"a rerun of a killed attempt", "starts again", func(r *run) { attempt(r, 0).Result.Outcome = model.Result_KILLED }},
		{"a fragile task rerun", "never starts twice", func(r *run) { r.Orders["k"] = evidence.Order{Tasks: 1, OnLostFail: true} }},
		{"a tick that fires twice", "each tick", func(r *run) { addTick(&r.Schedule, at(32), at(33)) }},
		{"a flood after an outage", "each tick", func(r *run) { addTick(&r.Schedule, at(36), at(38)) }},
		{"a tick that is missed with no outage", "each tick", func(r *run) {
			r.Ended, r.Calls = at(40), append(r.Calls, evidence.Call{Verb: evidence.Set, Key: "s", Began: at(35), Ended: at(35)})
		}},
		{"a tick that fires early", "each tick", func(r *run) { addTick(&r.Schedule, at(40), at(39)) }},
		{"ticks that drift", "each tick", func(r *run) { addTick(&r.Schedule, at(41), at(41)) }},
		{"a tick whose job is lost", "each tick", func(r *run) { r.Schedule.Fired++ }},
		{"a task that is told another tick", "each tick", func(r *run) { r.Schedule.Ledger[0].Tick = at(32) }},
		{"a tick whose task never ran", "each tick", func(r *run) { r.Schedule.Ledger = r.Schedule.Ledger[1:] }},
		{"a schedule that was never added", "something to check", func(r *run) { r.Schedule = evidence.Schedule{} }},
		{"a split brain", "one leader", func(r *run) { r.Leaders[1].Term = 2 }},
		{"a log that is not understood", "something to check", func(r *run) { r.Leaders = nil }},
		{"a stray file", "left behind", func(r *run) { r.Litter = []string{"t1 has the file x"} }},
	} {
		r := soundRun()
		c.plant(r)
		promises := broken(r)
		i := slices.IndexFunc(promises, func(p string) bool { return strings.Contains(p, c.promise) })
		if i < 0 {
			t.Errorf("%s breaks only %q", c.bug, promises)
			continue
		}
		failed[promises[i]] = true
	}
	for _, v := range All(soundRun()) {
		if !failed[v.Promise] {
			t.Errorf("no bug here breaks %q", v.Promise)
		}
	}
}
