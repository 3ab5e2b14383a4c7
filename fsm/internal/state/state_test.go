package state

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/drover/drover/fsm/model"
)

// busy returns a state with a tracker t1 that has finished one task and runs another.
func busy(t *testing.T) (s *State, running model.AttemptID) {
	s = New()
	s.Begin(1, &model.Entry{WallMs: 1e12})
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(s.registerTracker(&model.Tracker{Name: "t1", Host: "h"}))
	job, err := s.submitJob(&model.SubmitJob{IdempotencyKey: "k", Spec: &model.JobSpec{Ranges: []*model.Range{{First: 1, Last: 3, Step: 1}}}})
	must(err)
	done, running := model.AttemptID{Task: model.TaskID{Job: job}}, model.AttemptID{Task: model.TaskID{Job: job, Index: 1}}
	must(s.answerTracker(&model.AnswerTracker{Turn: &model.Turn{Tracker: "t1", Ack: 1}, Launch: []*model.AttemptRef{done.Ref(), running.Ref()}}))
	s.finishAttempt(done, &model.Result{Outcome: model.Result_SUCCEEDED}, "")
	s.reindexEdited()
	must(s.Check())
	return s, running
}

func TestCheckFindsEachKindOfDamage(t *testing.T) {
	for name, damage := range map[string]func(*State, model.AttemptID){
		"attempt without a tracker": func(s *State, a model.AttemptID) { s.attemptToTracker.Delete(a) },
		"attempt on another":        func(s *State, a model.AttemptID) { s.attemptToTracker.Set(a, "t2") },
		"attempt not in its set":    func(s *State, a model.AttemptID) { s.trackerToAttempts.Remove("t1", a) },
		"running and pending":       func(s *State, a model.AttemptID) { s.pending.add(a.Task) },
		"running and marked":        func(s *State, a model.AttemptID) { s.trackerToMarkedAttempts.Add("t1", a) },
		"pending task dropped":      func(s *State, a model.AttemptID) { s.pending.removeJob(a.Task.Job) },
		"result dropped":            func(s *State, a model.AttemptID) { s.taskRecords.loose.Delete(model.TaskID{Job: a.Task.Job}) },
		"job dropped":               func(s *State, a model.AttemptID) { s.jobs.Delete(a.Task.Job) },
		"unfinished in user's list": func(s *State, a model.AttemptID) { s.userToJobs.Add("", jobEnd{job: a.Task.Job}) },
		"output miscounted":         func(s *State, a model.AttemptID) { s.editJob(a.Task.Job).InlineBytes++ },
		"cleanup for a stranger":    func(s *State, a model.AttemptID) { s.trackerToJobsToCleanup.Add("t2", a.Task.Job) },
		"reply for a stranger":      func(s *State, _ model.AttemptID) { s.trackerToHeartbeatResponse.Set("t2", nil) },
		"host without a node":       func(s *State, _ model.AttemptID) { s.hostToNode.Delete("h") },
		"bytes miscounted":          func(s *State, _ model.AttemptID) { s.bytes++ },
		"retired, yet in memory":    func(s *State, a model.AttemptID) { s.cacheRetired(s.jobs.At(a.Task.Job).Summary()) },
		"a place without a job":     func(s *State, _ model.AttemptID) { s.history.Archived++ },
		"a notice without a job":    func(s *State, a model.AttemptID) { s.keepNotice(a.Task.Job+1, new(model.Notice)) },
		"node without a tracker":    func(s *State, _ model.AttemptID) { s.hostToNode.Set("g", Node{}) },
	} {
		s, running := busy(t)
		if damage(s, running); s.Check() == nil {
			t.Errorf("%s: not found", name)
		}
	}
}

func TestTaskRecordIsBounded(t *testing.T) {
	s, attempt := busy(t)
	for range 100 {
		s.finishAttempt(attempt, &model.Result{Outcome: model.Result_STOPPED, StderrTail: []byte("tail")}, "")
		if attempt.Number++; !s.launch(attempt, "t1") {
			t.Fatalf("attempt %s was not launched", attempt)
		}
	}
	job, _ := s.Job(attempt.Task.Job)
	if kept := len(s.Task(attempt.Task).Attempts); kept != keptAttempts+1 || job.InlineBytes != uint64(len("tail")) {
		t.Errorf("%d attempts and %d bytes of output are kept", kept, job.InlineBytes)
	}
	if err := s.Check(); err != nil {
		t.Error(err)
	}
}

func TestPendingRunsStayMerged(t *testing.T) {
	s, plain := New(), map[model.TaskID]bool{}
	random := rand.New(rand.NewPCG(3, 4))
	for range 5000 {
		task := model.TaskID{Job: model.JobID(random.IntN(3)), Index: random.Uint32N(12)}
		if plain[task] {
			s.pending.remove(task)
			delete(plain, task)
		} else {
			s.pending.add(task)
			plain[task] = true
		}

		want, runs := slices.SortedFunc(maps.Keys(plain), model.TaskID.Compare), 0
		for _, task := range want {
			if !plain[model.TaskID{Job: task.Job, Index: task.Index - 1}] {
				runs++
			}
		}
		var got []model.TaskID
		for task, end := range s.pending.runs.All() {
			for ; task.Index < end; task.Index++ {
				got = append(got, task)
			}
		}
		if !slices.Equal(got, want) || s.pending.runs.Len() != runs {
			t.Fatalf("got %v in %d runs, want %v in %d", got, s.pending.runs.Len(), want, runs)
		}
	}
}

func TestNoticesAreBounded(t *testing.T) {
	s, attempt := busy(t)
	for range 3 * keptClusterNotices {
		s.finishAttempt(attempt, &model.Result{Outcome: model.Result_STOPPED}, "")
		attempt.Number++
		s.launch(attempt, "t1")
		s.emit(model.Event{Kind: model.Notice_JOBS_RETIRED})
	}
	job, cluster := s.JobNotices(attempt.Task.Job, 0), s.ClusterNotices(0)
	if len(job) != keptJobNotices+pinnedJobNotices || job[0].Kind != model.Notice_JOB_SUBMITTED || job[len(job)-1].Attempt.Number != attempt.Number-1 {
		t.Errorf("the job has %d notices, from %v to %v", len(job), job[0], job[len(job)-1])
	}
	if len(cluster) != keptClusterNotices+1 || cluster[0].Kind != model.Notice_TRACKER_JOINED {
		t.Errorf("the cluster has %d notices, from %v", len(cluster), cluster[0])
	}
	if err := s.Check(); err != nil {
		t.Error(err)
	}
}
