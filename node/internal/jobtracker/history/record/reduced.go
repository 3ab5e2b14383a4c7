package record

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

// The history deletes its oldest records first, so one huge record would push out all the
// others. Such a job gets a reduced record instead, which has no tasks or items but those
// of its first failures.

const (
	// reducedFormat is the first format with reduced records. An older reader would take
	// the missing tasks for ones that never started.
	reducedFormat = 2
	// A whole record may take half of history.max-bytes, and the failed tasks of a reduced
	// one a sixteenth.
	wholeDivisor, failedDivisor = 2, 16
)

var (
	// ErrTooLarge means that a job's whole record would take too much of history.max-bytes.
	ErrTooLarge = errors.New("the record is too large for history.max-bytes")
	// ErrReduced means that a record is reduced, and lacks what was asked for.
	ErrReduced = errors.New("the record is reduced")
)

// WriteReduced writes the reduced record of a job for which Write returned ErrTooLarge.
func WriteReduced(to io.Writer, view *fsm.View, job fsm.Job) error {
	w, header := &blockWriter{to: to}, newHeader(view, job)
	// Only a retry would need these values, and a reduced record cannot be retried.
	for _, pairs := range [][][]byte{header.Spec.Env, header.Spec.EnvTemplates, header.Spec.MapReduce.GetSettings()} {
		for i, pair := range pairs {
			pairs[i], _, _ = bytes.Cut(pair, []byte("="))
		}
	}

	reduction := &Reduction{HistoryMaxBytes: view.Settings().HistoryMaxBytes}
	room := reduction.HistoryMaxBytes / failedDivisor
	failed := taskWriter{blockWriter: w}
	for index, task := range onlyFailed(view.EncodedTasks(job)) {
		if index >= job.Counts.Total() {
			break // the task that publishes the output, which is never listed
		}
		item := view.Item(job, index)
		size := uint64(len(task) + len(item))
		if size > room {
			break
		}
		failed.addWithItem(index, task, item)
		room -= size
		reduction.FailedTasks++
		reduction.FailedBelow = index + 1
	}
	if reduction.FailedTasks == job.Counts.Failed {
		reduction.FailedBelow = job.Counts.Total()
	}
	header.Failed, header.Reduction = failed.close(), reduction
	return w.finish(header, view.Format())
}

// A limitedWriter fails with ErrTooLarge once it is given more than it has room for.
type limitedWriter struct {
	to   io.Writer
	room uint64
}

func (l *limitedWriter) Write(data []byte) (int, error) {
	if uint64(len(data)) > l.room {
		return 0, ErrTooLarge
	}
	l.room -= uint64(len(data))
	return l.to.Write(data)
}

// keptFailure returns a task of a reduced record, with its item.
func (r *Reader) keptFailure(index uint32) (task *model.Task, item []byte, err error) {
	block := blockOf(r.Failed, index)
	if block == nil {
		return nil, nil, ErrReduced
	}
	kept := &r.tasks.Tasks
	if err := r.switchTo(block, &r.tasks.block, kept); err != nil {
		return nil, nil, err
	}
	i, found := slices.BinarySearch(kept.Indexes, index)
	if !found {
		return nil, nil, ErrReduced
	}
	task = new(model.Task)
	if i >= min(len(kept.Tasks), len(kept.Items)) || proto.Unmarshal(kept.Tasks[i], task) != nil {
		return nil, nil, fmt.Errorf("%w at task index %d", ErrDamaged, index)
	}
	return task, kept.Items[i], nil
}
