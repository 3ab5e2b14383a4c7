package failover_test

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

func TestBudgetsRefuseByName(t *testing.T) {
	s := startScene(t, 0)
	submit := func(flags ...string) *harness.Process {
		return s.Go(append(append([]string{"submit"}, flags...), "--", "true")...)
	}

	s.Set("jobs.max-unfinished=1")
	first := submit("--idempotency-key", "first").Expect(0).Stdout
	expectText(t, submit().Expect(2).Stderr, "jobs.max-unfinished is 1")
	scenario.ExpectEqual(t, "a repeated submit", submit("--idempotency-key", "first").Expect(0).Stdout, first)
	s.Run("job", "kill", strings.TrimSpace(first))
	submit().Expect(0)

	// Each of these has 208,000 bytes of items that no other job shares.
	submitLarge := func() harness.Result {
		items := filepath.Join(s.Dir, "items")
		harness.Must(t, os.WriteFile(items, []byte(strings.Repeat(strings.Repeat(rand.Text(), 1000)+"\n", 8)), 0o600))
		return submit("--each-line", items).Wait()
	}
	s.Set("jobs.max-unfinished=100", "state.max-bytes=1MiB")
	var large []string
	result := submitLarge()
	for ; result.Code == 0 && len(large) < 10; result = submitLarge() {
		large = append(large, strings.TrimSpace(result.Stdout))
	}
	if result.Code != 2 || len(large) < 5 || len(large) > 6 {
		t.Fatalf("want a refusal once the jobs fill 1 MiB, but after %d of them %s", len(large), result)
	}
	expectText(t, result.Stderr, "state.max-bytes is 1.0 MiB")
	expectText(t, strings.Join(s.Status().Warnings, "\n"), "state.max-bytes")
	scenario.ExpectEqual(t, "the number of jobs", len(s.Jobs()), 2+len(large))

	// A job that ends is retired at once to make room, though retire.check is a minute.
	s.Run("job", "kill", large[0])
	scenario.WaitFor(t, "the source of the killed job", func() string { return s.Job(large[0]).Source }, "retired")
	expectText(t, s.Events("jobs_retired")[0].Message, "state.max-bytes")
	submit().Expect(0)
	s.Check()
}
