package harness_test

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/drover/drover/test/harness"
)

// The harness's failures would fail these tests, so each is played out by a program:
// this binary again, with these variables set.
const playVariable, binaryVariable = "HARNESS_PLAY", "HARNESS_BINARY"

func TestMain(m *testing.M) {
	if name := os.Getenv(playVariable); name != "" {
		os.Exit(harness.Main(func(t harness.T) { play(t, name) }))
	}
	os.Exit(m.Run())
}

// play starts a cluster with a task, prints the ids of its processes, and goes on as named.
func play(t harness.T, name string) {
	c := harness.Start(t, harness.Config{Binary: os.Getenv(binaryVariable), Jobtrackers: 1, Trackers: 1})
	ledger := c.NewLedger()
	// The task's parent is its runner, which outlives a killed tracker to clean up.
	runnerFile := filepath.Join(c.Dir, "runner")
	c.Submit(append([]string{"--", "sh", "-c", `echo $PPID >"$0" && exec "$@"`, runnerFile}, ledger.Before("sleep", "300")...)...)
	jobtracker, tracker := c.Node("jt1"), c.Node("t1")
	task := ledger.Wait(1)[0]
	if name == "hang" {
		harness.Freeze(tracker)
	}
	runner, err := os.ReadFile(runnerFile)
	harness.Must(t, err)
	fmt.Println(jobtracker.PID(), tracker.PID(), task.PID, strings.TrimSpace(string(runner)))

	switch name {
	case "hang":
		ledger.Wait(2)
	case "crash":
		harness.Must(t, syscall.Kill(jobtracker.PID(), syscall.SIGKILL))
		c.Go("job", "list", "--timeout", "1s").Expect(4)
	case "race":
		log, err := os.OpenFile(tracker.Data+".log", os.O_WRONLY|os.O_APPEND, 0)
		harness.Must(t, err)
		fmt.Fprintln(log, "WARNING: DATA RACE")
	case "rerun":
		harness.Kill(tracker)
		tracker.Reboot()
		tracker.Start()
		ledger.Wait(2)
		ledger.ExpectOnce(1)
	}
}

func TestEndings(t *testing.T) {
	for _, test := range []struct {
		name, play string
		signal     os.Signal
		code       int
		says       string
		keepsFiles bool
	}{
		{name: "success", play: "nothing"},
		{name: "interrupted", play: "hang", signal: syscall.SIGINT, code: 130},
		{name: "killed", play: "hang", signal: syscall.SIGKILL, code: -1, keepsFiles: true},
		{name: "a daemon dies", play: "crash", code: 1, says: "jt1 ended unasked", keepsFiles: true},
		{name: "a daemon reports a race", play: "race", code: 1, says: "t1 reported:\nWARNING: DATA RACE", keepsFiles: true},
		{name: "a task runs twice", play: "rerun", code: 1, says: "started twice", keepsFiles: true},
	} {
		t.Run(test.name, func(t *testing.T) {
			t.Parallel()
			self, err := os.Executable()
			harness.Must(t, err)
			temp, stderr := t.TempDir(), new(strings.Builder)
			program := exec.CommandContext(t.Context(), self)
			program.Env = append(os.Environ(), playVariable+"="+test.play, binaryVariable+"="+harness.Build(t), "TMPDIR="+temp)
			program.Stderr = stderr
			stdout, err := program.StdoutPipe()
			harness.Must(t, err)
			harness.Must(t, program.Start())

			var pids [4]int
			_, err = fmt.Fscanln(bufio.NewReader(stdout), &pids[0], &pids[1], &pids[2], &pids[3])
			if err == nil && test.signal != nil {
				harness.Must(t, program.Process.Signal(test.signal))
			}
			_ = program.Wait() // the exit code says it all
			if code := program.ProcessState.ExitCode(); err != nil || code != test.code || !strings.Contains(stderr.String(), test.says) {
				t.Fatalf("want exit code %d and %q, got %d (%v):\n%s", test.code, test.says, code, err, stderr)
			}

			harness.Eventually(t, func() error {
				for _, pid := range pids {
					if harness.Alive(pid) {
						return fmt.Errorf("process %d of %d is left", pid, pids)
					}
				}
				return nil
			})
			left, err := filepath.Glob(filepath.Join(temp, "*"))
			if err != nil || (len(left) > 0) != test.keepsFiles {
				t.Errorf("files kept: %q (%v), want any: %t", left, err, test.keepsFiles)
			}
		})
	}
}

func TestReservedAddressesDiffer(t *testing.T) {
	// Among so many, chance alone would give the same port twice.
	seen := map[string]bool{}
	for range 500 {
		addr := harness.ReserveAddr(t)
		if seen[addr] {
			t.Fatalf("%s was handed out twice", addr)
		}
		seen[addr] = true
	}
}
