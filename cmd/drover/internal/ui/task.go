package ui

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

type taskBody struct {
	*api.Task
	Job *api.Job
	// Input is its item, or else the cells of its row.
	Input   []present.Fact
	Percent int
	// Shown is the attempt whose logs these are. It is nil if there has been none.
	Shown *model.Attempt
	Logs  []logTail
	Owned bool
}

func (s *Server) taskPage(ctx context.Context, r *http.Request, _ *api.StatusResponse) (*page, error) {
	b, err := s.findAttempt(ctx, r)
	if err != nil {
		return nil, err
	}
	if b.Owned && b.Shown != nil {
		b.Logs = s.readLogs(ctx, b)
	}
	return &page{Title: fmt.Sprintf("Task %s of %s", b.Name, clip(60, cmp.Or(b.Job.Name, b.Job.Id))), template: "task", Body: b}, nil
}

// findAttempt returns the task that a request names, with the attempt that it asks for or
// else the latest.
func (s *Server) findAttempt(ctx context.Context, r *http.Request) (*taskBody, error) {
	job, err := s.job(ctx, r)
	if err != nil {
		return nil, err
	}
	number, ok := job.TaskNumber(r.PathValue("task"))
	if !ok {
		return nil, notFound("%s has no task %.40q; its page lists the tasks", job.Id, r.PathValue("task"))
	}
	spec, err := s.client.Spec(ctx, job.Id)
	if err != nil {
		return nil, err
	}
	task, err := s.task(ctx, job, spec, number)
	if err != nil {
		return nil, err
	}

	b := &taskBody{Task: task, Job: job, Percent: int(100 * task.Done), Shown: task.Last(), Owned: s.owns(job)}
	for i, column := range first(spec.GetColumns(), len(task.Cells)) {
		b.Input = append(b.Input, present.Fact{clip(60, column), string(task.Cells[i])})
	}
	if b.Input == nil && hasItem(task) {
		b.Input = []present.Fact{{"Item", present.TaskItem(task)}}
	}
	if asked := r.FormValue("attempt"); asked != "" {
		i := slices.IndexFunc(task.Attempts, func(a *model.Attempt) bool { return fmt.Sprint(a.Number) == asked })
		if i < 0 {
			return nil, notFound("task %s of %s has no attempt %.40q, or has had too many since to keep it", task.Name, job.Id, asked)
		}
		b.Shown = task.Attempts[i]
	}
	return b, nil
}

// task returns one task. Only a job's owner may ask for a task by itself, so for anyone else
// we read a page of one task.
func (s *Server) task(ctx context.Context, job *api.Job, spec *model.JobSpec, number uint64) (*api.Task, error) {
	if s.owns(job) {
		return s.client.Task(ctx, job.Id, number)
	}
	if index, ok := spec.TaskIndex(number); ok {
		page, err := s.client.TaskPage(ctx, job.Id, index, 1)
		if err != nil {
			return nil, err
		} else if len(page.Tasks) > 0 {
			return page.Tasks[0], nil
		}
	}
	return nil, notFound("%s has no task %d; its page lists the tasks", job.Id, number)
}

// goToTask serves the form in which a task's name is typed.
func goToTask(w http.ResponseWriter, r *http.Request) {
	to := taskQuery{}.url(r.PathValue("job"))
	if name := strings.TrimSpace(r.FormValue("name")); name != "" {
		to = taskURL(r.PathValue("job"), name)
	}
	http.Redirect(w, r, to, http.StatusSeeOther)
}
