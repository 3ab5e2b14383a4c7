package journal

import (
	"cmp"
	"maps"

	"github.com/drover/drover/fsm/model"
)

// State is what a series of entries adds up to. The messages in it must not be changed.
type State struct {
	Owner    *Owner
	Ack      uint64
	Jobs     map[model.JobID]*model.JobSpec
	Attempts map[model.AttemptID]Attempt
	// Accounts says who the latest attempt of each job ran as, if each user has their own account.
	Accounts map[model.JobID]*model.Account
}

// An Attempt is one that the tracker has accepted.
type Attempt struct {
	// Started is nil if no runner can have started it.
	Started *Started
	// Result is nil until it has ended.
	Result *model.Result
	// Instruction sums up those that it has been given, without their signals. It is nil if there were none.
	Instruction *model.Instruction
}

// NewState returns the state of a tracker that holds nothing.
func NewState() *State {
	return &State{Jobs: map[model.JobID]*model.JobSpec{}, Attempts: map[model.AttemptID]Attempt{}, Accounts: map[model.JobID]*model.Account{}}
}

// Append applies an entry.
func (s *State) Append(e *Entry) {
	if e.Owner != nil {
		s.Owner = e.Owner
	}
	if e.Ack != nil {
		s.Ack = *e.Ack
	}
	for _, ref := range e.Dropped {
		delete(s.Attempts, ref.ID())
	}
	for _, id := range e.RemovedJobs {
		delete(s.Jobs, model.JobID(id))
		delete(s.Accounts, model.JobID(id))
	}
	for id, spec := range e.Jobs {
		s.Jobs[model.JobID(id)] = spec
	}
	for _, ref := range e.Accepted {
		s.Attempts[ref.ID()] = Attempt{}
	}
	for _, started := range e.Started {
		id := started.Assignment.GetAttempt().ID()
		s.update(id, Attempt{Started: started, Instruction: s.Attempts[id].Instruction})
		if account := started.Assignment.GetAccount(); account != nil && s.Jobs[id.Task.Job] != nil {
			s.Accounts[id.Task.Job] = account
		}
	}
	for id, account := range e.Accounts {
		s.Accounts[model.JobID(id)] = account
	}
	for _, report := range e.Ended {
		s.update(report.Attempt.ID(), Attempt{Result: report.Result})
	}
	for _, i := range e.Instructions {
		if a := s.Attempts[i.Attempt.ID()]; a.Result == nil {
			a.Instruction = &model.Instruction{Attempt: i.Attempt, Timing: cmp.Or(i.Timing, a.Instruction.GetTiming()), End: i.End || a.Instruction.GetEnd()}
			s.update(i.Attempt.ID(), a)
		}
	}
}

func (s *State) update(id model.AttemptID, to Attempt) {
	if _, accepted := s.Attempts[id]; accepted {
		s.Attempts[id] = to
	}
}

// Clone returns an independent copy.
func (s *State) Clone() *State {
	return &State{s.Owner, s.Ack, maps.Clone(s.Jobs), maps.Clone(s.Attempts), maps.Clone(s.Accounts)}
}

// entry returns the one entry that gives this state.
func (s *State) entry() *Entry {
	e := &Entry{Owner: s.Owner, Ack: &s.Ack, Jobs: map[uint64]*model.JobSpec{}, Accounts: map[uint64]*model.Account{}}
	for id, account := range s.Accounts {
		e.Accounts[uint64(id)] = account
	}
	for id, spec := range s.Jobs {
		e.Jobs[uint64(id)] = spec
	}
	for id, a := range s.Attempts {
		if e.Accepted = append(e.Accepted, id.Ref()); a.Result != nil {
			e.Ended = append(e.Ended, &model.Report{Attempt: id.Ref(), Result: a.Result})
		} else if a.Started != nil {
			e.Started = append(e.Started, a.Started)
		}
		if a.Instruction != nil {
			e.Instructions = append(e.Instructions, a.Instruction)
		}
	}
	return e
}
