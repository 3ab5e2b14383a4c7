package executor

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/tasktracker/runner"
)

// family returns shell text that leaves three processes running, each harder to
// find than the last, and prints their pids once they are ready. Each of them
// runs prelude first.
func family(prelude string) string {
	return fmt.Sprintf(`
		child='%s echo $$; exec sleep 300 >&2'
		echo $(sh -c "$child" &)
		echo $(setsid sh -c "$child" &)
		echo $(env -i setsid sh -c 'setsid sh -c "$0" & exec >&2; wait' "$child" &)
	`, prelude)
}

const ignoreTERM = `trap "" TERM;`

// isGone reports whether a process has both ended and been reaped.
func isGone(pid int) bool { return errors.Is(unix.Kill(pid, 0), unix.ESRCH) }

func isDead(pid int) bool {
	stat, err := statOf(pid)
	return err != nil || stat.State == "Z"
}

// isStopped reports whether all of a process's threads have stopped.
func isStopped(pid int) bool {
	threads, err := procfs.AllThreads(pid)
	return err == nil && !slices.ContainsFunc(threads, func(thread procfs.Proc) bool {
		stat, _ := thread.Stat()
		return stat.State != "T"
	})
}

func freeze(t *testing.T, pid int) {
	check(t, unix.Kill(pid, unix.SIGSTOP))
	eventually(t, "the process stops", func() bool { return isStopped(pid) })
}

func statOf(pid int) (procfs.ProcStat, error) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStat{}, err
	}
	return p.Stat()
}

func allGone(t *testing.T, pids []int) {
	t.Helper()
	for i, pid := range pids {
		if !isGone(pid) {
			t.Errorf("process %d of %v is still there", i, pids)
		}
	}
}

func TestDaemonsEndWithTheirTask(t *testing.T) {
	t.Parallel()
	for name, prelude := range map[string]string{"obedient": "", "deaf": ignoreTERM} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pids := numbers(t, newRig(t, Config{}).run(script(family(prelude))).succeeds())
			if len(pids) != 3 {
				t.Fatalf("want 3 pids, got %v", pids)
			}
			allGone(t, pids)
		})
	}
}

func TestTaskThatIgnoresSIGTERMIsKilledAfterTheGrace(t *testing.T) {
	t.Parallel()
	a := newRig(t, Config{}).run(script(ignoreTERM + family("") + "echo $$; sleep 300"))
	pids := a.pids(4)
	cancelled := time.Now()
	a.cancel()
	result := a.ends(model.Result_KILLED)
	if waited := time.Since(cancelled); waited < runner.DefaultGrace || result.GetExitCode() != 137 {
		t.Errorf("after %v, got %v", waited, result)
	}
	allGone(t, pids)
}

func TestSIGTERMReachesAStoppedDaemon(t *testing.T) {
	a := newRig(t, Config{}).run(script(`setsid sh -c 'trap "echo bye >&2; exit" TERM; echo $$; kill -STOP $$' & wait`))
	pid := a.pids(1)[0]
	eventually(t, "the daemon stops", func() bool { return isStopped(pid) })
	a.cancel()
	a.ends(model.Result_KILLED)
	mentions(t, a.read(model.Stream_STDERR), "bye")
}

func TestOrphansOfARunningTaskAreReaped(t *testing.T) {
	a := newRig(t, Config{}).run(script("(true & echo $!); exec sleep 300"))
	pid := a.pids(1)[0]
	eventually(t, "the orphan is reaped", func() bool { return isGone(pid) })
	a.cancel()
	a.ends(model.Result_KILLED)
}

func TestKilledRunner(t *testing.T) {
	// Bystanders: a child of this process that looks like a daemon, one that
	// awaits reaping, and another executor's task.
	daemon, zombie := exec.Command("sleep", "300"), exec.Command("sh", "-c", "exit 42")
	daemon.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	check(t, daemon.Start())
	defer func() { _, _ = daemon.Process.Kill(), daemon.Wait() }()
	check(t, zombie.Start())
	eventually(t, "the child exits", func() bool { return isDead(zombie.Process.Pid) })
	wait, open := gate(t)
	neighbour := newRig(t, Config{}).run(script(family("") + wait))
	bystanders := append(neighbour.pids(3), daemon.Process.Pid)

	r := newRig(t, Config{})
	a := r.run(script("echo $PPID $$; touch file $TMPDIR/file;" + family(ignoreTERM) + "sleep 300"))
	pids := a.pids(5)
	check(t, unix.Kill(pids[0], unix.SIGKILL))
	if result := a.ends(model.Result_LOST, "runner died", "killed"); result.ExitCode != nil || result.StartedMs == 0 {
		t.Errorf("got %v", result)
	}
	allGone(t, pids)
	if left := r.list(scratchDir, "*"); len(left) > 0 {
		t.Errorf("left %v", left)
	}

	for _, pid := range bystanders {
		if isDead(pid) {
			t.Errorf("process %d of the bystanders %v was killed", pid, bystanders)
		}
	}
	if err := zombie.Wait(); zombie.ProcessState.ExitCode() != 42 {
		t.Errorf("another child's exit status was stolen: %v", err)
	}
	open()
	neighbour.succeeds()
	check(t, r.Fault())
	r.run(commandJob("true")).succeeds()
}

func TestTaskThatKillsItsRunnerRunsOnce(t *testing.T) {
	r, ledger := newRig(t, Config{}), filepath.Join(t.TempDir(), "ledger")
	for range 10 {
		r.run(commandJob("true")).succeeds() // so that the runner is a reused one
		r.run(script("echo >>" + ledger + "; kill -9 $PPID")).ends(model.Result_LOST)
	}
	if starts, err := os.ReadFile(ledger); len(starts) != 10 {
		t.Errorf("10 attempts started %d times (%v)", len(starts), err)
	}
}

func TestRunnerKilledWhileIdleCostsNothing(t *testing.T) {
	r := newRig(t, Config{})
	whoRuns := r.assign(script("echo $PPID"))
	pid := numbers(t, r.start(whoRuns).succeeds())[0]
	check(t, unix.Kill(pid, unix.SIGKILL))
	eventually(t, "the runner dies", func() bool { return isDead(pid) })
	pid = numbers(t, r.start(whoRuns).succeeds())[0]

	// This one dies with a command in its socket.
	freeze(t, pid)
	a := r.start(whoRuns)
	eventually(t, "the runner is taken", func() bool {
		r.runners.mu.Lock()
		defer r.runners.mu.Unlock()
		return len(r.runners.idle) == 0
	})
	check(t, unix.Kill(pid, unix.SIGKILL))
	a.succeeds()
	check(t, r.Fault())
}

func TestReplacedBinaryStillStartsRunners(t *testing.T) {
	self, err := os.Executable()
	check(t, err)
	link := self + ".link"
	if err := os.Link(self, link); err != nil {
		t.Skip(err)
	}
	program, err := os.Open(link)
	check(t, errors.Join(err, os.Remove(link)))
	defer program.Close()

	// This tracker's file has gone before its first runner starts.
	tracker := exec.Command("/proc/self/fd/3", trackerArg, t.TempDir(), "true")
	tracker.ExtraFiles = []*os.File{program}
	out, err := tracker.CombinedOutput()
	mentions(t, string(out), "SUCCEEDED")
	check(t, err)
}

func TestFrozenRunnerDoesNotOutlastAKill(t *testing.T) {
	t.Parallel()
	a := newRig(t, Config{}).run(script("echo $PPID $$; sleep 300"))
	pids := a.pids(2)
	freeze(t, pids[0])
	a.cancel()
	a.ends(model.Result_KILLED)
	allGone(t, pids)
}

func TestCloseEndsEverything(t *testing.T) {
	r := newRig(t, Config{})
	a := r.run(script("echo $PPID $$;" + family("") + "sleep 300"))
	pids := append(a.pids(5), numbers(t, r.run(script("echo $PPID")).succeeds())...)
	check(t, r.Close())
	allGone(t, pids)
	if len(a.done) == 0 {
		t.Error("Close returned before done was called")
	}
	a.ends(model.Result_KILLED)
}

// startTracker runs a script under a tracker process, and returns the n numbers
// that the script prints first.
func startTracker(t *testing.T, dir, text string, n int) (tracker *exec.Cmd, stdout *strings.Builder, pids []int) {
	tracker, stdout = exec.Command(os.Args[0], trackerArg, dir, text), &strings.Builder{}
	tracker.Stdout, tracker.Stderr = stdout, os.Stderr
	check(t, tracker.Start())
	t.Cleanup(func() { _, _ = tracker.Process.Kill(), tracker.Wait() })
	eventually(t, "the task prints its pids", func() bool {
		printed, _ := os.ReadFile(filepath.Join(dir, spoolDir, testJob.String(), "0.0.stdout"))
		pids = numbers(t, string(printed))
		return len(pids) == n
	})
	return tracker, stdout, pids
}

func TestKilledTracker(t *testing.T) {
	dir, warned := t.TempDir(), filepath.Join(t.TempDir(), "warned")
	text := fmt.Sprintf(`trap "touch %s" TERM; echo $PPID $$; touch file; %s sleep 300`, warned, family(ignoreTERM))
	tracker, _, pids := startTracker(t, dir, text, 5)
	check(t, tracker.Process.Kill())
	eventually(t, "the runner exits", func() bool { return isDead(pids[0]) })
	allGone(t, pids[1:])
	if exists(warned) {
		t.Error("the task was sent SIGTERM, not SIGKILL at once")
	}

	old, err := filepath.Glob(filepath.Join(dir, scratchDir, "*"))
	check(t, err)
	successor := newRig(t, Config{Dir: dir})
	if len(old) != 1 || exists(old[0]) {
		t.Errorf("want one runner's folder, cleared by the successor; got %v", old)
	}
	kept := trial{rig: successor, id: assignment(testJob).Attempt.ID()}
	if got := numbers(t, kept.read(model.Stream_STDOUT)); len(got) != len(pids) {
		t.Errorf("the successor reads %v, want %v", got, pids)
	}
}

// A terminal signals the tracker's process group, and hangs up on its session.
func TestTasksAreOutOfTheTerminalsReach(t *testing.T) {
	wait, open := gate(t)
	tracker, stdout, pids := startTracker(t, t.TempDir(), "echo $PPID $$; "+wait, 2)
	for _, pid := range pids {
		if session, err := unix.Getsid(pid); session != pids[0] {
			t.Errorf("process %d is in session %d, not its runner's (%v)", pid, session, err)
		}
	}
	open()
	check(t, tracker.Wait())
	mentions(t, stdout.String(), "SUCCEEDED")
}

func TestRunnerHasNothingOfTheTracker(t *testing.T) {
	t.Setenv("DROVER_KEY", "hush")
	t.Setenv("OTHER", "hush")
	inheritable, err := unix.Open(os.DevNull, unix.O_RDONLY, 0)
	check(t, err)
	defer unix.Close(inheritable)
	r := newRig(t, Config{InheritEnv: true})
	if env := r.run(script("cat /proc/$PPID/environ")).succeeds(); strings.Contains(env, "hush") {
		t.Errorf("the runner's environment is %q", env)
	}
	if fds := r.run(script("ls /proc/$$/fd; true")).succeeds(); fds != "0\n1\n2\n" {
		t.Errorf("the task's descriptors are %q", fds)
	}
}

func TestRunnerLeaksNoDescriptors(t *testing.T) {
	r := newRig(t, Config{})
	pid := numbers(t, r.run(script("echo $PPID")).succeeds())[0]
	count := func() int {
		fds, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pid))
		check(t, err)
		return len(fds)
	}
	before := count()
	r.run(script("echo; touch file")).succeeds()
	r.run(commandJob("false")).ends(model.Result_FAILED)
	r.run(commandJob("/")).ends(model.Result_FAILED)
	if after := count(); after != before {
		t.Errorf("the runner had %d descriptors, and now has %d", before, after)
	}
}
