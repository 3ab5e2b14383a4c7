package state

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"unsafe"

	"github.com/drover/drover/fsm/model"
)

func TestFinishedNeighboursShareABlock(t *testing.T) {
	const tasks = blockTasks + 7
	s := New()
	s.Begin(1, &model.Entry{WallMs: 1e12})
	job, err := s.submitJob(&model.SubmitJob{IdempotencyKey: "k", Spec: &model.JobSpec{Ranges: []*model.Range{{First: 1, Last: tasks, Step: 1}}}})
	if err != nil {
		t.Fatal(err)
	}
	// Each task is lost once, so that every one has a record well before it has finished.
	for number, outcome := range []model.Result_Outcome{model.Result_LOST, model.Result_SUCCEEDED} {
		for _, i := range rand.New(rand.NewPCG(1, 0)).Perm(tasks) {
			id := model.AttemptID{Task: model.TaskID{Job: job, Index: uint32(i)}, Number: uint32(number)}
			s.launch(id, "t1")
			s.finishAttempt(id, &model.Result{Outcome: outcome, Stdout: fmt.Append(nil, i)}, "")
			s.reindexEdited()
			if err := s.Check(); err != nil {
				t.Fatal(err)
			}
		}
	}

	var end uintptr
	for i, encoded := range s.EncodedTasks(job) {
		if stdout := decodeTask(encoded).Last().Result.Stdout; string(stdout) != fmt.Sprint(i) {
			t.Fatalf("task %d printed %q", i, stdout)
		}
		start := uintptr(unsafe.Pointer(&encoded[0]))
		if i%blockTasks > 0 && start != end {
			t.Fatalf("the record of task %d does not follow its neighbour's", i)
		}
		end = start + uintptr(len(encoded))
	}
	if err := s.Check(); err != nil || s.taskRecords.loose.Len() != 0 || s.taskRecords.blocks.Len() != 2 {
		t.Errorf("%d loose records and %d blocks: %v", s.taskRecords.loose.Len(), s.taskRecords.blocks.Len(), err)
	}
}
