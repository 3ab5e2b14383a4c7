package sharing_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// A usage is a row of `drover usage`.
type usage struct {
	User        string
	Jobs        int
	SlotSeconds float64 `json:"slot_seconds"`
	CPUSeconds  float64 `json:"cpu_seconds"`
	GPUSeconds  float64 `json:"gpu_seconds"`
}

func (s *scene) usageOf(user string, flags ...string) (u usage) {
	s.t.Helper()
	for _, u = range query[[]usage](s, append([]string{"usage", "--user", user}, flags...)...) {
		scenario.ExpectEqual(s.t, "the user of a row", u.User, user)
	}
	return u
}

// attemptSums adds up the seconds and the CPU time of a job's attempts, as `job tasks` gives them.
func (s *scene) attemptSums(job string) (seconds, cpuSeconds float64) {
	s.t.Helper()
	type attempt struct {
		Seconds    float64
		CPUSeconds float64 `json:"cpu_seconds"`
	}
	for _, task := range query[[]struct{ Attempts []attempt }](s, "job", "tasks", job) {
		for _, a := range task.Attempts {
			seconds, cpuSeconds = seconds+a.Seconds, cpuSeconds+a.CPUSeconds
		}
	}
	return seconds, cpuSeconds
}

func TestUsageCountsEveryAttemptAndOutlastsJobsAndLeaders(t *testing.T) {
	s := startScene(t, 3, "--slots=4", "--gpus=0")
	ann, bob := s.user("ann"), s.user("bob")
	expectNear := func(what string, got, want float64) {
		t.Helper()
		if want <= 0 || math.Abs(got-want) > 0.001 {
			t.Errorf("%s: got %f, want %f and more than 0", what, got, want)
		}
	}

	failed := s.Submit(ann, "--array", "1-2", "--retries", "1", "--shell", "--", `i=0; while [ $i -lt 20000 ]; do i=$((i+1)); done; exit 1`)
	s.Go("job", "wait", failed).Expect(1)
	seconds, cpuSeconds := s.attemptSums(failed)
	anns := s.usageOf("ann")
	expectNear("the slot time of failed attempts", anns.SlotSeconds, seconds)
	expectNear("their CPU time", anns.CPUSeconds, cpuSeconds)
	scenario.ExpectEqual(t, "her jobs and GPU time", fmt.Sprint(anns.Jobs, anns.GPUSeconds), "1 0")

	killed := s.Submit(s.Sweep(1, bob, "--cpus", "3", "--gpus", "1")...)
	s.Ledger.Wait(1)
	scenario.WaitFor(t, "a running attempt counts", func() bool { return s.usageOf("bob").GPUSeconds > 1 }, true)
	s.Run("job", "kill", killed)
	seconds, _ = s.attemptSums(killed)
	bobs := s.usageOf("bob")
	expectNear("the slot time of a killed attempt", bobs.SlotSeconds, 3*seconds)
	expectNear("its GPU time", bobs.GPUSeconds, seconds)

	all := query[[]usage](s, "usage")
	s.Set(scenario.RetireAtOnce...)
	scenario.WaitRetired(t, s.Cluster)
	harness.Kill(s.Leader())
	scenario.ExpectEqual(t, "the usage of retired jobs, from a new leader", query[[]usage](s, "usage", "--since", "7d"), all)
	scenario.ExpectEqual(t, "the usage since their end", s.usageOf("ann", "--since", time.Now().Format(time.RFC3339)), usage{})
}
