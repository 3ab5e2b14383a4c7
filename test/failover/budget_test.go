package failover_test

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

const mebibyte = 1 << 20

func prints(bytes int) []string { return []string{"--", "head", "-c", fmt.Sprint(bytes), "/dev/zero"} }

func TestJobThatOutgrowsTheBudgetFailsAloneAndRobsNobody(t *testing.T) {
	s := startScene(t, 2)
	s.Set("output.max-bytes=20MiB")
	small := s.Submit(append([]string{"--key", s.AddUser("bob", identity.Admin)}, prints(100_000)...)...)
	s.Run("job", "wait", small)

	for _, args := range [][]string{prints(400 * mebibyte), append([]string{"--array", "1-100", "--retries", "3"}, prints(mebibyte)...)} {
		expectText(t, s.Go("job", "wait", s.Submit(args...)).Expect(1).Stderr, "output.max-bytes (20 MiB", "--output")
	}
	// The failed job's results are now the oldest of the user who holds most.
	next := s.Submit(prints(8 * mebibyte)...)
	scenario.ExpectEqual(t, "the next job's stdout", len(s.Run("job", "output", next)), 8*mebibyte)
	scenario.WaitFor(t, "an event", func() bool { return len(s.Events("results_deleted")) > 0 }, true)
	scenario.ExpectEqual(t, "the other user's stdout", len(s.Run("job", "output", small)), 100_000)
}

func TestPublishedStdoutNeedNotFitInTheBudget(t *testing.T) {
	s := startScene(t, 2)
	s.Set("output.max-bytes=20MiB")
	for tasks, size := range map[int]int{60: mebibyte, 1: 30 * mebibyte} {
		out := filepath.Join(s.Dir, fmt.Sprint("out", tasks))
		s.Run("job", "wait", s.Submit(append([]string{"--array", fmt.Sprint("1-", tasks), "--output", out}, prints(size)...)...))
		if info, err := os.Stat(fmt.Sprintf("%s/part-%05d", out, tasks)); err != nil || info.Size() != int64(size) {
			t.Errorf("the last part is %v (%v)", info, err)
		}
	}
}

func TestJobWaitsForAPausedReader(t *testing.T) {
	s := startScene(t, 2)
	s.Set("output.max-bytes=20MiB")
	reader, writer, err := os.Pipe()
	harness.Must(t, err)
	defer reader.Close()
	cmd := exec.Command(s.Node("t1").Binary, append([]string{"run", "--array", "1-200"}, prints(mebibyte/2)...)...)
	cmd.Stdout = writer
	run := s.Spawn(cmd)
	writer.Close()

	harness.Eventually(t, func() error {
		if why := s.Go("job", "why", "1").Wait().Stdout; !strings.Contains(why, "to print more of its stdout") {
			return fmt.Errorf("job why says:\n%s", why)
		}
		return nil
	})
	n, err := io.Copy(io.Discard, reader)
	harness.Must(t, err)
	run.Expect(0)
	scenario.ExpectEqual(t, "the bytes printed", n, 100*mebibyte)
}

func TestPausedReaderOfOneTaskLosesNothingToOtherJobs(t *testing.T) {
	s := startScene(t, 2)
	s.Set("output.max-bytes=20MiB")
	reader, writer, err := os.Pipe()
	harness.Must(t, err)
	defer reader.Close()
	cmd := exec.Command(s.Node("t1").Binary, append([]string{"run"}, prints(15*mebibyte)...)...)
	cmd.Stdout = writer
	run := s.Spawn(cmd)
	writer.Close()

	scenario.WaitFor(t, "the job's end", func() int { return s.Go("job", "wait", "1").Wait().Code }, 0)
	s.Go("job", "wait", s.Submit(append([]string{"--array", "1-8"}, prints(mebibyte)...)...)).Wait()
	n, err := io.Copy(io.Discard, reader)
	harness.Must(t, err)
	run.Expect(0)
	scenario.ExpectEqual(t, "the bytes printed", n, 15*mebibyte)
}

func TestSurvivorsDeleteNoResultForTheSakeOfASecondCopy(t *testing.T) {
	s := startScene(t, 3)
	s.Set("output.max-bytes=20MiB", "tracker.grace="+shortGrace.String())
	job := s.Submit(append([]string{"--array", "1-24"}, prints(1_000_000)...)...)
	s.Run("job", "wait", job)

	destroy(s.Node("t3"))
	scenario.WaitFor(t, "a warning", func() bool { return strings.Contains(s.Go("cluster", "status").Wait().Stdout, "have no room") }, true)
	scenario.ExpectEqual(t, "the job's stdout", len(s.Run("job", "output", job)), 24_000_000)
	expectText(t, s.Go("tracker", "drain", "t1", "--wait").Expect(0).Stderr, "t1 is drained, but has the only copy")
}
