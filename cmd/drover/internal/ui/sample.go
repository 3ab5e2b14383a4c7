package ui

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

// These bound the calls that one sample makes to the leader, whatever the size of the job.
const (
	// A sample reads up to sampledRanges ranges of rangeTasks consecutive tasks. A range takes
	// one call, or up to rangePages calls if its tasks have long items.
	sampledRanges, rangeTasks, rangePages = 5, 2000, 3
	// A large job that is still running gets fewer ranges, since it is sampled again and
	// again, and its leader is already busy with it.
	liveRanges = 3
	// A sample of an unfinished job is reused for this many times as long as it took to read.
	sampleReuseFactor = 10
	// Once a sample is older than this, the page says when it was taken.
	sampleFreshFor = 3 * time.Second
)

// A taskSample is the tasks from which a job's charts are drawn. For a small job that is all
// of them. For a large one it is a few ranges of consecutive tasks, the tasks that failed or
// ran again most recently, and the attempts that are running.
type taskSample struct {
	job            *api.Job
	spec           *model.JobSpec
	began, expires time.Time

	why    *api.ExplainJobResponse
	events []*api.Event // newest first
	gaps   []gap

	mu    sync.Mutex // guards tasks while the sample is being read
	tasks map[uint64]*api.Task
}

// A gap is the time in which the tasks between two ranges were started.
type gap struct {
	from, to time.Time
	tasks    uint32
}

// coverage is how many tasks a sample holds, and how many of those failed.
type coverage struct{ Tasks, Failed uint32 }

func (s *Server) sampleTasks(ctx context.Context, job *api.Job, spec *model.JobSpec) (*taskSample, error) {
	if last := s.samples.get(job.Id); last != nil && last.isCurrent(job, time.Now()) {
		return last, nil
	}
	v := &taskSample{job: job, spec: spec, began: time.Now(), tasks: map[uint64]*api.Task{}}

	// The failures are found by a scan of the whole job, so nothing else waits for them.
	calls, ctx := errgroup.WithContext(ctx)
	calls.Go(func() (err error) { v.why, err = s.client.Explain(ctx, job.Id); return err })
	calls.Go(func() error { return s.fillSample(ctx, v) })
	if err := calls.Wait(); err != nil {
		return nil, err
	}
	for _, group := range v.why.Failures {
		v.add(group.Example)
	}
	v.expires = time.Now().Add(sampleReuseFactor * time.Since(v.began))
	s.samples.put(job.Id, v)
	return v, nil
}

// isCurrent reports whether a sample can still be shown for job. It cannot if the job has
// retired since, because its tasks may then be gone.
func (v *taskSample) isCurrent(job *api.Job, now time.Time) bool {
	const endedLife = time.Minute // a job that has ended can still lose results
	// A refusal to retry is lifted as soon as another job is retried.
	settled := job.State.Finished() && v.why.RetryRefusal == ""
	return v.job.State == job.State && v.job.Source == job.Source && (now.Before(v.expires) || settled && now.Sub(v.began) < endedLife)
}

// asOf returns when a sample was taken, if it may be well behind its job, and else 0.
func (v *taskSample) asOf(now time.Time) (unixMs int64) {
	if v.job.State.Finished() || now.Sub(v.began) <= sampleFreshFor {
		return 0
	}
	return v.began.UnixMilli()
}

// fillSample reads the job's events and the tasks of the sample.
func (s *Server) fillSample(ctx context.Context, v *taskSample) error {
	starts := rangeStarts(v.job.Counts, v.spec.GetRetry() != nil)
	read := make([][]*api.Task, len(starts))
	calls, callCtx := errgroup.WithContext(ctx)
	calls.Go(func() (err error) {
		v.events, err = newestFirst(s.client.JobEvents(callCtx, v.job.Id, false))
		return err
	})
	for i, start := range starts {
		calls.Go(func() (err error) { read[i], err = s.readRange(callCtx, v.job, start); return err })
	}
	if err := calls.Wait(); err != nil {
		return err
	}
	for i, tasks := range read {
		if v.add(tasks...); i > 0 {
			v.noteGap(read[i-1], tasks)
		}
	}
	if v.coverage() == nil {
		return nil
	}
	return s.addNotable(ctx, v)
}

// rangeStarts spreads the ranges over the tasks that have started. Those are the
// first ones, except in a retry.
func rangeStarts(counts *model.Counts, retry bool) (starts []uint32) {
	reach, most := counts.Total(), uint32(sampledRanges)
	if reach > sampledRanges*rangeTasks {
		if counts.Finished() < reach {
			most = liveRanges
		}
		if !retry {
			reach = min(reach, counts.Succeeded+counts.Failed+counts.Running+rangeTasks/2)
		}
	}
	step := max(rangeTasks, (reach-min(reach, rangeTasks)+most-2)/(most-1))
	for start := uint32(0); start < reach && len(starts) < int(most); start += step {
		starts = append(starts, start)
	}
	return starts
}

func (s *Server) readRange(ctx context.Context, job *api.Job, from uint32) (tasks []*api.Task, err error) {
	for range rangePages {
		page, err := s.client.TaskPage(ctx, job.Id, from, uint32(rangeTasks-len(tasks)))
		if err != nil {
			return nil, err
		}
		if tasks, from = append(tasks, page.Tasks...), page.Next; len(tasks) >= rangeTasks || from >= job.Counts.Total() {
			break
		}
	}
	return tasks, nil
}

// add keeps tasks without their items and output, which may be large.
func (v *taskSample) add(tasks ...*api.Task) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for _, t := range tasks {
		v.tasks[t.Number] = &api.Task{Index: t.Index, Number: t.Number, Name: t.Name, State: t.State, Attempts: t.Attempts, InheritedFrom: t.InheritedFrom}
	}
}

func (v *taskSample) noteGap(before, after []*api.Task) {
	if len(before) == 0 || len(after) == 0 {
		return
	}
	last, next := before[len(before)-1], after[0]
	if len(last.Attempts) > 0 && len(next.Attempts) > 0 && last.InheritedFrom+next.InheritedFrom == "" && next.Index > last.Index+1 {
		v.gaps = append(v.gaps, gap{startOf(last.Attempts[0]), startOf(next.Attempts[0]), next.Index - last.Index - 1})
	}
}

// coverage returns nil if the sample has every task.
func (v *taskSample) coverage() *coverage {
	c := &coverage{Tasks: uint32(len(v.tasks))}
	if c.Tasks >= v.job.Counts.Total() {
		return nil
	}
	for _, t := range v.tasks {
		if t.State == model.State_FAILED {
			c.Failed++
		}
	}
	return c
}

const (
	// The tasks that events name are fetched one by one. For a job in the history, each makes
	// the leader read a block of the record.
	maxEventTasks    = 40
	maxTrackersAsked = 200
	// Each read waits for the leader to hear from a quorum, and reads made at once share that.
	parallelCalls = 50
)

// addNotable adds what the ranges may have missed: the tasks that failed or ran again, and the
// attempts that are running.
func (s *Server) addNotable(ctx context.Context, v *taskSample) error {
	missing := first(v.missingEventTasks(), maxEventTasks)

	calls, ctx := errgroup.WithContext(ctx)
	calls.Go(func() error { return s.addRunning(ctx, v) })
	calls.Go(func() error {
		return inParallel(ctx, missing, func(ctx context.Context, number uint64) error {
			task, err := s.task(ctx, v.job, v.spec, number)
			if err == nil {
				v.add(task)
			}
			return err
		})
	})
	return calls.Wait()
}

// missingEventTasks returns the tasks that the job's events name and the sample lacks, the
// latest first. Some of them went on to succeed.
func (v *taskSample) missingEventTasks() (wanted []uint64) {
	for _, e := range v.events {
		if e.Task != nil && v.tasks[*e.Task] == nil && !slices.Contains(wanted, *e.Task) {
			wanted = append(wanted, *e.Task)
		}
	}
	return wanted
}

// addRunning finds the running attempts by asking about each tracker. Listing the job's
// running tasks instead would make the leader scan all of its tasks.
func (s *Server) addRunning(ctx context.Context, v *taskSample) error {
	if v.job.Counts.Running == 0 || v.spec == nil {
		return nil
	}
	trackers, err := s.client.Trackers(ctx)
	if err != nil {
		return err
	}
	busy := slices.DeleteFunc(trackers, func(t *api.Tracker) bool { return t.Attempts == 0 })
	return inParallel(ctx, first(busy, maxTrackersAsked), func(ctx context.Context, t *api.Tracker) error {
		detail, err := s.client.Tracker(ctx, t.Name)
		for _, a := range detail.GetAttempts() {
			if a.Job == v.job.Id {
				v.addAttempt(t.Name, a)
			}
		}
		if errors.Is(err, client.ErrNotFound) { // lost just now
			return nil
		}
		return err
	})
}

func (v *taskSample) addAttempt(tracker string, a *api.RunningAttempt) {
	number, _ := v.job.TaskNumber(a.TaskName)
	index, counted := v.spec.TaskIndex(number)
	if !counted || v.spec.TaskName(index) != a.TaskName { // the task that publishes the output is not one of the job's own
		return
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	task := v.tasks[number]
	if task == nil {
		task = &api.Task{Index: index, Number: number, Name: a.TaskName}
		v.tasks[number] = task
	}
	if !slices.ContainsFunc(task.Attempts, func(known *model.Attempt) bool { return known.Number == a.Attempt }) {
		task.State, task.Attempts = model.State_RUNNING, append(task.Attempts, &model.Attempt{Number: a.Attempt, Tracker: tracker, AssignedMs: a.AssignedMs})
	}
}

func inParallel[T any](ctx context.Context, items []T, call func(context.Context, T) error) error {
	calls, ctx := errgroup.WithContext(ctx)
	calls.SetLimit(parallelCalls)
	for _, item := range items {
		calls.Go(func() error { return call(ctx, item) })
	}
	return calls.Wait()
}
