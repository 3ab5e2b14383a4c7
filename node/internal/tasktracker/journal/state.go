package journal

import (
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
		s.update(id, Attempt{Started: started})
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
	}
	return e
}
