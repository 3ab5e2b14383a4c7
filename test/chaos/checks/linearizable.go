package checks

import (
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/test/chaos/evidence"
)

const searchTimeout = time.Minute

// An object is what the calls so far have shown of one job, or of one setting.
type object struct {
	// value is empty until the setting's first has been seen.
	value string
	job   evidence.Progress
	// exists is set by a submit, and killed by a kill, even if they had no answer.
	exists, killed bool
}

var killedState = model.State_KILLED.String()

// step is the specification: it tells whether a call could have had its answer from an
// object, and what it leaves. Tasks end unasked, so a job may be further on than it was
// last seen, but never less far.
func step(o object, c evidence.Call) (bool, object) {
	switch c.Verb {
	case evidence.Set:
		return true, object{value: c.Value}
	case evidence.Get:
		return o.value == c.Value || o.value == "", object{value: c.Value}
	case evidence.Submit:
		twice := c.Created && o.exists
		legal := c.Unknown || !twice && (o.job.ID == "" || o.job.ID == c.Job.ID)
		if o.exists = true; !c.Unknown {
			o.job.ID = c.Job.ID
		}
		return legal, o
	case evidence.Kill:
		if o.killed = true; c.Unknown {
			return true, o
		}
	}
	legal := o.exists && o.job.ID == c.Job.ID && o.job.Done <= c.Job.Done &&
		(o.job.Final == "" || o.job == c.Job) &&
		(o.killed == (c.Job.Final == killedState) || o.killed && c.Job.Final != "")
	o.job = c.Job
	return legal, o
}

var specification = porcupine.Model{
	Init: func() any { return object{} },
	Step: func(state, call, _ any) (bool, any) { return step(state.(object), call.(evidence.Call)) },
	DescribeOperation: func(call, _ any) string {
		c := call.(evidence.Call)
		if c.Unknown {
			return fmt.Sprint(c.Verb, " ", c.Value, " ?")
		} else if c.Value != "" {
			return fmt.Sprint(c.Verb, " ", c.Value)
		}
		return fmt.Sprint(c.Verb, " ", c.Job)
	},
}

// histories returns each object's calls. One with no answer never ends. It is left out
// if nobody saw any effect of it, since each doubles the search.
func histories(run *evidence.Run) map[string][]porcupine.Operation {
	seen := map[string]bool{}
	for _, c := range run.Calls {
		seen[c.Value] = seen[c.Value] || c.Verb == evidence.Get
	}
	byKey := map[string][]porcupine.Operation{}
	for _, c := range run.Calls {
		op := porcupine.Operation{ClientId: c.Client, Input: c, Call: int64(c.Began.Sub(run.Began)), Return: int64(c.Ended.Sub(run.Began))}
		if c.Unknown {
			op.Return = math.MaxInt64
		}
		mayMatter := c.Verb == evidence.Submit || c.Verb == evidence.Kill || c.Verb == evidence.Set && seen[c.Value]
		if c.Err == "" && (!c.Unknown || mayMatter) {
			byKey[c.Key] = append(byKey[c.Key], op)
		}
	}
	return byKey
}

func linearizable(run *evidence.Run, complain complain) {
	byKey := histories(run)
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		switch result, info := porcupine.CheckOperationsVerbose(specification, byKey[key], searchTimeout); result {
		case porcupine.Illegal:
			complain("no order explains the calls on %s, from about %s", key, stuckAt(info).Format(clock))
		case porcupine.Unknown:
			complain("the search among the calls on %s gave up after %s", key, searchTimeout)
		}
	}
}

// stuckAt returns when the last call began that the search could place.
func stuckAt(info porcupine.LinearizationInfo) (last time.Time) {
	for _, order := range info.PartialLinearizationsOperations()[0] {
		for _, op := range order {
			if began := op.Input.(evidence.Call).Began; began.After(last) {
				last = began
			}
		}
	}
	return last
}

// Visualize writes a page that shows where the first object's history that is not
// linearizable goes wrong. It reports whether there is one.
func Visualize(run *evidence.Run, to io.Writer) (bool, error) {
	byKey := histories(run)
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		if result, info := porcupine.CheckOperationsVerbose(specification, byKey[key], searchTimeout); result == porcupine.Illegal {
			return true, porcupine.Visualize(specification, info, to)
		}
	}
	return false, nil
}
