package ui

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

const (
	someJob = "job_202612251200_0007"
	epochMs = 1_798_200_000_000
)

func expectEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// tried returns an attempt that runs if its outcome is UNKNOWN. Times are in seconds.
func tried(number uint32, tracker string, start, took int64, outcome model.Result_Outcome) *model.Attempt {
	a := &model.Attempt{Number: number, Tracker: tracker, AssignedMs: epochMs + 1000*start}
	if outcome != model.Result_UNKNOWN {
		a.Result = &model.Result{Outcome: outcome, DurationUs: took * 1e6}
	}
	return a
}

func TestTheTimelineTellsAttemptsApart(t *testing.T) {
	const succeeded, running = model.Result_SUCCEEDED, model.Result_UNKNOWN
	v := &taskSample{job: new(api.Job), tasks: map[uint64]*api.Task{}, events: []*api.Event{{TaskName: "4", Attempt: new(uint32(0)), AtMs: epochMs + 12_000}}}
	for i, attempts := range [][]*model.Attempt{
		{tried(0, "t2", 0, 2, succeeded)},
		{tried(0, "t2", 1, 2, succeeded)},
		{tried(2000, "t2", 2, 2, succeeded)}, // the first after a restore
		{tried(0, "t10", 0, 0, model.Result_LOST), tried(1, "t2", 12, 2, succeeded)},
		{tried(1, "t2", 15, 1, model.Result_FAILED), tried(0, "t10", 3, 0, running)}, // its twin ended first
		{tried(0, "t10", -500, 2, succeeded)},
	} {
		v.add(&api.Task{Number: uint64(i + 1), Name: fmt.Sprint(i + 1), Attempts: attempts})
	}
	v.tasks[6].InheritedFrom = "job_202612251200_0006"

	var got []string
	for _, r := range drawTimeline(someJob, v.attempts(time.UnixMilli(epochMs+20_000)), nil).Rows {
		for _, m := range r.Marks {
			got = append(got, fmt.Sprintf("%s lane %d, %.0f-%.0f: %s", r.Tracker, m.Y/thickestLane, m.X, m.End(), m.Title))
		}
	}
	expectEqual(t, "the marks", got, []string{
		"t2 lane 0, 0-10: task 1, attempt 0: succeeded, 2s",
		"t2 lane 1, 5-15: task 2, attempt 0: succeeded, 2s",
		"t2 lane 0, 10-20: task 3, attempt 2000: succeeded, 2s",
		"t2 lane 0, 60-70: task 4, attempt 1: succeeded, 2s, rerun",
		"t2 lane 0, 75-80: task 5, attempt 1: failed, 1s, rerun",
		"t10 lane 0, 0-60: task 4, attempt 0: lost, 12s",
		"t10 lane 1, 15-100: task 5, attempt 0: running, 17s, straggler",
	})
}

func TestADenseTimelineStaysSmallAndKeepsWhatIsRare(t *testing.T) {
	for _, trackers := range []int{1, 30, 1000} {
		random := rand.New(rand.NewPCG(1, 2))
		attempts := make([]*attempt, 2*sampledRanges*rangeTasks)
		for i := range attempts {
			attempts[i] = &attempt{
				Task: fmt.Sprint(9_000_000 + i), Tracker: fmt.Sprint("t", random.IntN(trackers)),
				Start: time.UnixMilli(epochMs + int64(10*i)), Took: time.Duration(random.IntN(500)) * time.Millisecond,
				style: style{[]string{"succeeded", "failed", "killed"}[random.IntN(3)], random.IntN(2) == 0, random.IntN(2) == 0},
			}
		}
		attempts[12_345].Outcome = "lost"

		var html strings.Builder
		if err := parseTemplates()["job"].ExecuteTemplate(&html, "timeline", drawTimeline(someJob, attempts, nil)); err != nil {
			t.Fatal(err)
		}
		if html.Len() > 800_000 || !strings.Contains(html.String(), "task 9012345, attempt 0: lost") {
			t.Errorf("on %d trackers, the timeline lacks the lost attempt or is too large: %d bytes", trackers, html.Len())
		}
	}
}

func TestRangesCoverWhatHasStarted(t *testing.T) {
	for _, c := range []struct {
		counts *model.Counts
		retry  bool
		want   []uint32
	}{
		{&model.Counts{Pending: 1}, false, []uint32{0}},
		{&model.Counts{Pending: 10_000}, false, []uint32{0, 2000, 4000, 6000, 8000}},
		{&model.Counts{Pending: 999_996, Running: 4}, false, []uint32{0}},
		{&model.Counts{Killed: 899_000, Succeeded: 101_000}, false, []uint32{0, 25_000, 50_000, 75_000, 100_000}},
		{&model.Counts{Succeeded: 1_000_001}, false, []uint32{0, 249_501, 499_002, 748_503, 998_004}},
		{&model.Counts{Pending: 100_000, Succeeded: 2000}, true, []uint32{0, 50_000, 100_000}},
	} {
		expectEqual(t, fmt.Sprint("the ranges of ", c.counts), rangeStarts(c.counts, c.retry), c.want)
	}
}

func TestTheHistogramKeepsAnOutlierInSight(t *testing.T) {
	ended := make([]*attempt, 1000)
	for i := range ended {
		ended[i] = &attempt{Took: time.Second, style: style{Outcome: "succeeded"}}
	}
	ended[7] = &attempt{Took: 256 * time.Second, style: style{Outcome: "failed"}}
	h := drawHistogram("Task", ended)
	expectEqual(t, "the axis", h.Ticks, []tick{{0, "1s"}, {25, "4s"}, {50, "16s"}, {75, "1m4s"}, {100, "4m16s"}})
	var got []string
	for _, c := range h.Columns {
		got = append(got, fmt.Sprintf("%s %.0f high, %s", c.Class, c.Height, c.Title))
	}
	expectEqual(t, "the columns", got, []string{"succeeded 100 high, 1s to 1.2s: 999 succeeded, 0 failed", "failed 3 high, 3m35s to 4m16s: 0 succeeded, 1 failed"})
}

func TestThroughputCountsOnlyWhatEndedBetweenTwoSnapshots(t *testing.T) {
	at := time.UnixMilli(epochMs)
	job := func(succeeded, failed uint32) *api.Job {
		return &api.Job{Counts: &model.Counts{Succeeded: succeeded, Failed: failed}}
	}
	before := snapshot{at, map[string]*api.Job{"job_2": job(10, 1), "job_3": job(5, 0)}}
	after := snapshot{at.Add(readingEvery), map[string]*api.Job{
		"job_1": job(900, 0), // old, and only now listed
		"job_2": job(16, 2),
		"job_3": job(3, 0), // it has lost two maps' output
		"job_4": job(4, 0),
	}}
	var m meter
	m.add(after.since(before))
	_, rate := m.draw(after.at)
	expectEqual(t, "the rate", rate, "5.5")
	_, rate = m.draw(after.at.Add(time.Minute))
	expectEqual(t, "the rate after a minute with no reading", rate, "")
}
