package health

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"go.uber.org/goleak"

	"github.com/drover/drover/fsm/model"
)

const patience = time.Minute

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func script(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "health")
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+text), 0o700); err != nil {
		t.Fatal(err)
	}
	return path
}

// watch runs a monitor, and returns a function that waits for its next verdict.
func watch(t *testing.T, config Config) (next func() string) {
	t.Helper()
	config.Log = hclog.NewNullLogger()
	m, done := New(config), make(chan struct{})
	if m.Fault() == nil {
		t.Fatal("it is healthy before the script has run")
	}
	ctx, cancel := context.WithCancel(t.Context())
	go func() { m.Run(ctx); close(done) }()
	t.Cleanup(func() { cancel(); <-done })
	return func() string {
		t.Helper()
		select {
		case <-m.FaultChanged():
		case <-time.After(patience):
			t.Fatalf("the fault is still %v", m.Fault())
		}
		return fmt.Sprint(m.Fault())
	}
}

const healthy = "<nil>"

func TestVerdicts(t *testing.T) {
	for text, want := range map[string]string{
		"":                                   healthy,
		"echo fine; exit 3":                  healthy,
		"echo ' ERROR' no ERROR; echo error": healthy,
		"echo ERROR >&2":                     healthy,
		"echo ok; echo ERROR one; echo ERROR two; exit 1":      "ERROR one",
		`printf 'ERR'; printf 'OR \377\r\n'`:                   "ERROR ?",
		"head -c 5000000 /dev/zero; printf '\\nERROR at last'": "ERROR at last",
		"printf ERROR; head -c 100000 /dev/zero | tr '\\0' x":  "ERROR" + strings.Repeat("x", model.MaxCauseBytes-5),
	} {
		if got := watch(t, Config{Script: script(t, text), Interval: time.Hour, Timeout: patience})(); got != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestScriptIsMissingAndThenFixed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "health")
	next := watch(t, Config{Script: path, Interval: time.Millisecond, Timeout: patience})
	if got := next(); !strings.Contains(got, path) || !strings.Contains(got, "no such file") {
		t.Errorf("got %q", got)
	}
	if err := os.Symlink("/usr/bin/true", path); err != nil {
		t.Fatal(err)
	}
	if got := next(); got != healthy {
		t.Errorf("got %q", got)
	}
}

func TestTimeoutEndsTheGroup(t *testing.T) {
	path := script(t, `trap '' TERM; sleep 600 & echo $! >"$0.pid"; wait`)
	if got := watch(t, Config{Script: path, Interval: time.Hour, Timeout: time.Second})(); !strings.Contains(got, "--health-timeout of 1s") {
		t.Errorf("got %q", got)
	}
	text, _ := os.ReadFile(path + ".pid")
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		t.Fatal(err)
	}
	isGone := func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // init may be slow to reap
		return strings.Contains(string(stat), ") Z ") || errors.Is(syscall.Kill(pid, 0), syscall.ESRCH)
	}
	for deadline := time.Now().Add(patience); !isGone(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the script's child lives on")
		}
	}
}
