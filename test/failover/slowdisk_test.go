package failover_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/test/disk"
	"github.com/drover/drover/test/harness"
)

// A vote takes several fsyncs, which on a slow disk outlast the default election timeout.
func TestFailoverOnSlowDisks(t *testing.T) {
	if err := disk.CheckSyncs(); err != nil {
		t.Skipf("cannot slow down a disk: %v", err)
	}
	s := newScene(t, 0)
	syncs := disk.NewSyncs(t)
	for _, n := range s.Jobtrackers {
		n.Launcher = syncs.Launcher
	}
	s.StartAll()
	before := s.Submit("--", "true")

	leader, survivors := s.Leader(), s.Followers()
	syncs.SetDelay(100 * time.Millisecond)
	harness.Kill(leader)
	after := s.Submit("--", "true")
	if jobs := s.Jobs(); len(jobs) != 2 || jobs[0].ID != after || jobs[1].ID != before {
		t.Errorf("want the jobs %s and %s, but there are %v", after, before, jobs)
	}

	for _, n := range survivors {
		harness.Eventually(t, func() error {
			warnings := s.Status().Warnings
			if !slices.ContainsFunc(warnings, func(w string) bool { return strings.Contains(w, "slow disk") && strings.Contains(w, n.Name) }) {
				return fmt.Errorf("no warning names the slow disk of %s: %q", n.Name, warnings)
			}
			return nil
		})
	}
}
