package base

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
)

func TestDevFileCountsOnlyWhileHeld(t *testing.T) {
	state := t.TempDir()
	t.Setenv("XDG_STATE_HOME", state)
	find := func() (Endpoint, error) { return findDev(t.Context(), time.Millisecond) }
	if _, err := find(); !errors.Is(err, errNoCluster) {
		t.Errorf("with no dev file: %v", err)
	}
	if _, err := os.Stat(filepath.Join(state, "drover")); err == nil {
		t.Error("a client made the state folder")
	}

	f, err := LockDevFile(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	if _, err := find(); err == nil || !strings.Contains(err.Error(), "is not ready") {
		t.Errorf("while dev starts: %v", err)
	}
	want := Endpoint{Addrs: flagvalue.List{"127.0.0.1:1"}, KeyFile: "/keys/admin.key"}
	if err := f.Publish(want); err != nil {
		t.Fatal(err)
	}
	if _, err := LockDevFile(t.Context()); err == nil {
		t.Error("a second dev took the dev file")
	}
	if got, err := find(); err != nil || !cmp.Equal(got, want) {
		t.Errorf("while dev runs: %v, %v", got, err)
	}

	if err := f.lock.Unlock(); err != nil { // as the kernel does after SIGKILL
		t.Fatal(err)
	}
	if _, err := find(); !errors.Is(err, errNoCluster) {
		t.Errorf("with a stale dev file: %v", err)
	}
}
