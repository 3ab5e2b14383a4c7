package validate

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize/english"

	"github.com/drover/drover/fsm/model"
)

func checkDependencies(spec *model.JobSpec) error {
	if spec.Singleton && spec.Name == "" {
		return errors.New("--singleton waits for your earlier jobs of the same name, and this job has none: give it a --name, or for streaming -D mapreduce.job.name")
	}
	for _, d := range spec.After {
		switch {
		case len(d.ProtoReflect().GetUnknown()) > 0:
			return errUnknownSettings
		case d.GetEach() && d.GetAny():
			return errors.New("a dependency is either on each task's success or on any end of the job: set only one of each and any")
		case d.GetFailure() && !d.GetAny():
			return errors.New("a dependency on a job's failure waits for its end: set any together with failure")
		case d.GetEach() && spec.MapReduce != nil:
			return errors.New("a MapReduce job cannot follow another task by task: give --after in place of --after-each")
		}
	}
	return nil
}

// SameTasks refuses a valid spec that cannot follow the job id task by task, because their task numbers differ or
// come in another order. other is that job's spec. If it is nil, only the number of its tasks is compared.
func SameTasks(spec *model.JobSpec, id model.JobID, tasks uint32, other *model.JobSpec) error {
	const advice = "give both the same --array, or as many lines or rows, or else use --after"
	if spec.TaskCount() != uint64(tasks) {
		return fmt.Errorf("--after-each needs the same task numbers in both jobs, but %s has %s and this job has %d: %s",
			id, english.Plural(int(tasks), "task", ""), spec.TaskCount(), advice)
	} else if other == nil {
		return nil
	}
	if index, differ := firstDifference(numbersOf(spec), numbersOf(other)); differ {
		return fmt.Errorf("--after-each needs the same task numbers in the same order, but %s has task %d where this job has task %d: %s",
			id, other.TaskNumber(index), spec.TaskNumber(index), advice)
	}
	return nil
}

// A progression is count numbers, step apart.
type progression struct{ first, step, count uint64 }

func numbersOf(spec *model.JobSpec) (all []progression) {
	if len(spec.Ranges) == 0 {
		return []progression{{1, 1, spec.TaskCount()}}
	}
	for _, r := range spec.Ranges {
		all = append(all, progression{r.First, r.Step, r.Len()})
	}
	return all
}

// firstDifference compares two equally long sequences, in a time that does not depend on their length.
func firstDifference(a, b []progression) (index uint32, differ bool) {
	drop := func(rest []progression, n uint64) []progression {
		if n == rest[0].count {
			return rest[1:]
		}
		rest[0].first, rest[0].count = rest[0].first+n*rest[0].step, rest[0].count-n
		return rest
	}
	for len(a) > 0 && len(b) > 0 {
		n := min(a[0].count, b[0].count)
		if a[0].first != b[0].first {
			return index, true
		} else if n > 1 && a[0].step != b[0].step {
			return index + 1, true
		}
		a, b, index = drop(a, n), drop(b, n), index+uint32(n)
	}
	return 0, false
}
