package present

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// A Link is another job that a job's status refers to.
type Link struct {
	ID string
	// Job is nil if only the id is known.
	Job *api.Job
}

// A LinkList is some jobs under a label, such as "after".
type LinkList struct {
	Label string
	Links []Link
	// Note says what the list lacks.
	Note string
}

// Links lists a job's dependencies, dependents and retries, leaving out the lists that are empty. The spec and the
// related jobs may be nil.
func Links(spec *model.JobSpec, related *api.RelatedJobs) []LinkList {
	byID := func(label string, ids ...string) LinkList {
		return LinkList{Label: label, Links: Each(ids, func(id string) Link { return Link{ID: id} })}
	}
	after, afterAny, afterFail, afterEach := Dependencies(spec)
	lists := []LinkList{byID("after", after...), byID("after any", afterAny...), byID("after fail", afterFail...), byID("after each", afterEach...)}
	if spec == nil {
		lists = append(lists, byID("follows", related.GetDependencies()...))
	}
	lists = append(lists, SampleLinks("dependents", related.GetDependents()))
	if of := cmp.Or(RetryOf(spec), related.GetRetryOf()); of != "" {
		lists = append(lists, byID("retry of", of))
	}
	lists = append(lists, SampleLinks("retried by", related.GetRetries()), LinkList{
		Label: "not searched", Note: When(related.GetIncomplete(), "the history cannot be read now, so retired dependents and retries may be missing"),
	})
	return slices.DeleteFunc(lists, LinkList.IsEmpty)
}

// SampleLinks lists a sample of jobs, which may be nil.
func SampleLinks(label string, sample *api.JobSample) LinkList {
	return LinkList{
		Label: label, Links: Each(sample.GetJobs(), func(job *api.Job) Link { return Link{job.Id, job} }),
		Note: When(sample.GetOmitted() > 0, "and "+Plural(sample.GetOmitted(), "older job")),
	}
}

// IsEmpty reports whether there is nothing to show.
func (l LinkList) IsEmpty() bool { return len(l.Links) == 0 && l.Note == "" }

// Fact gives the list as text, such as "job_... (failed), job_... (running)".
func (l LinkList) Fact() Fact {
	names := Each(l.Links, func(link Link) string {
		if link.Job == nil {
			return link.ID
		}
		return fmt.Sprintf("%s (%s)", link.ID, Lower(link.Job.State))
	})
	return Fact{l.Label, Join(", ", append(names, l.Note)...)}
}

// Schedule says which schedule made a job, and for when.
func Schedule(job *api.Job) string {
	return When(job.Schedule != "", job.Schedule+", "+cmp.Or(When(job.TickMs == 0, "run by hand"), "for "+LocalTime(job.TickMs)))
}

// Skipped says why a task was skipped, or gives "" if it was not.
func Skipped(task *api.Task) string {
	return When(len(task.SkippedFor) > 0, fmt.Sprintf("skipped: task %s of %s did not succeed", task.Name, strings.Join(task.SkippedFor, " or ")))
}
