package apiserver

import (
	"errors"
	"slices"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/jobtracker/history"
	"github.com/drover/drover/node/internal/jobtracker/history/record"
)

// The places where a job can be found, in the order in which findJob looks.
const (
	inMemory  = "memory"
	inCache   = "retired"
	inHistory = "history"
)

// A job is a job from memory, the retired cache or the history. Its spec, tasks and notices can
// be read if it is in memory, or after openRecord.
type job struct {
	*model.Job
	name, source string
	view         *fsm.View
	spec         *model.JobSpec
	record       *history.Record
	// These are by task, after withProgress. progress is that of the attempt that has come furthest.
	progress map[uint32]*model.Progress
	usage    map[uint32]map[uint32]*api.AttemptUsage
}

func liveJob(view *fsm.View, j fsm.Job) job {
	return job{Job: j.Job, name: j.Spec.Name, source: inMemory, view: view, spec: j.Spec}
}

func pastJob(view *fsm.View, j *model.JobSummary, source string) job {
	return job{Job: j.Job, name: j.Name, source: source, view: view}
}

func (j job) live() fsm.Job { return fsm.Job{Job: j.Job, Spec: j.spec} }

func (j job) describe() *api.Job {
	maps, reduces := j.phases()
	var controls *model.Controls
	if !j.State.Finished() {
		controls = j.spec.GetControls()
	}
	return &api.Job{
		Id: j.ID().String(), Name: j.name, User: j.User, State: j.State, Reason: j.Reason, Counts: j.Counts,
		SubmittedMs: j.SubmittedMs, StartedMs: j.StartedMs, EndedMs: j.EndedMs, Source: j.source, Maps: maps, Reduces: reduces,
		Priority: controls.GetPriority(), Held: controls.GetHeld(), RecordReduction: j.describeReduction(), Stopping: j.stopping(),
		Skipped: j.Skipped, Waiting: j.Waiting, Unmet: jobNames(j.Unmet), Imposed: j.Imposed, Schedule: j.Schedule, TickMs: j.TickMs,
	}
}

func jobNames(ids []uint64) (names []string) {
	for _, id := range ids {
		names = append(names, model.JobID(id).String())
	}
	return names
}

// stopping reports whether the job's outcome is settled, and it only has to publish what had succeeded.
func (j job) stopping() bool { return j.Verdict.Finished() && !j.State.Finished() }

func (j job) task(index uint32) (*model.Task, error) {
	if j.record == nil {
		return j.view.Task(j.live(), index), nil
	}
	task, err := j.record.Task(index)
	return task, j.recordError(err)
}

// scan calls visit with each encoded task that ended in the given state, until visit returns
// false. It skips tasks that had no attempt in this job, and the task that publishes the
// output.
func (j job) scan(state model.State, visit func(index uint32, task []byte) bool) error {
	counted := func(index uint32, task []byte) bool { return index >= j.Counts.Total() || visit(index, task) }
	if j.record != nil {
		return j.recordError(j.record.EncodedTasks(state, counted))
	}
	for index, task := range j.view.EncodedTasks(j.live()) {
		if model.StateOf(task) == state && !counted(index, task) {
			break
		}
	}
	return nil
}

func (j job) item(index uint32) ([]byte, error) {
	if j.record == nil {
		return j.view.Item(j.live(), index), nil
	}
	item, err := j.record.Item(index)
	return item, j.recordError(err)
}

func (j job) notices(after uint64) []*model.Notice {
	if j.record == nil {
		return j.view.JobNotices(j.live(), after)
	}
	return slices.DeleteFunc(j.record.Notices, func(n *model.Notice) bool { return n.Seq <= after })
}

// recordError turns an error from reading the job's record into an API error. It keeps nil.
func (j job) recordError(err error) error {
	if err == nil {
		return nil
	} else if errors.Is(err, record.ErrReduced) {
		return j.reducedError()
	}
	return connect.Errorf(connect.CodeDataLoss, "the leader cannot read the record of %s: %s", j.ID(), errorText(err))
}
