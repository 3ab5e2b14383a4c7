package state

import (
	"cmp"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

// A notice is an event that is kept for users to read. Notices are kept in ring buffers: one for each job,
// and two for the cluster, so that routine sweeps do not push out the loss of a tracker. Transitions use
// these sizes, so changing one needs a new format.
const (
	clusterRing model.JobID = 0
	routineRing model.JobID = 1

	keptClusterNotices = 1000
	keptJobNotices     = 200
	// pinnedJobNotices are never pushed out of a job's ring: its submit and its start.
	pinnedJobNotices = 2
	namedJobs        = 5
)

// A ringSlot is a notice's place in its ring, from 1.
type ringSlot struct {
	ring model.JobID
	n    uint64
}

func (a ringSlot) compare(b ringSlot) int {
	return cmp.Or(cmp.Compare(a.ring, b.ring), cmp.Compare(a.n, b.n))
}

// JobNotices returns a job's notices after a seq, oldest first.
func (s *State) JobNotices(job model.JobID, after uint64) []*model.Notice {
	var notices []*model.Notice
	for slot, notice := range s.notices.DownFrom(ringSlot{job, math.MaxUint64}) {
		if slot.ring != job || notice.Seq <= after {
			break
		}
		notices = append(notices, notice)
	}
	slices.Reverse(notices)
	return notices
}

// ClusterNotices returns the cluster's notices after a seq, oldest first.
func (s *State) ClusterNotices(after uint64) []*model.Notice {
	notices := append(s.JobNotices(clusterRing, after), s.JobNotices(routineRing, after)...)
	slices.SortFunc(notices, func(a, b *model.Notice) int { return cmp.Compare(a.Seq, b.Seq) })
	return notices
}

// emit reports an event, and keeps a notice of it if users would want one.
func (s *State) emit(e model.Event) {
	s.events = append(s.events, e)
	switch {
	case e.Kind == model.Notice_ATTEMPT_LAUNCHED:
	case e.Kind == model.Notice_ATTEMPT_ENDED:
		// A success is in the task's record, and the kill of a task or a job has its own notice.
		if o := e.Result.Outcome; o != model.Result_SUCCEEDED && o != model.Result_RETURNED && o != model.Result_KILLED || e.Result.TaskSpared {
			s.keepNotice(e.Job, s.newNotice(e))
		}
	case e.Kind.Routine():
		s.keepNotice(routineRing, s.newNotice(e))
	default:
		s.keepNotice(cmp.Or(e.Job, clusterRing), s.newNotice(e))
	}
}

func (s *State) newNotice(e model.Event) *model.Notice {
	s.lastNotice++
	notice := &model.Notice{
		Seq: s.lastNotice, AtMs: s.wallMS, Kind: e.Kind, By: e.By, Reason: e.Reason,
		Jobs: jobNumbers(e.Jobs[:min(len(e.Jobs), namedJobs)]), Tracker: e.Tracker, State: e.State, Count: e.Count, Subject: e.Subject,
	}
	if e.Job != 0 {
		notice.Jobs = []uint64{uint64(e.Job)}
	}
	if e.Attempt.Task.Job != 0 {
		notice.Attempt = e.Attempt.Ref()
	}
	if e.Result != nil {
		notice.Outcome, notice.Reason = e.Result.Outcome, e.Result.Cause
	}
	return notice
}

func (s *State) keepNotice(ring model.JobID, notice *model.Notice) {
	slot := ringSlot{ring, 1}
	if last, _, ok := s.notices.Floor(ringSlot{ring, math.MaxUint64}); ok && last.ring == ring {
		slot.n = last.n + 1
	}
	s.notices.Set(slot, notice)
	s.bytes += noticeBytes(ring, notice)

	kept, pinned := uint64(keptJobNotices), uint64(pinnedJobNotices)
	if !ring.HasEpoch() {
		kept, pinned = keptClusterNotices, 0
	}
	if slot.n > kept+pinned {
		slot.n -= kept
		s.bytes -= noticeBytes(ring, s.notices.At(slot))
		s.notices.Delete(slot)
	}
}

func (s *State) dropNotices(job model.JobID) {
	for _, notice := range s.JobNotices(job, 0) {
		s.bytes -= noticeBytes(job, notice)
	}
	s.notices.DeleteRange(ringSlot{job, 0}, ringSlot{job, math.MaxUint64})
}

func (s *State) announce(c *model.Announce) {
	if slot, last, ok := s.notices.Floor(ringSlot{clusterRing, math.MaxUint64}); ok && slot.ring == clusterRing &&
		proto.Equal(c, &model.Announce{Kind: last.Kind, By: last.By, Reason: last.Reason, Count: last.Count, Subject: last.Subject}) {
		return
	}
	s.emit(model.Event{Kind: c.Kind, By: c.By, Reason: c.Reason, Count: c.Count, Subject: c.Subject})
}

// HistoryFailing reports whether the latest notice about the history says that it cannot be written.
func (s *State) HistoryFailing() bool {
	for _, notice := range s.notices.DownFrom(ringSlot{clusterRing, math.MaxUint64}) {
		if notice.Kind == model.Notice_HISTORY_FAILING || notice.Kind == model.Notice_HISTORY_RECOVERED {
			return notice.Kind == model.Notice_HISTORY_FAILING
		}
	}
	return false
}
