package present

import (
	"bytes"
	"fmt"
	"testing"
	"time"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

func TestAttemptsMade(t *testing.T) {
	for _, tc := range []struct {
		first, kept uint32
		want        string
	}{{0, 0, "0"}, {0, 3, "3"}, {2000, 1, "1"}, {0, 16, "16"}, {5, 16, "16+"}} {
		task := new(api.Task)
		for i := range tc.kept {
			task.Attempts = append(task.Attempts, &model.Attempt{Number: tc.first + i})
		}
		if got := AttemptsMade(task); got != tc.want {
			t.Errorf("%d attempts from number %d count as %s, want %s", tc.kept, tc.first, got, tc.want)
		}
	}
}

func expect(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// lines gives the facts that would be shown.
func lines(facts []Fact) string {
	return Join("\n", Each(facts, func(f Fact) string { return When(f.Value() != "", f.Label()+": "+f.Value()) })...)
}

func words(text string) [][]byte { return bytes.Fields([]byte(text)) }

func TestUnits(t *testing.T) {
	expect(t, Duration(-time.Second), "0s")
	expect(t, Duration(4200*time.Microsecond), "4ms")
	expect(t, Duration(31140*time.Millisecond), "31.1s")
	expect(t, Duration(125*time.Minute+400*time.Millisecond), "2h5m0s")
	expect(t, Elapsed(1000, 62_000), "1m1s")
	expect(t, Elapsed(0, 62_000), "")
	expect(t, LocalTime(0)+LocalDate(0), "")
	expect(t, Size(3<<29), "1.5 GiB")
	expect(t, Memory(3<<29), "1.5GiB")
	expect(t, Memory(0), "")
	expect(t, Plural(1, "retry"), "1 retry")
	expect(t, Plural(uint32(2000), "retry"), "2,000 retries")
}

func TestShortenKeepsBothEndsAndWholeCharacters(t *testing.T) {
	expect(t, Shorten("àbcdefghé", 9), "àbcdefghé")
	expect(t, Shorten("àbcdefghié", 9), "àbc...hié")
}

func TestJobEnd(t *testing.T) {
	mixed := &model.Counts{Succeeded: 3, Failed: 2, Killed: 4}
	for want, job := range map[string]*api.Job{
		"j succeeded: 3 tasks in 1.5s":                    {State: model.State_SUCCEEDED, Counts: &model.Counts{Succeeded: 3}, SubmittedMs: 500, EndedMs: 2000},
		"j was killed by ann; 3 of 9 tasks had succeeded": {State: model.State_KILLED, Counts: mixed, Reason: "killed by ann"},
		"j was killed": {State: model.State_KILLED, Counts: &model.Counts{Killed: 1}},
		"j failed":     {State: model.State_FAILED, Counts: &model.Counts{Failed: 1}},
		`j failed: 2 of 9 tasks failed; no \x1b[2J`: {State: model.State_FAILED, Counts: mixed, Reason: "no \x1b[2J"},
		"j failed: map 7 failed":                    {State: model.State_FAILED, Counts: mixed, Reason: "map 7 failed", Maps: new(api.Phase)},
	} {
		job.Id = "j"
		expect(t, JobEnd(job), want)
	}
}

func TestCounts(t *testing.T) {
	counts := &model.Counts{Pending: 5, Running: 2, Succeeded: 3}
	expect(t, Phase(&api.Phase{Counts: counts, Done: 0.375}), "37%: 3 succeeded, 2 running, 5 pending")
	expect(t, Phase(nil)+TaskCounts(nil), "")
	expect(t, FailedTasks(&api.FailureGroup{Tasks: 34, First: []string{"3", "9"}}).String(), "3, 9 and 32 more")
	expect(t, FailedTasks(&api.FailureGroup{Tasks: 1, First: []string{"3"}}).String(), "3")

	groups := CounterGroups([]*api.Counter{{Group: "A"}, {Group: "A"}, {Group: "B"}})
	expect(t, fmt.Sprint(Each(groups, func(g []*api.Counter) int { return len(g) })), "[2 1]")
}

func TestTaskCauseLeavesOutOnlyALongCommand(t *testing.T) {
	long := fmt.Sprintf("%q", `for f in "$@"; do python3 train.py --input "$f"; done`)
	for cause, want := range map[string]string{
		long + " exited with status 1":            "the command exited with status 1",
		"mapper " + long + " was ended by SIGHUP": "the mapper was ended by SIGHUP",
		`"false" exited with status 1`:            `"false" exited with status 1`,
		"cannot open " + long:                     "cannot open " + long,
		`it lacks a "`:                            `it lacks a "`,
	} {
		expect(t, TaskCause(&api.Task{Attempts: []*model.Attempt{{Result: &model.Result{Cause: cause}}}}), want)
	}
}

func TestSpec(t *testing.T) {
	ended := &api.Job{State: model.State_FAILED}
	expect(t, lines(Spec(ended, nil)), "")

	script := &model.JobSpec{
		Command: [][]byte{[]byte("wc -l {}")}, Shell: true, Retries: 2, Secrets: words("TOKEN=hidden"), Env: words("A B"),
		Ranges:   []*model.Range{{First: 1, Last: 1, Step: 1}, {First: 2, Last: 9, Step: 1}, {First: 10, Last: 90, Step: 10}},
		Controls: &model.Controls{Cpus: new(uint32(2)), MemoryBytes: new(uint64(4 << 30)), TimeLimitMs: new(int64(600_000)), MaxRunning: new(uint32(4))},
	}
	expect(t, lines(Spec(ended, script)), `command: --shell 'wc -l {}'
priority: NORMAL
limits: at most 4 running, 2 retries of each task
each task: 2 CPUs, 4.0GiB of memory, at most 10m
secrets: TOKEN`)
	expect(t, lines(SpecDetails(script)), "directory: a scratch directory\narray: 1, 2-9, 10-90:10\nvariables: A, B\nif lost: rerun")

	mapReduce := &model.JobSpec{MapReduce: &model.MapReduce{Mapper: words("cut -f1"), Reduces: 1}}
	expect(t, lines(Spec(ended, mapReduce)), "mapper: cut -f1\nreducer: (identity)\npriority: NORMAL")
}

func TestTask(t *testing.T) {
	exited := &model.Attempt{Tracker: "t1", Result: &model.Result{ExitCode: new(int32(0)), DurationUs: 1_500_000}}
	lost := &model.Attempt{Tracker: "t2", Result: &model.Result{Outcome: model.Result_LOST}}
	expect(t, AttemptTime(exited)+" "+ExitCode(exited.Result), "1.5s 0")
	expect(t, AttemptTime(lost)+AttemptTime(nil)+ExitCode(lost.Result)+ExitCode(nil), "")

	expect(t, TaskTrackers(&api.Task{Attempts: []*model.Attempt{lost, exited}}), "t1")
	expect(t, TaskTrackers(&api.Task{Attempts: []*model.Attempt{lost, {Tracker: "t3"}, {Tracker: "t4"}}}), "t3,t4")

	row := &api.Task{Number: 7, Item: []byte("7"), Cells: [][]byte{[]byte("very deep"), []byte("3")}}
	expect(t, TaskInput(row, &model.JobSpec{Columns: words("net seed")}), "net='very deep', seed=3")
	expect(t, TaskInput(row, nil), "")
}

func TestQueuedTasksDoNotOverfillATracker(t *testing.T) {
	tracker := &api.Tracker{Slots: 8, MemoryBytes: 1 << 30, Used: &model.Resources{Slots: 200}}
	slots, memory, gpus := TrackerUse(tracker, "/")
	expect(t, Join(" ", slots, memory, gpus), "8/8 0/1.0GiB")
}

func TestTrackerHealth(t *testing.T) {
	expect(t, TrackerHealth(new(api.Tracker)), "ok")
	expect(t, TrackerHealth(&api.Tracker{Fault: "disk full", Graylisted: true, BlacklistedBy: []string{"j1", "j2"}}), "disk full; graylisted; blacklisted by j1, j2")
}
