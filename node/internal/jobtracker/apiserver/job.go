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

// Where a job may be, in the order of the search.
const (
	inMemory  = "memory"
	inCache   = "retired"
	inHistory = "history"
)

// A job is one job, wherever it was found. Its spec, tasks and notices are there
// if it is in memory, or once its record has been opened.
type job struct {
	*model.Job
	name, source string
	view         *fsm.View
	spec         *model.JobSpec
	record       *history.Record
	progress     map[uint32]*model.Progress // by task, after withProgress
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
		Priority: controls.GetPriority(), Held: controls.GetHeld(), RecordReduction: j.describeReduction(),
	}
}

func (j job) task(index uint32) (*model.Task, error) {
	if j.record == nil {
		return j.view.Task(j.live(), index), nil
	}
	task, err := j.record.Task(index)
	return task, j.unreadable(err)
}

// scan hands visit each encoded task that has come to a final state by an attempt of this
// job's, for as long as that returns true.
func (j job) scan(state model.State, visit func(index uint32, task []byte) bool) error {
	counted := func(index uint32, task []byte) bool { return index >= j.Counts.Total() || visit(index, task) }
	if j.record != nil {
		return j.unreadable(j.record.EncodedTasks(state, counted))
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
	return item, j.unreadable(err)
}

func (j job) notices(after uint64) []*model.Notice {
	if j.record == nil {
		return j.view.JobNotices(j.live(), after)
	}
	return slices.DeleteFunc(j.record.Notices, func(n *model.Notice) bool { return n.Seq <= after })
}

// unreadable turns an error of reading the job's record into a call's.
func (j job) unreadable(err error) error {
	if err == nil {
		return nil
	} else if errors.Is(err, record.ErrReduced) {
		return j.reducedError()
	}
	return connect.Errorf(connect.CodeDataLoss, "the leader cannot read the record of %s: %s", j.ID(), text(err))
}
