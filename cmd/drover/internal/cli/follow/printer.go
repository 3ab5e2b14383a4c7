package follow

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

// Output that stayed on a tracker takes one call for each task. To keep up with a fast job, we
// fetch the short outputs of many tasks at once. A long output is copied straight to the
// screen when its task is reached.
const (
	PrefetchTasks = 32
	prefetchBytes = 256 << 10
)

// A Printer prints the stdout of each of a job's tasks, whole and in task order.
type Printer struct {
	*Watch
	// AsJSON, if set, gets an element for each task, in place of the plain output.
	AsJSON *screen.JSONArray
	// SaveIn, if set, also gets the results of the tasks that succeeded.
	SaveIn *ResultDir
	// Submitter says that this process has submitted the job as followed.
	Submitter bool
	delivery  delivery
	lost      Losses
}

// PrintAll prints until the job ends, and returns its outcome.
func (p *Printer) PrintAll(ctx context.Context) error {
	if p.lost.Screen = p.Screen; p.Submitter {
		defer p.reportDelivery(ctx, &p.delivery)()
	}
	job, err := p.Follow(ctx, p.JobID, func(job *api.Job, tasks []*api.Task) error {
		for batch := range slices.Chunk(tasks, PrefetchTasks) {
			if err := p.print(ctx, batch); err != nil {
				return err
			}
		}
		if err := p.Screen.Flush(); err != nil {
			return err
		}
		p.showProgress(ctx, job)
		return nil
	})
	if err != nil {
		return err
	}
	if p.AsJSON != nil {
		if err := errors.Join(p.AsJSON.End(), p.Screen.Flush()); err != nil {
			return err
		}
	}
	return p.conclude(ctx, job, p.lost.Tasks)
}

// A result is a finished task's output, on its way to the screen.
type result struct {
	task *api.Task
	// stdout and stderr copy those to a writer. stderr is nil if there is none to print.
	stdout, stderr func(io.Writer) error
	// err is why it is not all there.
	err error
}

func (p *Printer) print(ctx context.Context, tasks []*api.Task) error {
	var fetches sync.WaitGroup
	results := present.Each(tasks, func(task *api.Task) *result { return p.startFetch(ctx, &fetches, task) })
	fetches.Wait()

	for _, r := range results {
		if r.task.Last().GetResult().RanToEnd() {
			r.err = cmp.Or(p.printStdout(r), r.err)
		}
		if err := p.lost.Record(r.err); err != nil {
			return err
		}
		if err := p.relayStderr(r); errors.Is(err, client.ErrOutputLost) {
			sayInOrder(p.Screen, err)
		} else if err != nil {
			return err
		}
		p.delivery.add(r.task, true)
	}
	return nil
}

// startFetch begins to fetch a task's output and files in the background.
func (p *Printer) startFetch(ctx context.Context, fetches *sync.WaitGroup, task *api.Task) *result {
	r, attempt := &result{task: task, err: CheckOnRecord(task)}, task.Last()
	if !attempt.GetResult().RanToEnd() {
		return r
	}
	r.stdout = p.prefetch(ctx, fetches, OutputOf(p.JobID, task.Number, attempt, model.Stream_STDOUT), attempt.Result.StdoutSize)
	if size := attempt.Result.StderrSize; p.Throwaway && size > 0 { // the logs end with the cluster
		r.stderr = p.prefetch(ctx, fetches, OutputOf(p.JobID, task.Number, attempt, model.Stream_STDERR), size)
	}
	if p.saves(task) && attempt.Result.FilesSize > 0 {
		fetches.Go(func() {
			r.err = p.SaveIn.saveFiles(task.Number, func(to io.Writer) error {
				return p.FollowOutput(ctx, to, OutputOf(p.JobID, task.Number, attempt, model.Stream_FILES))
			})
		})
	} else if p.Keeper != nil && attempt.Result.FilesSize > 0 {
		fetches.Go(func() { r.err = p.Keeper.keepFiles(ctx, task) })
	}
	return r
}

func (p *Printer) saves(task *api.Task) bool {
	return p.SaveIn != nil && task.State == model.State_SUCCEEDED
}

func (p *Printer) printStdout(r *result) error {
	copyTo := r.stdout
	if p.saves(r.task) {
		copyTo = func(to io.Writer) error {
			return p.SaveIn.saveStdout(r.task.Number, func(file io.Writer) error { return r.stdout(io.MultiWriter(file, to)) })
		}
	}
	if p.AsJSON == nil {
		return copyTo(p.Screen)
	}
	var stdout bytes.Buffer
	if err := copyTo(&stdout); err != nil {
		return err
	}
	return p.AsJSON.Add(NewOutputJSON(r.task, r.task.Last(), model.Stream_STDOUT, stdout.Bytes()))
}

func (p *Printer) relayStderr(r *result) error {
	if r.stderr == nil {
		return nil
	}
	if err := p.Screen.Flush(); err != nil {
		return err
	}
	return r.stderr(p.Screen.Stderr())
}

// prefetch returns a function that copies an output to a writer. A short output is read into
// memory in the background, so the function may be called only once fetches are done.
func (p *Printer) prefetch(ctx context.Context, fetches *sync.WaitGroup, output client.Output, size uint64) func(io.Writer) error {
	// The attempt has ended, but FollowOutput, unlike ReadOutput, waits out an outage.
	if size > prefetchBytes {
		return func(w io.Writer) error { return p.FollowOutput(ctx, w, output) }
	}
	var fetched bytes.Buffer
	var err error
	if size > 0 {
		fetches.Go(func() { err = p.FollowOutput(ctx, &fetched, output) })
	}
	return func(w io.Writer) error {
		if err == nil {
			_, err = fetched.WriteTo(w)
		}
		return err
	}
}

// conclude returns the outcome of a job whose output has been printed. lost is the number of
// tasks whose output could not be read, which makes even a successful job exit with an error.
func (w *Watch) conclude(ctx context.Context, job *api.Job, lost int) error {
	outcome := Outcome(ctx, w.Connection, job)
	if lost == 0 {
		return outcome
	}
	incomplete := DescribeLosses(job, lost)
	if outcome == nil {
		return base.ExitWith(base.ExitRefused, "%s", incomplete)
	}
	w.Screen.Say("%s", incomplete)
	return outcome
}

// OutputOf names one stream of one attempt.
func OutputOf(job string, task uint64, attempt *model.Attempt, stream model.Stream) client.Output {
	return client.Output{Job: job, Task: task, Attempt: attempt, Stream: stream}
}

// maxNamedLosses is how many tasks with unreachable output are named one by one.
const maxNamedLosses = 10

// Losses counts the tasks whose output cannot be read, and names the first few on the screen.
type Losses struct {
	Screen *screen.Screen
	Tasks  int
}

// Record counts err and returns nil if it means that a task's output is lost. It returns any
// other error as it is.
func (l *Losses) Record(err error) error {
	if !errors.Is(err, client.ErrOutputLost) && !errors.Is(err, errUnsaved) {
		return err
	}
	if l.Tasks++; l.Tasks <= maxNamedLosses {
		sayInOrder(l.Screen, err)
	}
	return nil
}

// sayInOrder prints err after the results that came before it.
func sayInOrder(s *screen.Screen, err error) {
	_ = s.Flush() // the next Flush reports any error
	s.Say("%v", err)
}

// DescribeLosses says that the output of some of a job's tasks is missing, and what to do.
func DescribeLosses(job *api.Job, tasks int) string {
	return fmt.Sprintf("the output of %s lacks %s; if their trackers are only down, start them; or else run those tasks again with `drover job retry %[1]s`", job.Id, present.Plural(tasks, "task"))
}

// CheckOnRecord fails for a task that a retry inherited from an earlier job whose record is
// gone.
func CheckOnRecord(task *api.Task) error {
	if task.InheritedFrom == "" || len(task.Attempts) > 0 {
		return nil
	}
	return fmt.Errorf("%w: task %s succeeded in %s, of which no record is left", client.ErrOutputLost, task.Name, task.InheritedFrom)
}

// OutputJSON is what --json prints for one stream of a task. Scripts depend on its fields.
type OutputJSON struct {
	Task       uint64 `json:"task"`
	State      string `json:"state"`
	Attempt    uint32 `json:"attempt"`
	Stream     string `json:"stream"`
	Text       string `json:"text"`
	TextBase64 []byte `json:"text_base64,omitempty"`
}

// NewOutputJSON describes the data that an attempt wrote to a stream.
func NewOutputJSON(t *api.Task, a *model.Attempt, stream model.Stream, data []byte) OutputJSON {
	return OutputJSON{t.Number, t.State.String(), a.Number, present.Lower(stream), string(data), base.UnlessUTF8(data)}
}
