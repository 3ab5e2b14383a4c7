package session

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

const (
	// copyGrace is how long past its deadline a stopping tracker waits for its results to be copied.
	copyGrace = 5 * time.Second
	// explainCopyAfter is how long a result waits before heartbeats say what for.
	explainCopyAfter = time.Second
)

// A Copier gives attempts' output a second copy. Its methods must not block.
type Copier interface {
	// Obey sees each answer of the leader before the session acts on it.
	Obey(*model.Orders)
	// Copy is called for each attempt that has ended. If it returns true, the result is not reported until
	// Session.Copied is called.
	Copy(model.AttemptID, *model.Result) bool
	// Backlogged reports whether so much waits that the tracker should take no more work.
	Backlogged() bool
	// WaitsFor says what a job's results are waiting for.
	WaitsFor(model.JobID) string
	Holdings() *model.Holdings
}

// An uncopied result has given up its slot, and is not yet reported.
type uncopied struct {
	*model.Result
	since time.Time
}

// UseCopier has a new session hold back each result until its output is safe from the loss of this machine.
func (s *Session) UseCopier(c Copier) { s.copier = c }

// Copied lets a result be reported. refusal is why its output could not be kept, or "".
func (s *Session) Copied(now time.Time, id model.AttemptID, refusal string) {
	if u, ok := s.uncopied[id]; !ok {
		return
	} else if refusal != "" {
		s.reportUncopied(id, u.Result, model.Result_FAILED, refusal)
	} else {
		s.reports = append(s.reports, &model.Report{Attempt: id.Ref(), Result: u.Result})
	}
	delete(s.uncopied, id)
	s.outbox.markDirty(now)
}

// reportUncopied reports a result whose output has no copy. A success then does not count.
func (s *Session) reportUncopied(id model.AttemptID, result *model.Result, outcome model.Result_Outcome, cause string) {
	if result.Outcome == model.Result_SUCCEEDED && (result.FilesSize > 0 || result.StdoutSize > uint64(len(result.Stdout))) {
		result = proto.CloneOf(result) // the journal shares it
		result.Outcome, result.Cause, result.Fatal = outcome, cause, outcome == model.Result_FAILED
	}
	s.reports = append(s.reports, &model.Report{Attempt: id.Ref(), Result: result})
}

// stopWaitingForCopies is for a tracker that must leave.
func (s *Session) stopWaitingForCopies(now time.Time) {
	for _, id := range s.uncopiedIDs() {
		s.reportUncopied(id, s.uncopied[id].Result, model.Result_STOPPED, fmt.Sprintf("tracker %s was stopped before the output had a copy", s.self.Name))
		delete(s.uncopied, id)
		s.outbox.markDirty(now)
	}
}

func (s *Session) uncopiedIDs() []model.AttemptID {
	return slices.SortedFunc(maps.Keys(s.uncopied), model.AttemptID.Compare)
}

// addCopies adds to a heartbeat the results that wait, and what the tracker holds.
func (s *Session) addCopies(now time.Time, hb *model.Heartbeat) {
	if s.copier == nil {
		return
	}
	room := model.MaxProgressBytes / 2
	for _, id := range s.uncopiedIDs() {
		hb.Held, hb.Copying = append(hb.Held, id.Ref()), append(hb.Copying, id.Ref())
		if room > 0 && now.Sub(s.uncopied[id].since) >= explainCopyAfter {
			p := &model.Progress{Attempt: id.Ref(), Done: 1, WaitsFor: s.copier.WaitsFor(id.Task.Job)}
			hb.Progress, room = append(hb.Progress, p), room-proto.Size(p)
		}
	}
	if hb.Holdings = s.copier.Holdings(); s.copier.Backlogged() {
		hb.Used.Slots += model.MaxAttemptsHeld // so that not even a queue has room
	}
}
