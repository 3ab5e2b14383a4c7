// Package checks holds a run's evidence against Drover's promises. It touches no
// cluster, so its tests can show that each check fails when it should.
package checks

import (
	"fmt"
	"slices"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/test/chaos/evidence"
)

// A Verdict is what one check has found.
type Verdict struct {
	Promise    string
	Violations []string
	// Unchecked means that the run lacks the evidence.
	Unchecked bool
}

// All runs every check.
func All(run *evidence.Run) []Verdict {
	var verdicts []Verdict
	for _, c := range []struct {
		promise   string
		check     func(*evidence.Run, complain)
		needsJobs bool
	}{
		{"the clients' history is linearizable", linearizable, false},
		{"a term has one leader", oneLeaderPerTerm, false},
		{"no call is refused, and every wait ends", everyCallWorks, true},
		{"no acknowledged job is lost or doubled", oneJobPerKey, true},
		{"a record stays as it was until history.retain has passed, and then goes", recordsAreKept, true},
		{"every job finishes", everyJobFinishes, true},
		{"each task has one counted result, and it is right", resultsAreRight, true},
		{"logs and files outlive any one machine, whole", outputIsKept, true},
		{"every MapReduce job has the same bytes and counters as with no fault", outputsAreRight, true},
		{"only a fault of its tracker loses an attempt", lossesHaveCauses, true},
		{"a task starts again only after a loss, or as a retry", restartsHaveCauses, true},
		{"an --on-lost fail task never starts twice", fragileTasksStartOnce, true},
		{"each tick of a schedule makes one job, and the ticks in an outage make one", ticksFireOnce, true},
		{"no process or file is left behind", nothingIsLeft, true},
		{"there was something to check", somethingHappened, true},
	} {
		v := Verdict{Promise: c.promise, Unchecked: c.needsJobs && !run.Collected}
		if !v.Unchecked {
			c.check(run, func(format string, args ...any) { v.Violations = append(v.Violations, fmt.Sprintf(format, args...)) })
		}
		verdicts = append(verdicts, v)
	}
	return verdicts
}

type complain func(format string, args ...any)

// clock is how violations tell the time, which is how the daemons' logs do.
const clock = "15:04:05.000"

func everyCallWorks(run *evidence.Run, complain complain) {
	jobs := map[string]evidence.Job{}
	for _, job := range run.Jobs {
		jobs[job.Name] = job
	}
	for _, c := range run.Calls {
		if job, known := jobs[c.Key]; known && c.NotFound && mayBePruned(run, job, c.Ended) {
			continue
		} else if c.Err != "" {
			complain("%s %s at %s: %s", c.Verb, c.Key, c.Ended.Format(clock), c.Err)
		} else if c.Verb == evidence.Wait && c.Unknown {
			complain("the wait for %s from %s never ended", c.Key, c.Began.Format(clock))
		}
	}
}

func oneJobPerKey(run *evidence.Run, complain complain) {
	ids, known := map[string]string{}, map[string]bool{}
	for _, job := range run.Jobs {
		if other := ids[job.Name]; other != "" {
			complain("the key %s made both %s and %s", job.Name, other, job.Id)
		} else if _, ordered := run.Orders[job.Name]; !ordered {
			complain("nobody submitted %s, called %q", job.Id, job.Name)
		}
		ids[job.Name], known[job.Id] = job.Id, true
	}
	for _, c := range run.Calls {
		if c.Verb == evidence.Submit && c.Job.ID != "" && c.Job.ID != ids[c.Key] {
			complain("%s was acknowledged as %s at %s, and the cluster has %q", c.Key, c.Job.ID, c.Ended.Format(clock), ids[c.Key])
		}
	}
	for _, m := range run.Ledger {
		if !known[m.Job] {
			known[m.Job] = true
			complain("%s ran on %s, and the cluster has no such job", m.Job, m.Tracker)
		}
	}
}

// somethingHappened keeps the other checks from passing for want of evidence.
func somethingHappened(run *evidence.Run, complain complain) {
	if min(len(run.Jobs), len(run.Ledger), len(run.Faults), len(run.Leaders)) == 0 {
		complain("there are %d jobs, %d lines in the ledger, %d faults and %d leaders", len(run.Jobs), len(run.Ledger), len(run.Faults), len(run.Leaders))
	}
	if !slices.ContainsFunc(run.Jobs, func(job evidence.Job) bool { return job.Yield != nil && job.State == model.State_SUCCEEDED }) {
		complain("no MapReduce job has succeeded")
	}
	if len(run.Schedule.Ledger) == 0 && !run.Upgrades { // an upgrade may end too late for a tick
		complain("no job of the schedule has run")
	}
}

func everyJobFinishes(run *evidence.Run, complain complain) {
	for _, job := range run.Jobs {
		if !job.State.Finished() {
			complain("%s is still %s: %v", job.Id, job.State, job.Counts)
		}
	}
}

func oneLeaderPerTerm(run *evidence.Run, complain complain) {
	winners := map[uint64]string{}
	for _, l := range run.Leaders {
		if other := winners[l.Term]; other != "" && other != l.Name {
			complain("both %s and %s led in term %d", other, l.Name, l.Term)
		}
		winners[l.Term] = l.Name
	}
}

func nothingIsLeft(run *evidence.Run, complain complain) {
	for _, thing := range run.Litter {
		complain("%s", thing)
	}
}
