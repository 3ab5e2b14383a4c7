package worker

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobfiles/outage"
	"github.com/drover/drover/node/internal/jobfiles/outdir"
	"github.com/drover/drover/node/internal/mapreduce/extsort"
	"github.com/drover/drover/node/internal/mapreduce/jobconf"
	"github.com/drover/drover/node/internal/mapreduce/streaming"
	"github.com/drover/drover/node/storage"
)

const (
	// folderTimeout bounds each try at making an attempt's folder and at removing it, which the task's
	// own timeout does not cover.
	folderTimeout = 10 * time.Minute
	// maxStartOvers is how many of a task's attempts an outage may stop without using a retry. A store
	// that breaks off every large write would otherwise keep the task running for ever.
	maxStartOvers = 10
)

// A startOverError ends an attempt that has lost its work to an outage of a store, which is now back.
type startOverError struct{ error }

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
	var folder *storage.Folder
	err = w.patiently(ctx, func(ctx context.Context) (err error) {
		folder, err = dir.Begin(ctx, name)
		return err
	})
	if err != nil {
		return err
	}
	defer folder.Close()

	err = w.runPipeline(ctx, plan, dir, folder)
	if outage.Is(err) && w.Attempt.Number < maxStartOvers {
		err = cmp.Or[error](w.awaitStore(ctx, folder), startOverError{fmt.Errorf("it has to start over after an outage: %w", err)})
	}
	if err == nil {
		err = dir.ResolveLinks(ctx, &w.waiter, name, w.Scratch)
	}
	if err == nil {
		err = w.patiently(ctx, func(ctx context.Context) error { return dir.End(ctx, name, true) })
	}
	if err = cmp.Or(err, context.Cause(ctx)); err != nil {
		ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), folderTimeout)
		defer cancel()
		_ = dir.End(ending, name, false) // what stays is removed when the job ends
	}
	return err
}

// patiently runs an operation on the output folder, and repeats it during an outage.
func (w *worker) patiently(ctx context.Context, op func(context.Context) error) error {
	return w.waiter.Do(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, folderTimeout)
		defer cancel()
		return op(ctx)
	})
}

// awaitStore waits until a file can be written in an attempt's folder. A read would not show that HDFS
// has left safe mode.
func (w *worker) awaitStore(ctx context.Context, folder *storage.Folder) error {
	return w.patiently(ctx, func(ctx context.Context) error {
		_, err := folder.Write(ctx, "probe", func(w io.Writer) error {
			_, err := io.WriteString(w, "\n") // an empty file would need no datanode
			return err
		})
		return err
	})
}

func (w *worker) runPipeline(ctx context.Context, plan *jobconf.Plan, dir *outdir.Dir, folder *storage.Folder) (err error) {
	role, number := w.spec.Role(w.Attempt.Task.Index)
	place := jobconf.Place{WorkOutputDir: storage.Display(folder.URL("")), OutputDir: storage.Display(w.spec.Output.Url)}
	attempt := &streaming.Attempt{Plan: plan, Number: int(number), Stderr: os.Stderr, Output: folder, Meter: &w.meter, Waiter: &w.waiter}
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
	err = w.patiently(ctx, func(ctx context.Context) (err error) {
		attempt.Input, err = dir.InputOf(ctx, number)
		return err
	})
	if err != nil {
		return err
	}
	place.InputFile, place.Start, place.Length = storage.Display(split.URL), split.Start, split.Length
	attempt.Env = w.environment(place)
	if w.Sorted == "" {
		_, err := attempt.Map(ctx, split, nil)
		return err
	}
	sorted, err := os.OpenFile(w.Sorted, os.O_RDWR, 0)
	if err != nil {
		return &extsort.DiskError{Err: err}
	}
	w.digest, err = attempt.Map(ctx, split, sorted)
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
