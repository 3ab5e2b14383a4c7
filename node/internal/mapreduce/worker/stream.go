package worker

import (
	"bytes"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobfiles/outdir"
	"github.com/drover/drover/node/internal/mapreduce/extsort"
	"github.com/drover/drover/node/internal/mapreduce/jobconf"
	"github.com/drover/drover/node/internal/mapreduce/streaming"
	"github.com/drover/drover/node/storage"
)

// folderTimeout bounds making an attempt's folder and removing it, which the task's own
// timeout does not cover.
const folderTimeout = 10 * time.Minute

// stream runs a map or a reduce. Unless it succeeds, it leaves nothing in the output.
func (w *worker) stream(ctx context.Context) error {
	plan, err := jobconf.Compile(w.spec.MapReduce)
	if err != nil {
		return err
	}
	dir, err := outdir.Open(w.spec.Output)
	if err != nil {
		return err
	}
	defer dir.Close()

	name := w.spec.HadoopName(w.Attempt)
	beginning, cancel := context.WithTimeout(ctx, folderTimeout)
	defer cancel()
	folder, err := dir.Begin(beginning, name)
	if err != nil {
		return err
	}
	defer folder.Close()
	err = w.runPipeline(ctx, plan, folder)

	ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), folderTimeout)
	defer cancel()
	if endErr := dir.End(ending, name, err == nil && ctx.Err() == nil); err == nil {
		err = errors.Join(endErr, context.Cause(ctx))
	}
	return err
}

func (w *worker) runPipeline(ctx context.Context, plan *jobconf.Plan, folder *storage.Folder) (err error) {
	role, number := w.spec.Role(w.Attempt.Task.Index)
	place := jobconf.Place{WorkOutputDir: storage.Display(folder.URL("")), OutputDir: storage.Display(w.spec.Output.Url)}
	attempt := &streaming.Attempt{Plan: plan, Number: int(number), Stderr: os.Stderr, Output: folder, Meter: &w.meter}
	// The name is hidden from a command's `rm $TMPDIR/*`.
	if attempt.Scratch, err = os.MkdirTemp("", ".spills"); err != nil {
		return &extsort.DiskError{Err: err}
	}
	if role == model.Reduce {
		attempt.Env = w.environment(place)
		return attempt.Reduce(ctx, w.Runs)
	}

	split, err := model.ParseSplit(w.Item)
	if err != nil {
		return err
	}
	place.InputFile, place.Start, place.Length = storage.Display(split.URL), split.Start, split.Length
	attempt.Env = w.environment(place)
	if w.Sorted == "" {
		return attempt.Map(ctx, split, nil)
	}
	sorted, err := os.OpenFile(w.Sorted, os.O_RDWR, 0)
	if err != nil {
		return &extsort.DiskError{Err: err}
	}
	err = attempt.Map(ctx, split, sorted)
	if closeErr := sorted.Close(); err == nil && closeErr != nil {
		return &extsort.DiskError{Err: closeErr}
	}
	return err
}

// environment is that of the task's commands. Of two values for a name, the later counts.
func (w *worker) environment(place jobconf.Place) []string {
	env := slices.Concat([]string{"TMPDIR=" + os.TempDir()}, w.Env, jobconf.Environment(&w.spec, w.Attempt, place))
	for _, pair := range slices.Concat(w.spec.Env, w.spec.Secrets) {
		// Env already has the right CUDA_VISIBLE_DEVICES: the GPUs assigned to the task or, on a
		// tracker without GPUs, the job's own value.
		if !bytes.HasPrefix(pair, []byte("CUDA_VISIBLE_DEVICES=")) {
			env = append(env, string(pair))
		}
	}
	return env
}
