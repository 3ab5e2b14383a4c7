package follow

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

func TestRateMeter(t *testing.T) {
	var p rateMeter
	look := func(second int, started bool, ended uint32, want string) {
		t.Helper()
		job := &api.Job{Counts: &model.Counts{Succeeded: ended - 1, Failed: 1, Pending: 10_000 - ended}}
		if started {
			job.StartedMs = 1
		}
		if got := p.describe(time.Unix(int64(second), 0), job); got != want && want != "*" {
			t.Errorf("at %d s, with %d ended: %q, want %q", second, ended, got, want)
		}
	}
	// A retry that has inherited 9,000 tasks waits an hour for its turn.
	look(0, false, 9000, "")
	look(3600, false, 9000, "")
	look(3601, true, 9000, "")
	look(3602, true, 9040, "20/s, 48s left")
	// A stall shows.
	look(3680, true, 9040, "30/min, 32m0s left")
	// So does a new rate, once the old samples have been dropped.
	for i := range 40 {
		look(3681+i, true, 9042+2*uint32(i), "*")
	}
	look(3721, true, 9122, "2.0/s, 7m19s left")
	// Maps that must run again start it afresh.
	look(3722, true, 5000, "")
	look(3722+7200, true, 5001, "0.5/h, 417 days left")
}

func TestSummary(t *testing.T) {
	job := &api.Job{Id: "job_202612251200_0042", State: model.State_FAILED, Counts: &model.Counts{Succeeded: 10, Failed: 5000}}
	failures := []*api.Task{
		{Number: 7, Name: "7", Item: []byte("logs/\x1b[2Jday\n09.gz"), Attempts: []*model.Attempt{{}, {Number: 2001, Tracker: "t3", Result: &model.Result{
			Cause:      `"python3" exited with status 1`,
			StderrSize: 9000,
			StderrTail: []byte("cut off\nTraceback:\r\n\n  parse(\tline)\nKeyError: '\xff'\n"),
		}}}},
		{Number: 8, Name: "8", Item: []byte("8"), Attempts: []*model.Attempt{{Tracker: "t1", Result: &model.Result{Cause: "its tracker died"}}}},
	}
	want := `job_202612251200_0042 failed: 5000 of 5010 tasks failed
task 7 failed on tracker t3, after 2 attempts
  input:        logs/\x1b[2Jday\n09.gz
  cause:        "python3" exited with status 1
  stderr ends:  Traceback:
                parse( line)
                KeyError: '\xff'
  full log:     drover job logs job_202612251200_0042 7
task 8 failed on tracker t1
  cause:        its tracker died
and 4998 more
for the causes, and how to retry: drover job why job_202612251200_0042`
	if diff := cmp.Diff(want, summarize(job, failures, true)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if got := summarize(job, failures, false); strings.Contains(got, "drover job") {
		t.Errorf("the summary sends the user to a cluster that is gone:\n%s", got)
	}
}
