package runner

import (
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// An old folder is judged by its time alone, which a young one's cannot be.
func TestFoldersAreReusedOnlyIfUntouched(t *testing.T) {
	parent, err := os.OpenRoot(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer parent.Close()
	w := newWorkspace(parent)
	acquire := func() string {
		t.Helper()
		path, err := w.acquire(&w.out)
		if entries, readErr := os.ReadDir(path); err != nil || readErr != nil || len(entries) > 0 {
			t.Fatalf("lent a folder with %v: %v, %v", entries, err, readErr)
		}
		return path
	}
	acquire()
	for _, aged := range []bool{false, true} {
		made := w.out.made
		w.reset()
		path := acquire()
		if w.out.made != made {
			t.Error("an untouched folder was made again")
		}
		if err := os.WriteFile(path+"/file", nil, 0o600); err != nil {
			t.Fatal(err)
		}
		// As if the clock had long moved on, or had not ticked at all.
		stat := w.out.given
		if w.out.aged = aged; aged {
			w.out.given.Ctim.Sec--
		} else if unix.Lstat(path, &stat) == nil {
			w.out.given = stat
		}
		if w.releaseIfUntouched(&w.out) {
			t.Errorf("with aged %v, a file went unnoticed", aged)
		}
		w.reset()
		acquire()
	}
}

// Each system call on a path allocates that path, so allocations count the calls.
func TestRemovalCostsTheSameAtAnyDepth(t *testing.T) {
	cost := func(depth int) float64 {
		dir := t.TempDir()
		root, err := os.OpenRoot(dir)
		if err != nil {
			t.Fatal(err)
		}
		defer root.Close()
		deepest := dir + strings.Repeat("/d", depth)
		return testing.AllocsPerRun(1, func() {
			if err := errors.Join(os.MkdirAll(deepest, 0o700), os.Chmod(deepest, 0)); err != nil {
				t.Fatal(err)
			}
			unlock(root, "d") // which RemoveAll has no need of if the test runs as root
			if info, err := os.Stat(deepest); err != nil || info.Mode().Perm() != 0o700 {
				t.Fatalf("the deepest folder is still locked: %v", err)
			}
			if err := RemoveAll(root, "d"); err != nil {
				t.Fatal(err)
			}
		})
	}
	if shallow, deep := cost(20), cost(200); deep > 12*shallow {
		t.Errorf("ten times the depth takes %.0f allocations instead of %.0f", deep, shallow)
	}
}
