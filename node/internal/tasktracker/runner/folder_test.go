package runner

import (
	"os"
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
