package hosts

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/test/harness"
)

const path = "PATH=/root/.local/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// A site is the operator's own machine, called desk, and the machines that it boots.
// Their namespaces have no names to collide, and end with the test's process.
type site struct {
	shared string // the folder that all see as /shared
	desk   int    // the pid of its first process
}

// newSite boots node1 to nodeN. Nothing of Drover is on them, and the packages are in
// the desk's ~/dist.
func newSite(t *testing.T, dist string, nodes int) *site {
	s := &site{shared: t.TempDir()}
	harness.Must(t, os.Chmod(s.shared, 0o755))
	harness.Must(t, os.CopyFS(filepath.Join(s.shared, "bin"), os.DirFS("testdata")))
	harness.Must(t, os.CopyFS(filepath.Join(s.shared, "dist"), os.DirFS(dist)))
	for _, dir := range []string{"layers", "logs"} {
		harness.Must(t, os.Mkdir(filepath.Join(s.shared, dir), 0o755))
	}
	hosts := "192.0.2.100 desk\n"
	for n := 1; n <= nodes; n++ {
		hosts += fmt.Sprintf("192.0.2.%d node%[1]d\n", n)
	}
	harness.Must(t, os.WriteFile(filepath.Join(s.shared, "hosts"), []byte(hosts), 0o644))

	t.Cleanup(func() { s.reviewLogs(t) })
	s.bootDesk(t)
	s.start(t, "/shared/bin/network && ln -s /shared/dist").succeeds()
	return s
}

func (s *site) bootDesk(t *testing.T) {
	boot := exec.Command(filepath.Join(s.shared, "bin/boot"), "desk", "/", s.shared)
	boot.Env, boot.Stderr = []string{path}, os.Stderr
	boot.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS | syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
	}
	power, err := boot.StdinPipe()
	harness.Must(t, err)
	console, err := boot.StdoutPipe()
	harness.Must(t, err)
	harness.Must(t, boot.Start())
	t.Cleanup(func() {
		power.Close()
		_ = boot.Wait() // for every process of the site
	})
	if !bufio.NewScanner(console).Scan() {
		t.Fatal("cannot boot a machine; this test needs namespaces, overlayfs and iproute2")
	}
	s.desk = boot.Process.Pid
}

// reviewLogs fails if a daemon has panicked, and after any failure shows how each log ends.
func (s *site) reviewLogs(t *testing.T) {
	files, _ := filepath.Glob(filepath.Join(s.shared, "logs/*"))
	var tails strings.Builder
	for _, file := range files {
		log, err := os.ReadFile(file)
		harness.Must(t, err)
		if _, cause, found := bytes.Cut(log, []byte("\npanic: ")); found {
			t.Errorf("%s has a panic: %.2000s", filepath.Base(file), cause)
		}
		if len(log) > 0 {
			fmt.Fprintf(&tails, "\n== %s\n%s", filepath.Base(file), log[max(0, len(log)-4000):])
		}
	}
	if t.Failed() {
		t.Log(tails.String())
	}
}

// A script is one that bash runs on the desk.
type script struct {
	t    *testing.T
	text string
	done chan struct{}

	// These are set when it is done.
	stdout, stderr bytes.Buffer
	err            error
}

// start runs a script until its first command that fails. The docs' loops break
// only when a step has failed, so here that fails too.
func (s *site) start(t *testing.T, text string) *script {
	sc := &script{t: t, text: text, done: make(chan struct{})}
	cmd := exec.CommandContext(t.Context(), "nsenter", "--target", strconv.Itoa(s.desk), "--pid", "--mount", "--net", "--uts", "--ipc",
		"env", "-i", "--chdir=/root", "HOME=/root", path, "bash", "-euo", "pipefail", "-c", "break() { exit 1; }\n"+text)
	cmd.Stdout, cmd.Stderr = &sc.stdout, &sc.stderr
	// Killing nsenter alone would leave its child, and so the pipes open.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	harness.Must(t, cmd.Start())
	go func() {
		defer close(sc.done)
		sc.err = cmd.Wait()
	}()
	return sc
}

func (sc *script) ended() bool {
	select {
	case <-sc.done:
		return true
	default:
		return false
	}
}

// wait returns an error that tells all, unless the script succeeds.
func (sc *script) wait() error {
	sc.t.Helper()
	select {
	case <-sc.done:
	case <-time.After(harness.Patience):
		sc.t.Fatalf("after %s this still runs:\n%s", harness.Patience, sc.text)
	}
	if sc.err != nil {
		return fmt.Errorf("%w from:\n%s\nstdout:\n%.4000s\nstderr:\n%s", sc.err, sc.text, &sc.stdout, &sc.stderr)
	}
	return nil
}

// succeeds waits for that, and returns the stdout.
func (sc *script) succeeds() string {
	sc.t.Helper()
	harness.Must(sc.t, sc.wait())
	return strings.TrimSpace(sc.stdout.String())
}

// refused waits for exit code 2, with a reason that has these words.
func (sc *script) refused(words string) {
	sc.t.Helper()
	err := sc.wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 2 || !strings.Contains(sc.stderr.String(), words) {
		sc.t.Fatalf("want %q and exit code 2 from %q, got: %v", words, sc.text, err)
	}
}
