package sweeps_test

import (
	"strings"
	"testing"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/test/scenario"
)

func TestRetryFollowsTheRetryOfAnotherUsersJob(t *testing.T) {
	s := startScene(t, 1, 1)
	ann, bob := "--key="+s.AddUser("ann", identity.User), "--key="+s.AddUser("bob", identity.User)
	input := s.Submit(ann, "--", "test", "-e", s.Dir+"/mended")
	report := s.Submit(bob, "--after", input, "--", "true")
	s.Go("job", "wait", report).Expect(3)

	expectText(t, s.Go("job", "retry", report, bob).Expect(2).Stderr, "`drover job retry "+input+"` (which ann or an admin must run)")
	s.Go("job", "retry", input, bob).Expect(2)
	s.write("mended", "")
	again := strings.TrimSpace(s.Run("job", "retry", input))
	retry := strings.TrimSpace(s.Run("job", "retry", report, bob, "--wait"))
	expectText(t, s.Run("job", "status", retry), again)
}

func TestEveryJobtrackerKeepsWhatARetryInherited(t *testing.T) {
	s := startScene(t, 3, 1)
	first := s.Submit("--array", "1-2", "--shell", "--", "{ test {} = 1 || test -e "+s.Dir+"/mended; } && echo result {}")
	s.Go("job", "wait", first).Expect(1)
	s.Set(scenario.RetireAtOnce...)
	scenario.WaitRetired(t, s.Cluster)

	// The retry stays in memory, which keeps its record from being pruned for its age.
	s.Set("retire.after=1h")
	s.write("mended", "")
	retry := strings.TrimSpace(s.Run("job", "retry", first, "--wait"))
	s.Set("history.retain=1s")
	scenario.WaitFor(t, "the first job's record is pruned", func() bool { return !strings.Contains(s.Run("job", "list", "--all"), first) }, true)
	s.Set("history.retain=1h")
	s.Set(scenario.RetireAtOnce...)
	scenario.WaitRetired(t, s.Cluster)
	for _, n := range s.Jobtrackers {
		s.Run("cluster", "transfer", n.Name)
		scenario.ExpectEqual(t, "the output from "+n.Name, s.Run("job", "output", retry), "result 1\nresult 2\n")
	}
}
