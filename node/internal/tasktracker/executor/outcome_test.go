package executor

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/fsm/model"
)

func TestSuccess(t *testing.T) {
	r := newRig(t, Config{})
	before := time.Now()
	result := r.run(script("echo out; echo error >&2")).ends(model.Result_SUCCEEDED)
	if result.ExitCode == nil || result.GetExitCode() != 0 || result.Cause != "" ||
		string(result.Stdout) != "out\n" || result.StdoutSize != 4 || result.StderrSize != 6 || result.StderrTail != nil {
		t.Errorf("got %v", result)
	}
	if result.StartedMs < before.UnixMilli() || result.DurationUs <= 0 || result.DurationUs > time.Since(before).Microseconds() {
		t.Errorf("implausible times in %v", result)
	}
}

func TestFailure(t *testing.T) {
	r := newRig(t, Config{})
	for _, test := range []struct {
		spec  *model.JobSpec
		code  int32
		cause string
	}{
		{commandJob("false"), 1, `"false" exited with status 1`},
		{sweep(commandJob("false", "{}")), 1, `"false {}" exited with status 1`},
		{script("exit 255"), 255, "exited with status 255"},
		{script("kill -9 $$"), 137, "was ended by SIGKILL"},
		{script("kill 0"), 143, "was ended by SIGTERM"}, // its group does not include the runner
		{commandJob("false", strings.Repeat("é\xff\x1b", 3000)), 1, "exited with status 1"},
	} {
		if result := r.run(test.spec).ends(model.Result_FAILED, test.cause); result.GetExitCode() != test.code {
			t.Errorf("want exit code %d, got %v", test.code, result)
		}
	}
}

func TestCommandThatCannotStart(t *testing.T) {
	dir := t.TempDir()
	check(t, os.WriteFile(filepath.Join(dir, "data"), []byte("#!/bin/sh\n"), 0o644))
	check(t, os.WriteFile(filepath.Join(dir, "crlf"), []byte("#!/bin/sh\r\ntrue\r\n"), 0o755))
	check(t, os.WriteFile(filepath.Join(dir, "foreign"), []byte("\x7fELF\x00"), 0o755))
	r := newRig(t, Config{})
	for _, test := range []struct{ name, program, cwd, item, cause string }{
		{"not in PATH", "no-such-program", dir, "", `command "no-such-program" not found in PATH`},
		{"no such path", "./absent", dir, "", `command "./absent" not found`},
		{"unprintable name", strings.Repeat("\xff", 5000), dir, "", `command "\xff`},
		{"not executable", "./data", dir, "", "not executable"},
		{"not executable, in PATH", "data", dir, "", "not executable"},
		{"a folder", dir, dir, "", "not executable"},
		{"CRLF script", "./crlf", dir, "", "CRLF"},
		{"another machine's program", "./foreign", dir, "", "not a program for this machine"},
		{"missing cwd", "true", dir + "/absent", "", "--cwd, or use --scratch"},
		{"cwd is a file", "true", dir + "/foreign", "", "--cwd, or use --scratch"},
		{"NUL in the item", "true", dir, "a\x00b", "NUL"},
		{"huge item", "true", dir, strings.Repeat("x", 8<<20), "argument list too long"},
	} {
		t.Log(test.name)
		spec := commandJob(test.program)
		spec.Cwd, spec.Env = []byte(test.cwd), [][]byte{[]byte("PATH=/usr/bin:/bin:" + dir)}
		a := r.assign(spec)
		a.Item = []byte(test.item)
		if result := r.start(a).ends(model.Result_FAILED, test.cause); result.ExitCode != nil {
			t.Errorf("%s: a command that never ran has an exit code: %v", test.name, result)
		}
	}
	r.run(commandJob()).ends(model.Result_FAILED, "command")
	check(t, r.Fault())
}

func TestCancelledTaskIsNeverASuccess(t *testing.T) {
	r := newRig(t, Config{})
	a := r.run(script("trap 'echo bye >&2; exit 0' TERM; echo $$; while :; do sleep 0.01; done"))
	a.pids(1)
	a.cancel()
	if result := a.ends(model.Result_KILLED); result.ExitCode == nil || result.GetExitCode() != 0 {
		t.Errorf("got %v", result)
	}
	mentions(t, a.read(model.Stream_STDERR), "bye")
}

// However a cancellation falls, the outcome is true, and the runner's next
// attempt does not suffer for it.
func TestCancelRacesWithStartAndExit(t *testing.T) {
	r, dir := newRig(t, Config{}), t.TempDir()
	next := r.assign(commandJob("true"))
	for i := range 150 {
		mark := filepath.Join(dir, strconv.Itoa(i))
		a := r.run(commandJob("touch", mark))
		time.AfterFunc(time.Duration(i*i)*time.Microsecond/5, a.cancel)
		result := <-a.done
		switch ran := exists(mark); {
		case result.Outcome == model.Result_KILLED:
		case result.Outcome == model.Result_RETURNED && !ran:
		case result.Outcome == model.Result_SUCCEEDED && ran:
		default:
			t.Fatalf("ran is %v, but got %v", ran, result)
		}
		r.start(next).succeeds()
	}
}

func TestReturnedUnstarted(t *testing.T) {
	r := newRig(t, Config{})
	mark := filepath.Join(t.TempDir(), "ran")
	a := r.assign(commandJob("touch", mark))
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	r.startIn(cancelled, a).ends(model.Result_RETURNED, "cancelled")
	r.start(assignment(testJob+100)).ends(model.Result_RETURNED, "does not know")
	check(t, r.Close())
	r.start(a).ends(model.Result_RETURNED, "stopped")
	if exists(mark) {
		t.Error("a returned attempt ran")
	}
}

func TestRunnersAreReusedOnePerAttempt(t *testing.T) {
	r := newRig(t, Config{})
	runners := map[int]bool{}
	for range 3 {
		wait, open := gate(t)
		first, second := r.run(script("echo $PPID; "+wait)), r.run(script("echo $PPID; "+wait))
		runners[first.pids(1)[0]], runners[second.pids(1)[0]] = true, true
		open()
		first.succeeds()
		second.succeeds()
	}
	if len(runners) != 2 {
		t.Errorf("want 2 runners, got %v", runners)
	}
}

func TestFaultWhileNoRunnerCanStart(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	for _, dir := range r.list("*") {
		check(t, os.RemoveAll(dir))
	}
	obstacle := filepath.Join(r.config.Dir, scratchDir)
	check(t, os.WriteFile(obstacle, nil, 0o600))
	r.run(commandJob("true")).ends(model.Result_RETURNED, "start a runner")
	if r.Fault() == nil {
		t.Fatal("no fault is reported")
	}
	check(t, os.Remove(obstacle))
	eventually(t, "the fault clears", func() bool { return r.Fault() == nil })
	r.run(commandJob("echo")).succeeds()
}

func TestFaultWhileOutputCannotBeKept(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{})
	// Folders in the way of the attempt's stdout, and of the probe.
	obstacles := []string{filepath.Join(testJob.String(), "0.0.stdout"), "probe"}
	for _, name := range obstacles {
		check(t, os.MkdirAll(filepath.Join(r.config.Dir, spoolDir, name, "x"), 0o700))
	}
	r.run(script("echo lost; exec sleep 1000")).ends(model.Result_LOST, "cannot keep a task's output")
	if r.Fault() == nil {
		t.Fatal("no fault is reported")
	}
	r.run(commandJob("true")).ends(model.Result_RETURNED, "cannot keep a task's output")

	check(t, os.RemoveAll(filepath.Join(r.config.Dir, spoolDir, "probe")))
	eventually(t, "the fault clears", func() bool { return r.Fault() == nil })
	r.run(commandJob("echo")).succeeds()
}

func TestTaskThatSpoilsItsRunnersFolderHarmsNoOther(t *testing.T) {
	r := newRig(t, Config{})
	r.run(script(`cd /; rm -r "${TMPDIR%/*/*}"`)).succeeds()
	r.run(commandJob("true")).succeeds()
	check(t, r.Fault())
}
