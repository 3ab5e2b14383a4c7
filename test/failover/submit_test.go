package failover_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// A submission is one `drover submit` of a job with a name of its own.
type submission struct {
	name string
	harness.Result
}

func (s *scene) submitNamed(name string, flags ...string) *harness.Process {
	return s.Go(append([]string{"submit"}, s.Sweep(1, append(flags, "--name", name)...)...)...)
}

// submitThrough has a few clients submit one job after another, and brings on an
// outage in their midst. Each client goes on until it has met the outage.
func (s *scene) submitThrough(outage func()) (acknowledged, unknown []submission) {
	s.t.Helper()
	const clients, before, most = 3, 6, 100
	var (
		mu    sync.Mutex
		down  atomic.Bool
		group sync.WaitGroup
	)
	for client := range clients {
		group.Go(func() {
			for i, last := 0, false; i < most && !last; i++ {
				name := fmt.Sprint("job-", client, "-", i)
				result, err := s.submitNamed(name, "--timeout", "3s").Join(s.t.Context())
				if err != nil {
					return // the test has ended
				}
				mu.Lock()
				if result.Code == 0 {
					acknowledged = append(acknowledged, submission{name, result})
				} else {
					unknown, last = append(unknown, submission{name, result}), down.Load()
				}
				mu.Unlock()
			}
		})
	}
	s.t.Cleanup(group.Wait)

	harness.Eventually(s.t, func() error {
		mu.Lock()
		defer mu.Unlock()
		if len(acknowledged) < before {
			return fmt.Errorf("%d submits were acknowledged, want %d; the others: %v", len(acknowledged), before, unknown)
		}
		return nil
	})
	outage()
	down.Store(true)
	group.Wait()

	if len(unknown) < clients {
		s.t.Fatalf("only %d of %d clients met the outage", len(unknown), clients)
	}
	for _, u := range unknown {
		if u.Code != 4 || u.Stdout != "" {
			s.t.Fatalf("want exit code 4 and no id, but got %q and %s", u.Stdout, u.Result)
		}
	}
	return acknowledged, unknown
}

var suggestedKey = regexp.MustCompile(`--idempotency-key (\S+)`)

// retry repeats a submit with the key that it printed.
func (s *scene) retry(u submission) submission {
	s.t.Helper()
	match := suggestedKey.FindStringSubmatch(u.Stderr)
	if match == nil {
		s.t.Fatalf("no key to retry with: %s", u.Result)
	}
	return submission{u.name, s.submitNamed(u.name, "--idempotency-key", match[1]).Expect(0)}
}

// expectJobs requires the cluster to have just these jobs, and runs them to their end.
func (s *scene) expectJobs(submissions []submission) {
	s.t.Helper()
	var got, want []string
	for _, u := range submissions {
		want = append(want, u.name+" "+strings.TrimSpace(u.Stdout)+" SUCCEEDED")
	}
	s.Gate.Admit(len(submissions))
	harness.Eventually(s.t, func() error {
		got = nil
		for _, job := range s.Jobs() {
			if job.State == "PENDING" || job.State == "RUNNING" {
				return fmt.Errorf("a job has not ended: %+v", job)
			}
			got = append(got, job.Name+" "+job.ID+" "+job.State)
		}
		return nil
	})
	slices.Sort(got)
	slices.Sort(want)
	scenario.ExpectEqual(s.t, "the jobs", got, want)
}

func TestKillingEverythingLosesNoAcknowledgedJob(t *testing.T) {
	s := startScene(t, 1)
	done := submission{"done", s.submitNamed("done").Expect(0)}
	s.Gate.Admit(1)
	s.Run("job", "wait", "1")

	var interrupted []harness.Entry
	acknowledged, unknown := s.submitThrough(func() {
		interrupted = s.Ledger.Wait(3)[1:] // both slots are taken
		harness.Kill(s.Nodes()...)
	})
	waitUntilDead(t, interrupted)
	s.StartAll()

	for _, u := range unknown {
		acknowledged = append(acknowledged, s.retry(u))
	}
	s.expectJobs(append(acknowledged, done))
	s.ExpectResults(s.Go("job", "output", "1"), 1)

	// Only the tasks that died with their tracker started again.
	want := map[string]int{strings.TrimSpace(done.Stdout): 1}
	for _, u := range acknowledged {
		want[strings.TrimSpace(u.Stdout)] = 1
	}
	for _, e := range interrupted {
		want[e.Job]++
	}
	got := map[string]int{}
	for _, e := range s.Ledger.Entries() {
		got[e.Job]++
	}
	scenario.ExpectEqual(t, "the starts of each job", got, want)
	s.Check()
}

func TestSubmitToFrozenClusterIsSafeToRepeat(t *testing.T) {
	s := startScene(t, 1)
	acknowledged, unknown := s.submitThrough(func() { harness.Freeze(s.Jobtrackers...) })
	harness.Thaw(s.Jobtrackers...)

	for _, u := range unknown {
		// Whether or not the first try got through, the third finds a job.
		second, third := s.retry(u), s.retry(u)
		scenario.ExpectEqual(t, "the id from a repeated submit", third.Stdout, second.Stdout)
		expectText(t, third.Stderr, "no job was created")
		acknowledged = append(acknowledged, second)
	}
	s.expectJobs(acknowledged)
	s.ExpectUndisturbed(len(acknowledged))
}

// expectNoQuorum requires a submit to go unanswered, and to come to blame the quorum.
func (s *scene) expectNoQuorum(flags ...string) submission {
	s.t.Helper()
	var result harness.Result
	// It takes a jobtracker a moment to be sure that the others are down.
	harness.Eventually(s.t, func() error {
		result = s.submitNamed("stuck", append(flags, "--timeout", "3s", "--idempotency-key", "stuck")...).Expect(4)
		if !strings.Contains(result.Stderr, "no quorum") {
			return fmt.Errorf("the message does not blame the quorum: %s", result)
		}
		return nil
	})
	return submission{"stuck", result}
}

func TestNoQuorumIsSaidSo(t *testing.T) {
	s := startScene(t, 1)
	down := s.Followers()
	harness.Kill(down...)

	stuck := s.expectNoQuorum()
	expectText(t, stuck.Stderr, down[0].Name, down[1].Name)
	status := s.Status()
	if status.Leader != "" || status.Healthy {
		t.Errorf("the status is %+v, want no leader and not healthy", status)
	}
	expectText(t, strings.Join(status.Warnings, "\n"), "no quorum")

	down[0].Start() // one is enough
	s.expectJobs([]submission{s.retry(stuck)})
	s.StartAll()
	s.ExpectUndisturbed(1)
}
