package sweeps_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

const rows = 200

// Every 10th row of the table has the first fault, and every 25th that is left the second.
const (
	diverges = `test $((DROVER_TASK % 10)) = 0 && { echo starting >&2; echo "diverged at step $DROVER_TASK" >&2; exit 3; }` + "\n"
	crashes  = `test $((DROVER_TASK % 25)) = 0 && kill -USR1 $$` + "\n"
	fits     = `echo "$2" > "$DROVER_OUT/label"; echo "fitting $1"; echo "-$DROVER_TASK.5"` + "\n"

	divergent, crashing = rows / 10, rows/25 - rows/50
)

// label is a cell that a shell or a spreadsheet would like to act on.
func label(row int) string { return fmt.Sprintf("=A%d; \"$(false)\"\nline two", row) }

// exported is the table as a European spreadsheet saves it.
func exported() string {
	table := "\ufeffSeed;State\r\n"
	for row := 1; row <= rows; row++ {
		table += fmt.Sprintf("%03d;\"%s\"\r\n", row, strings.ReplaceAll(label(row), `"`, `""`))
	}
	return table + ";\r\n"
}

func TestDailyWork(t *testing.T) {
	s := startScene(t, 3, 2)
	ann, bob := "--key="+s.AddUser("ann", identity.User), "--key="+s.AddUser("bob", identity.User)
	s.write("grid.csv", exported())
	s.write("fit.sh", diverges+crashes+fits)

	// Ann has all four slots, until Bob wants some too.
	first := s.Submit(slices.Concat([]string{ann, "--csv", "grid.csv", "--file", "fit.sh", "--secret", "TOKEN", "--"},
		s.Ledger.Before(s.Gate.Before("sh", "fit.sh", "{seed}", "{state}")...))...)
	waiter := s.Go("job", "wait", first, ann)
	s.Ledger.Wait(4)
	bobsGate := s.NewGate()
	bobs := s.Submit(append([]string{bob, "--array", "1-6", "--"}, bobsGate.Before("echo", "{}")...)...)
	expectText(t, s.Run("job", "why", bobs, bob), "waiting to start", "in use: 4 of 4 slots", "shared with 1 other waiting user")
	s.Gate.Admit(rows / 2)
	s.Ledger.Wait(rows/2 + 2)
	scenario.WaitFor(t, "the users' slots", func() string { return fmt.Sprint(s.Status().Shares) }, "[{ann 2} {bob 2}]")

	leader := s.Leader()
	harness.Kill(leader)
	s.Gate.Admit(rows / 2)
	bobsGate.Admit(6)
	expectText(t, waiter.Expect(1).Stderr, "24 of 200 tasks failed", "drover job why "+first)
	scenario.ExpectEqual(t, "Bob's output", s.Run("job", "output", bobs, bob), "1\n2\n3\n4\n5\n6\n")
	s.Ledger.ExpectOnce(rows)
	leader.Start()

	expectText(t, s.Run("job", "why", first, ann),
		"\n20 tasks: ", "exited with status 3\n  tasks:        10, 20, 30,",
		"diverged at step 10\n", "20 like this: tasks 10, 20, ", "Seed=010", "drover job logs "+first+" 10\n",
		"\n4 tasks: ", "was ended by SIGUSR1", "25, 75, 125, 175\n", "drover job retry "+first+"\n")
	if seen := s.Run("job", "why", first, bob); strings.Contains(seen, "diverged") || !strings.Contains(seen, "status 3") {
		t.Errorf("Bob should see the causes, and no stderr:\n%s", seen)
	}
	s.Go("job", "retry", first, bob).Expect(2)

	// She mends one fault, and only the failed rows run again.
	s.write("fit.sh", crashes+fits)
	s.Gate.Admit(divergent + crashing)
	second := strings.TrimSpace(s.Go("job", "retry", first, ann, "--file", "fit.sh", "--wait").Expect(1).Stdout)
	s.expectRan(second, func(row int) bool { return row%10 == 0 || row%25 == 0 })
	stillFails := func(row int) bool { return row%25 == 0 }
	s.expectTable(s.Run("job", "results", second, ann), stillFails)

	// She comes back to the other when both jobs have been retired.
	s.Set("retire.check=1s", "retire.after=1s")
	scenario.WaitFor(t, "where the retry is", func() string { return s.Job(second).Source }, "retired")
	s.Set("retire.after=24h")
	expectText(t, s.Run("job", "why", second, ann), "8 tasks: ", "drover job retry "+second+" --file PATH --secret TOKEN\n")
	expectText(t, s.Go("job", "retry", second, ann).Expect(2).Stderr, "retired", "--file PATH --secret TOKEN")
	s.write("fit.sh", `test "$TOKEN" = `+token+" || exit 9\n"+fits)
	s.Gate.Admit(rows / 25)
	third := strings.TrimSpace(s.Run("job", "retry", second, ann, "--file", "fit.sh", "--secret", "TOKEN", "--wait"))
	s.expectRan(third, stillFails)
	s.expectTable(s.Run("job", "results", third, ann, "--format", "csv"), func(int) bool { return false })

	printed, saved := "", map[string]string{"_SUCCESS": ""}
	for row := 1; row <= rows; row++ {
		stdout := fmt.Sprintf("fitting %03d\n-%d.5\n", row, row)
		printed += stdout
		saved[fmt.Sprintf("part-%05d", row)], saved[fmt.Sprintf("%05d/label", row)] = stdout, label(row)+"\n"
	}
	scenario.ExpectEqual(t, "the output", s.Run("job", "output", third, ann, "--to", "fitted"), printed)
	scenario.ExpectEqual(t, "the saved files", s.tree("fitted"), saved)
	s.ExpectUndisturbed(rows + divergent + crashing + rows/25)
}

// expectRan requires a job to have started just some rows, once each.
func (s *scene) expectRan(job string, ran func(row int) bool) {
	s.t.Helper()
	var got, want []int
	for _, e := range s.Ledger.Entries() {
		if e.Job == job {
			got = append(got, e.Task)
		}
	}
	for row := 1; row <= rows; row++ {
		if ran(row) {
			want = append(want, row)
		}
	}
	slices.Sort(got)
	scenario.ExpectEqual(s.t, "the rows that "+job+" ran", got, want)
}

func (s *scene) expectTable(text string, crashed func(row int) bool) {
	s.t.Helper()
	const seconds, memory, cpu = 5, 6, 8
	got := readCSV(s.t, text)
	want := [][]string{{"task", "Seed", "input_State", "state", "exit", "seconds", "peak_memory_bytes", "last_line", "cpu_seconds"}}
	for row := 1; row < min(len(got), rows+1); row++ {
		if took, err := strconv.ParseFloat(got[row][seconds], 64); err != nil || took < 0 {
			s.t.Fatalf("row %d took %q seconds", row, got[row][seconds])
		}
		state, exit, line := "SUCCEEDED", "0", fmt.Sprintf("-%d.5", row)
		if crashed(row) {
			state, exit, line = "FAILED", strconv.Itoa(128+int(syscall.SIGUSR1)), ""
		}
		want = append(want, []string{strconv.Itoa(row), fmt.Sprintf("%03d", row), "'" + label(row), state, exit, got[row][seconds], got[row][memory], line, got[row][cpu]})
	}
	scenario.ExpectEqual(s.t, "the number of lines", len(got), rows+1)
	scenario.ExpectEqual(s.t, "the results", got, want)
}
