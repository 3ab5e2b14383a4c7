package workload

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/client"
	"github.com/drover/drover/test/chaos/evidence"
)

// ReadKept adds to a run's jobs the log and the file of each task that has left them, and has succeeded.
func ReadKept(ctx context.Context, c *client.Client, run *evidence.Run) error {
	for i := range run.Jobs {
		job := &run.Jobs[i]
		job.Kept = map[int]evidence.Kept{}
		for _, task := range job.Tasks {
			if job.Yield != nil || task.State != model.State_SUCCEEDED || !evidence.LeavesOutput(int(task.Number)) {
				continue
			}
			var log, archive bytes.Buffer
			output := client.Output{Job: job.Id, Task: task.Number, Attempt: task.Last(), Stream: model.Stream_STDERR}
			err := c.ReadOutput(ctx, &log, output)
			output.Stream = model.Stream_FILES
			switch err = errors.Join(err, c.ReadOutput(ctx, &archive, output)); {
			case errors.Is(err, client.ErrNotFound) && run.Retain > 0:
			case errors.Is(err, client.ErrOutputLost):
				job.Kept[int(task.Number)] = evidence.Kept{Err: err.Error()}
			case err != nil:
				return err
			default:
				job.Kept[int(task.Number)] = evidence.Kept{Log: log.String(), File: firstFile(&archive)}
			}
		}
	}
	return nil
}

// firstFile returns as much as can be read of it.
func firstFile(archive io.Reader) string {
	files := tar.NewReader(archive)
	_, _ = files.Next()
	text, _ := io.ReadAll(files)
	return string(text)
}
