package executor

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/fsm/model"
)

// smallDisk returns a file system of 2 MiB. To keep the mount private, it runs
// the test again in a namespace, and returns "" to the first run.
func smallDisk(t *testing.T) string {
	const variable = "DROVER_TEST_DISK"
	if dir := os.Getenv(variable); dir != "" {
		if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=2m"); err != nil {
			t.Skipf("cannot mount a small disk: %v", err)
		}
		return dir
	}
	again := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	again.Env = append(os.Environ(), variable+"="+t.TempDir())
	again.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	out, err := again.CombinedOutput()
	switch {
	case errors.Is(err, syscall.EPERM) || strings.Contains(string(out), "--- SKIP"):
		t.Skipf("needs the right to mount: %v\n%s", err, out)
	case err != nil:
		t.Fatalf("%v\n%s", err, out)
	}
	return ""
}

func TestFullDiskIsNotTheTasksFault(t *testing.T) {
	t.Parallel()
	disk := smallDisk(t)
	if disk == "" {
		return
	}
	files := shipped(t, map[string]string{"data": "x"})
	r := newRig(t, Config{Dir: filepath.Join(disk, "tasks"), FetchChunk: files.fetch})
	recovers := func() {
		eventually(t, "the fault clears", func() bool { return r.Fault() == nil })
		r.run(script("echo >file; echo >&2")).succeeds()
	}

	for _, test := range []struct {
		spec *model.JobSpec
		want model.Result_Outcome
	}{
		{script("echo data >$TMPDIR/file"), model.Result_LOST},
		{script("echo data"), model.Result_LOST},
		{script("echo data >&2"), model.Result_LOST},
		{files.job("cat data"), model.Result_RETURNED},
	} {
		ballast := filepath.Join(disk, "ballast")
		if err := os.WriteFile(ballast, make([]byte, 4<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
			t.Fatalf("filling the disk: %v", err)
		}
		r.run(test.spec).ends(test.want, "no space left")
		if r.Fault() == nil || r.probe() == nil {
			t.Fatalf("after %q, the full disk goes unnoticed", test.spec.Command)
		}
		check(t, os.Remove(ballast))
		recovers()
	}

	// Output that fills the disk is dropped, so that the tracker can go on.
	r.run(commandJob("yes")).ends(model.Result_LOST, "no space left")
	recovers()
}

func TestFilesThatDoNotFitAreALastingFault(t *testing.T) {
	t.Parallel()
	disk := smallDisk(t)
	if disk == "" {
		return
	}
	crumbs := map[string]string{}
	for i := range 600 {
		crumbs[fmt.Sprint(i)] = "x"
	}
	resize := func(size string) { check(t, unix.Mount("", disk, "", unix.MS_REMOUNT, "size="+size)) }

	for _, test := range []struct {
		name  string
		files map[string]string
		need  string
		grow  bool
	}{
		{"no room for the archive", map[string]string{"data": strings.Repeat("x", 3<<20)}, "need 6.0 MiB", true},
		{"no room to unpack it", map[string]string{"data": strings.Repeat("x", 3<<19)}, "need 1.5 MiB", false},
		{"a block for each small file", crumbs, "need 2.3 MiB", false},
	} {
		files := shipped(t, test.files)
		r := newRig(t, Config{Dir: filepath.Join(disk, "tasks"), FetchChunk: files.fetch})
		a := r.assign(files.job("true"))
		r.start(a).ends(model.Result_RETURNED, r.lastJob.String(), test.need)

		time.Sleep(probeInterval * 3 / 2) // nothing must happen
		if r.Fault() == nil {
			t.Fatalf("%s: the fault cleared, and the job would come back", test.name)
		}
		mentions(t, r.Fault().Error(), r.lastJob.String(), test.need)

		if test.grow {
			resize("8m")
		} else {
			r.RemoveJob(r.lastJob, true)
		}
		eventually(t, "the fault clears", func() bool { return r.Fault() == nil })
		if test.grow {
			r.start(a).succeeds()
		}
		check(t, r.Close())
		resize("2m")
	}
}
