package jobcmd

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

func TestDiagnosis(t *testing.T) {
	example := func(number uint64, net, seed string, attempts ...*model.Attempt) *api.Task {
		return &api.Task{Number: number, Name: fmt.Sprint(number), Cells: [][]byte{[]byte(net), []byte(seed)}, Attempts: attempts}
	}
	d := diagnosis{
		spec: &model.JobSpec{
			Columns: [][]byte{[]byte("net"), []byte("seed")}, Secrets: [][]byte{[]byte("TOKEN")}, Files: []*model.ChunkRef{{}},
			Controls: &model.Controls{MemoryBytes: new(uint64(1 << 30)), TimeLimitMs: new(int64(60_000))},
		},
		counters: []*api.Counter{{Group: "Attempts", Name: "Failed", Value: 38, BuiltIn: true}, {Group: "Attempts", Name: "Lost", Value: 9}},
		ExplainJobResponse: &api.ExplainJobResponse{
			Job: &api.Job{
				Id: "job_7", Name: "grid\n\x1b", State: model.State_FAILED, Source: "history", Reason: "its failures reached --max-fails 37",
				Counts: &model.Counts{Succeeded: 400, Failed: 37, Killed: 63},
			},
			Ungrouped: 2,
			Failures: []*api.FailureGroup{{
				Cause: `"python3" exited with status 1`, Tasks: 34, First: []string{"3", "9"}, Tracker: "t3",
				Endings: []*api.Ending{
					{Tasks: 30, Task: "3", Others: []string{"9"}, Line: []byte("KeyError: 'id'")}, {Tasks: 1, Task: "90", Line: []byte("\x1b[31mOSError\x1b[0m")},
				},
				OtherEndings: 2, OtherEndingsTasks: 3,
				Example: example(3, "very deep", "007", &model.Attempt{}, &model.Attempt{Tracker: "t3", Result: &model.Result{
					DurationUs: 1_200_000, StderrSize: 99, StderrTail: []byte("Traceback:\nKeyError: 'id'\n"),
				}}),
			}, {
				Cause: "it used more than its --memory of 1.0 GiB", Tasks: 1, First: []string{"12"},
				Example: example(12, "wide", "1", &model.Attempt{Tracker: "t1", Result: &model.Result{DurationUs: 5000, PeakMemoryBytes: 1100 << 20}}),
			}},
		},
	}
	want := `job_7 failed: 37 of 500 tasks failed; its failures reached --max-fails 37
  name:         grid\n\x1b
  tasks:        400 succeeded, 37 failed, 63 killed
  setbacks:     1 attempt failed or got lost without ending the task; drover job events job_7

34 tasks: "python3" exited with status 1
  tasks:        3, 9 and 32 more
  all on:       tracker t3
  last lines:   KeyError: 'id'
                  30 like this: tasks 3, 9 and 28 more
                OSError
                  task 90
                and 2 other last lines, in 3 tasks
  example:      task 3 on tracker t3, after 2 attempts, ran 1.2s
  input:        net='very deep', seed=007
  stderr ends:  Traceback:
                KeyError: 'id'
  full log:     drover job logs job_7 3

1 task: it used more than its --memory of 1.0 GiB
  example:      task 12 on tracker t1, ran 5ms, held 1.1GiB
  input:        net=wide, seed=1

and 2 more failed tasks: drover job tasks job_7 --state failed

to run again what did not succeed: drover job retry job_7 --memory 2.0GiB --file PATH --secret TOKEN
`
	if diff := cmp.Diff(want, d.describe()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
