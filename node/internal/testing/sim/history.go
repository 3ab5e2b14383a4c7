package sim

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobtracker/leader"
)

// recordBytes is large, so that a few records fill the smallest history.
const recordBytes = 150 << 10

// followHistory enters jobs in a replica's catalog: from its own state or, once
// they have been retired, from another's catalog.
func (w *world) followHistory(r *replica) {
	view := r.View()
	for uint64(len(r.catalog)) < view.History().Archived {
		have := len(r.catalog)
		for job := range view.Archived(uint64(have)) {
			if job.Archive.Seq == uint64(have+1) {
				entry := proto.CloneOf(job.Job)
				entry.Archive.Bytes = recordBytes
				r.catalog = append(r.catalog, entry)
			}
			break
		}
		for _, peer := range w.replicas {
			if len(r.catalog) == have && len(peer.catalog) > have && !w.now.Before(peer.downUntil) {
				r.catalog = append(r.catalog, peer.catalog[have])
			}
		}
		if len(r.catalog) == have {
			return
		}
	}
}

// sweepHistory does the I/O of a leader's CompletedJobStore. The decisions are the view's.
func (w *world) sweepHistory(l *leadership) {
	if !w.isLeading(l) {
		return
	}
	w.after(w.upTo(500*time.Millisecond), func() { w.sweepHistory(l) })
	view := l.replica.View()
	propose := func(command *model.Command) {
		if command != nil {
			l.Request(leader.Request{Command: command, Done: func(fsm.Result, uint64) {}})
		}
	}

	archive := &model.ArchiveJobs{Dir: view.Settings().HistoryDir}
	for _, job := range view.Unarchived() {
		if archive.Dir == "" || !w.now.Before(w.storeDownUntil) {
			w.storeHas[job.ID()] = w.storeHas[job.ID()] || archive.Dir != ""
			archive.Jobs = append(archive.Jobs, job.Id)
		}
	}
	if len(archive.Jobs) > 0 {
		propose(&model.Command{Kind: &model.Command_ArchiveJobs{ArchiveJobs: archive}})
	}

	voters := make([]uint64, len(w.replicas))
	for i, r := range w.replicas {
		if !w.now.Before(r.downUntil) {
			voters[i] = uint64(len(r.catalog))
		}
	}
	own := l.replica.catalog
	propose(view.MarkStored(uint64(len(own)), voters))

	kept := own[min(uint64(len(own)), view.History().Pruned):]
	propose(view.PruneHistory(l.ClusterTime(w.now), slices.Values(kept), uint64(len(kept))*(&model.Archive{Bytes: recordBytes}).Footprint()))
	w.advance(l)
}

// isDurable reports whether a job's record would outlive any one jobtracker.
func (w *world) isDurable(job fsm.Job) bool {
	var copies int
	for _, r := range w.replicas {
		if seq := job.Archive.GetSeq(); seq > 0 && seq <= uint64(len(r.catalog)) && r.catalog[seq-1].Id == job.Id {
			copies++
		}
	}
	return copies > len(w.replicas)/2 && (job.Archive.Dir == "" || w.storeHas[job.ID()])
}
