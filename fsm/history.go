package fsm

import (
	"iter"
	"time"

	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/internal/sweep"
	"github.com/drover/drover/fsm/model"
)

// A finished job enters the history in three steps. The command ArchiveJobs gives it a sequence number.
// Each jobtracker then stores its record. The command MarkStored notes that a majority has done so, and
// only then can the job be retired.

// Watermarks say how far the history has come.
type Watermarks = state.Watermarks

// History returns the history's watermarks.
func (v *View) History() Watermarks { return v.state.History() }

// HistoryWriter is the random id under which this cluster writes to a history.dir, so that
// it never overwrites the records of another. It is empty in format 1.
func (v *View) HistoryWriter() string { return v.state.HistoryWriter() }

// Wrote reports whether this cluster wrote a record itself, and so may delete it.
func (v *View) Wrote(record *model.Archive) bool { return v.state.Wrote(record) }

// Archived yields the jobs in memory with sequence numbers above the given one, in order.
func (v *View) Archived(after uint64) iter.Seq[Job] { return v.state.Archived(after) }

// EncodedTasks yields, by index, each encoded model.Task of a job that has had an attempt, and
// has none running.
func (v *View) EncodedTasks(job Job) iter.Seq2[uint32, []byte] { return v.state.EncodedTasks(job.ID()) }

// Unarchived returns the next finished jobs to add to the history. There are none while the history is
// off.
func (v *View) Unarchived() []Job { return sweep.Unarchived(v.state) }

// MarkStored returns the command that notes up to which sequence number a majority has every record, or
// nil if that has not risen. own is that number for the leader, and voters holds it for every voter, the
// leader included.
func (v *View) MarkStored(own uint64, voters []uint64) *model.Command {
	if c := sweep.MarkStored(v.state, own, voters); c != nil {
		return &model.Command{Kind: &model.Command_MarkStored{MarkStored: c}}
	}
	return nil
}

// PruneHistory returns the command that prunes the records past history.retain or history.max-bytes, or
// nil. catalog yields the leader's records, oldest first, and bytes is their total size. now is cluster
// time.
func (v *View) PruneHistory(now time.Duration, catalog iter.Seq[*model.Job], bytes uint64) *model.Command {
	if c := sweep.PruneHistory(v.state, now, catalog, bytes); c != nil {
		return &model.Command{Kind: &model.Command_PruneHistory{PruneHistory: c}}
	}
	return nil
}

// HistoryFailing reports whether the latest event about the history says that it cannot be written.
func (v *View) HistoryFailing() bool { return v.state.HistoryFailing() }
