package session

import (
	"fmt"
	"testing"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/tasktracker/journal"
)

// resumed returns a tracker of one slot whose last process had finished task 0, was running 1, and had queued 2.
func resumed(t *testing.T) (*rig, *journal.State) {
	state := journal.NewState()
	state.Ack, state.Jobs[job] = 40, &model.JobSpec{}
	state.Attempts[attempt(0)] = journal.Attempt{Result: &model.Result{Outcome: model.Result_SUCCEEDED}}
	state.Attempts[attempt(1)] = journal.Attempt{Started: &journal.Started{Assignment: &model.Assignment{Attempt: attempt(1).Ref()}}}
	state.Attempts[attempt(2)] = journal.Attempt{}

	r := newRig(t, 1)
	r.Session = New(r.self, r)
	r.Resume(state, state.Clone(), func(s *journal.Started) { r.notes = append(r.notes, fmt.Sprint("adopt ", s.Assignment.Attempt.Task)) })
	r.did("add job, adopt 1")
	r.sends("SUCCEEDED 0, RETURNED 2, held 1")
	return r, state
}

func TestResumedSessionGoesOnFromTheLastReply(t *testing.T) {
	r, state := resumed(t)
	r.assign(&model.Reply{Settled: []*model.AttemptRef{attempt(0).Ref(), attempt(2).Ref()}}, 3)
	r.did("") // the adopted attempt has the slot
	r.finish(1, model.Result_SUCCEEDED)
	r.did("start 3")
	if _, accepted := state.Attempts[attempt(3)]; state.Ack != 41 || len(state.Attempts) != 2 || !accepted {
		t.Errorf("the journal holds %+v", state)
	}
}

func TestLostTrackerOffersItsAttemptsOnlyToAClusterThatCanTakeThemBack(t *testing.T) {
	r, _ := resumed(t)
	r.obey(&model.Orders{Verdict: model.Orders_REINIT, MinPatienceMs: 10_000})
	r.did("")
	r.sends("SUCCEEDED 0, RETURNED 2, held 1")

	r, state := resumed(t)
	r.obey(&model.Orders{Verdict: model.Orders_REINIT})
	r.did("kill 1, remove job")
	r.sends("ending 1")
	if state.Ack != 0 || len(state.Attempts)+len(state.Jobs) > 0 {
		t.Errorf("the journal holds %+v", state)
	}
}

func TestAttemptThatAStoppingProcessKilledIsNotBlamedByTheNext(t *testing.T) {
	state := journal.NewState()
	state.Ack, state.Jobs[job] = 40, &model.JobSpec{}
	state.Attempts[attempt(0)] = journal.Attempt{Result: &model.Result{Outcome: model.Result_KILLED}}
	r := newRig(t, 1)
	r.Session = New(r.self, r)
	r.Resume(state, state.Clone(), nil)
	r.sends("STOPPED 0")
}

func TestTimingAndEndOutliveTheProcessButSignalsDoNot(t *testing.T) {
	r, state := resumed(t)
	for _, i := range []*model.Instruction{{Timing: &model.Timing{KillGraceMs: 9}, Signals: []string{"USR1"}}, {End: true}} {
		i.Attempt = attempt(1).Ref()
		r.assign(&model.Reply{Instructions: []*model.Instruction{i}})
	}
	r.did("instruct 1 9 [USR1], instruct 1 0 [], kill 1")

	r.Session = New(r.self, r)
	r.Resume(state, state.Clone(), func(*journal.Started) {})
	r.did("add job, instruct 1 9 [], kill 1")
	r.sends("SUCCEEDED 0, RETURNED 2, held 1") // unlike a killed one, it is still to be reported
	r.Unanswered(r.now)
	r.finish(1, model.Result_KILLED)
	r.sends("SUCCEEDED 0, RETURNED 2, STOPPED 1")
}
