package ui

import (
	"cmp"
	"slices"
	"time"

	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/fsm/model"
)

// An attempt is a straggler if it takes more than stragglerFactor times the median of its
// phase, and also stragglerMargin longer than that median. A phase has no median until
// minSuccesses of its attempts have succeeded.
const (
	stragglerFactor = 3
	stragglerMargin = time.Second
	minSuccesses    = 3

	slowestListed = 6
)

// An attempt is what the charts need to know of one attempt: when it ran, and how to draw it.
type attempt struct {
	Task, Tracker string
	Number        uint32
	Start         time.Time
	Took          time.Duration
	style
	// phase is "Map", "Reduce" or "Task".
	phase string
	// final means that this attempt decided its task's success or failure.
	final bool
}

// A style is all that decides how an attempt is drawn.
type style struct {
	Outcome          string
	Rerun, Straggler bool
}

func (a *attempt) end() time.Time { return a.Start.Add(a.Took) }

// lost reports whether the attempt was lost. Its Took is then the time until the loss was
// noticed, not the time that the task needs.
func (a *attempt) lost() bool { return a.Outcome == "lost" }

// outcomeOf gives, for example, "running", "failed" or "lost".
func outcomeOf(a *model.Attempt) string {
	if a.Result == nil {
		return "running"
	}
	return present.Lower(a.Result.Outcome)
}

func startOf(a *model.Attempt) time.Time {
	return time.UnixMilli(cmp.Or(a.Result.GetStartedMs(), a.AssignedMs))
}

// attempts returns the attempts of the sampled tasks, in the order of their starts. It leaves
// out the tasks that a retry inherited.
func (v *taskSample) attempts(now time.Time) (all []*attempt) {
	type attemptID struct {
		task   string
		number uint32
	}
	// Of an attempt that was lost or killed in format 1, only its event tells when it ended.
	ends := map[attemptID]int64{}
	for _, e := range v.events {
		if e.Attempt != nil {
			ends[attemptID{e.TaskName, *e.Attempt}] = e.AtMs
		}
	}
	outcomes := map[model.Result_Outcome]string{}
	for value := range model.Result_Outcome_name {
		outcomes[model.Result_Outcome(value)] = present.Lower(model.Result_Outcome(value))
	}

	for _, task := range v.tasks {
		if task.InheritedFrom != "" {
			continue
		}
		for i, a := range task.Attempts {
			placed := &attempt{
				Task: task.Name, Tracker: a.Tracker, Number: a.Number, Start: startOf(a), Took: present.RunTime(a.Result),
				style: style{Outcome: outcomes[a.Result.GetOutcome()]}, phase: v.phaseOf(task.Index),
				final: i == len(task.Attempts)-1 && (task.State == model.State_SUCCEEDED || task.State == model.State_FAILED),
			}
			// A number above 0 does not prove a rerun, since attempt numbers jump after a
			// restore.
			placed.Rerun = slices.ContainsFunc(task.Attempts, func(other *model.Attempt) bool { return other.Number < a.Number })
			if a.Result == nil {
				placed.Outcome, placed.Took = "running", max(now.Sub(placed.Start), 0)
			} else if placed.Took == 0 {
				end := ends[attemptID{task.Name, a.Number}]
				if end == 0 && task.State == model.State_KILLED && i == len(task.Attempts)-1 {
					end = v.job.EndedMs
				}
				placed.Took = time.Duration(max(end-placed.Start.UnixMilli(), 0)) * time.Millisecond
			}
			all = append(all, placed)
		}
	}
	slices.SortFunc(all, func(a, b *attempt) int {
		if order := a.Start.Compare(b.Start); order != 0 {
			return order
		}
		return cmp.Or(cmp.Compare(a.Task, b.Task), cmp.Compare(a.Number, b.Number))
	})
	markStragglers(all)
	return all
}

func (v *taskSample) phaseOf(index uint32) string {
	switch {
	case v.job.Maps == nil:
		return "Task"
	case index < v.job.Maps.Counts.Total():
		return "Map"
	default:
		return "Reduce"
	}
}

func markStragglers(all []*attempt) {
	times := map[string][]time.Duration{}
	for _, a := range all {
		if a.Outcome == "succeeded" {
			times[a.phase] = append(times[a.phase], a.Took)
		}
	}
	for _, sample := range times {
		slices.Sort(sample)
	}
	for _, a := range all {
		if sample := times[a.phase]; len(sample) >= minSuccesses && !a.lost() {
			median := quantile(sample, 0.5)
			a.Straggler = a.Took > max(stragglerFactor*median, median+stragglerMargin)
		}
	}
}

// quantile takes a sorted sample that is not empty.
func quantile(sample []time.Duration, q float64) time.Duration {
	return sample[int(q*float64(len(sample)-1)+0.5)]
}

func slowest(all []*attempt) (few []*attempt) {
	for _, a := range all {
		if !a.lost() && (len(few) < slowestListed || a.Took > few[slowestListed-1].Took) {
			few = append(few, a)
			slices.SortStableFunc(few, func(a, b *attempt) int { return cmp.Compare(b.Took, a.Took) })
			few = first(few, slowestListed)
		}
	}
	return few
}
