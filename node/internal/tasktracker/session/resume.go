package session

import (
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/tasktracker/journal"
)

// A Journal records what a tracker holds. The session appends what the cluster has told it. The Machine
// must append each attempt's start before it can have any effect, and its result before Session.Finished.
type Journal interface{ Append(*journal.Entry) }

// Resume has a new session keep a journal, and carry on from the state that is in it. It calls adopt in
// place of Machine.Start for each attempt that may be running.
func (s *Session) Resume(j Journal, state *journal.State, adopt func(*journal.Started)) {
	s.journal, s.ack = j, state.Ack
	s.joined = state.Ack != 0 || len(state.Attempts) > 0
	s.resumed = s.joined
	for _, id := range slices.Sorted(maps.Keys(state.Jobs)) {
		s.jobs[id] = true
		s.machine.AddJob(id, state.Jobs[id])
	}
	for _, id := range slices.SortedFunc(maps.Keys(state.Attempts), model.AttemptID.Compare) {
		switch a := state.Attempts[id]; {
		case a.Result != nil:
			s.report(time.Time{}, id, a.Result)
		case a.Started != nil:
			s.running[id] = active
			s.resources.restore(a.Started.Assignment)
			if adopt(a.Started); a.Instruction != nil { // the last process may have died before it passed this on
				s.instruct(a.Instruction)
			}
		default:
			s.handBack(id.Ref())
		}
	}
}

func (s *Session) record(entry *journal.Entry) {
	if s.journal != nil {
		s.journal.Append(entry)
	}
}

func (s *Session) recordReply(orders *model.Orders) {
	reply := orders.Reply
	entry := &journal.Entry{Ack: new(reply.Id), Dropped: slices.Concat(reply.Settled, reply.Kill), RemovedJobs: reply.EndedJobs, Jobs: orders.Specs, Instructions: reply.Instructions}
	for _, a := range orders.Assignments {
		entry.Accepted = append(entry.Accepted, a.Attempt)
	}
	s.record(entry)
}
