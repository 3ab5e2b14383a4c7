package disk

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/test/harness"
)

func newSyncs(t *testing.T) *Syncs {
	if err := CheckSyncs(); err != nil {
		t.Skip(err)
	}
	return NewSyncs(t)
}

// startSync starts dd, which writes a file and makes one call of fsync or fdatasync.
func startSync(t *testing.T, s *Syncs, call string) (process *os.Process, exited <-chan error) {
	args := slices.Concat(s.Launcher, []string{"dd", "if=/dev/zero", "count=1", "conv=" + call, "of=" + filepath.Join(t.TempDir(), "file")})
	cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
	harness.Must(t, cmd.Start())
	result := make(chan error, 1)
	go func() { result <- cmd.Wait() }()
	return cmd.Process, result
}

func TestSyncsAreDelayed(t *testing.T) {
	const delay = 300 * time.Millisecond
	s := newSyncs(t)
	s.SetDelay(delay)
	for _, call := range []string{"fsync", "fdatasync"} {
		began := time.Now()
		_, exited := startSync(t, s, call)
		harness.Must(t, <-exited)
		if took := time.Since(began); took < delay {
			t.Errorf("%s took only %s", call, took)
		}
	}
}

func TestStallHoldsSyncsButNotKills(t *testing.T) {
	s := newSyncs(t)
	resume := s.Stall()
	victim, killed := startSync(t, s, "fsync")
	_, exited := startSync(t, s, "fsync")
	select {
	case err := <-exited:
		t.Fatalf("a process got past the stall, with the error %v", err)
	case <-time.After(300 * time.Millisecond):
	}
	harness.Must(t, victim.Kill())
	if err := <-killed; err == nil {
		t.Error("the killed process had got past the stall")
	}
	resume()
	harness.Must(t, <-exited)
}

func TestPowerCutLosesWhatWasNotSynced(t *testing.T) {
	if err := CheckVolumes(); err != nil {
		t.Skip(err)
	}
	// The mount namespace belongs to this thread, which ends with the test.
	runtime.LockOSThread()
	harness.Must(t, unix.Unshare(unix.CLONE_NEWNS))
	harness.Must(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	dir := filepath.Join(t.TempDir(), "volume")
	v := NewVolume(t, dir)

	write := func(name, text string, sync bool) {
		file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE, 0o600)
		harness.Must(t, err)
		defer file.Close()
		_, err = file.WriteString(text)
		harness.Must(t, err)
		if sync {
			harness.Must(t, file.Sync())
		}
	}
	write("overwritten", "old", true)
	write("overwritten", "new", false)
	write("renamed", "old", true)
	write("synced", "new", true) // which must not save the other file's data
	write("created", "new", false)
	harness.Must(t, os.Rename(filepath.Join(dir, "renamed"), filepath.Join(dir, "new name")))

	v.CutPower()
	for name, want := range map[string]string{"synced": "new", "overwritten": "old", "renamed": "old"} {
		if got, err := os.ReadFile(filepath.Join(dir, name)); string(got) != want {
			t.Errorf("the file %q holds %q, and not %q: %v", name, got, want, err)
		}
	}
	for _, name := range []string{"created", "new name"} {
		if _, err := os.Stat(filepath.Join(dir, name)); !os.IsNotExist(err) {
			t.Errorf("the file %q has survived: %v", name, err)
		}
	}
	write("synced", "works again", true)
}
