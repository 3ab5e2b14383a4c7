package sweep

import (
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

// maxPruned is how many records one sweep gives up.
const maxPruned = 10_000

// Unarchived returns the next jobs to give places in the history.
func Unarchived(s *state.State) (jobs []state.Job) {
	for job := range s.Unarchived() {
		if !s.Settings().HistoryActive || len(jobs) == MaxJobs {
			break
		}
		jobs = append(jobs, job)
	}
	return jobs
}

// MarkStored returns how far the history is safe, or nil if that is no news. own
// is the place up to which the leader's catalog is complete, and voters the same
// for every voter, the leader included.
//
// The leader must be among the majority, since it answers for what is retired.
func MarkStored(s *state.State, own uint64, voters []uint64) *model.MarkStored {
	if len(voters) == 0 {
		return nil
	}
	rising := slices.Sorted(slices.Values(voters))
	through := min(rising[(len(rising)-1)/2], own, s.History().Archived)
	if through <= s.History().Stored {
		return nil
	}
	return &model.MarkStored{Through: through}
}

// PruneHistory returns the records to give up, or nil. catalog yields the leader's,
// oldest first, and bytes is what they take in all.
func PruneHistory(s *state.State, now time.Duration, catalog iter.Seq[*model.Job], bytes uint64) *model.PruneHistory {
	settings, marks := s.Settings(), s.History()
	var prune *model.PruneHistory
	for job := range catalog {
		seq := job.Archive.GetSeq()
		var reason string
		switch {
		case seq > marks.Stored || seq > marks.Pruned+maxPruned:
			return prune
		case seq <= marks.Pruned: // about to be deleted
		case now-time.Duration(job.EndedAt) > settings.HistoryRetain:
			reason = fmt.Sprintf("their jobs ended more than %s ago (history.retain)", settings.HistoryRetain)
		case bytes > settings.HistoryMaxBytes:
			reason = fmt.Sprintf("the history was over %s (history.max-bytes)", humanize.IBytes(settings.HistoryMaxBytes))
		default:
			return prune
		}
		if bytes -= min(bytes, job.Archive.Footprint()); reason != "" {
			prune = &model.PruneHistory{Through: seq, Reason: reason}
		}
	}
	return prune
}
