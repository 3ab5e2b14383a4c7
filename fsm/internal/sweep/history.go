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

// maxPruned is the most records that one sweep prunes.
const maxPruned = 10_000

// Unarchived returns the next finished jobs to add to the history.
func Unarchived(s *state.State) (jobs []state.Job) {
	for job := range s.Unarchived() {
		if !s.Settings().HistoryActive || len(jobs) == MaxJobs {
			break
		}
		jobs = append(jobs, job)
	}
	return jobs
}

// MarkStored returns the sequence number up to which a majority of jobtrackers has every record, or nil if
// that has not risen. own is the number up to which the leader has them all. voters holds the same for
// every voter, the leader included.
//
// The leader must be among the majority, since it answers the questions about retired jobs.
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

// PruneHistory returns the command that prunes the records past history.retain or history.max-bytes, or
// nil if there are none. catalog yields the leader's records, oldest first, and bytes is their total size.
//
// Records go in order, so one that a retry needs holds back all later ones, but not past the budget.
func PruneHistory(s *state.State, now time.Duration, catalog iter.Seq[*model.Job], bytes uint64) *model.PruneHistory {
	settings, marks := s.Settings(), s.History()
	retries := inheritance{state: s}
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
		if reason != "" && bytes <= settings.HistoryMaxBytes && (retries.needs(job.ID()) || retries.isRetryInMemory(job.ID())) {
			return prune
		}
		if bytes -= min(bytes, job.Archive.Footprint()); reason != "" {
			prune = &model.PruneHistory{Through: seq, Reason: reason}
		}
	}
	return prune
}
