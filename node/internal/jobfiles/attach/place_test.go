package attach

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"
)

// sealed returns a sealed folder with a small attachment and a large one. Each has a file and a link to it.
func sealed(t *testing.T) string {
	dir := filepath.Join(t.TempDir(), "files")
	for name, size := range map[string]int64{"small": 10, "large": maxCopiedBytes + 1} {
		file := filepath.Join(dir, name, "file")
		must(t, os.MkdirAll(filepath.Dir(file), 0o755))
		must(t, os.WriteFile(file, nil, 0o755))
		must(t, os.Truncate(file, size))
		must(t, os.Chtimes(file, time.Time{}, time.Unix(1e9, 0)))
		must(t, os.Symlink("file", filepath.Join(dir, name, "link")))
	}
	must(t, Seal(dir))
	return dir
}

func mustPlace(t *testing.T, dir, cwd string, share bool) Shared {
	t.Helper()
	shared, err := Place(dir, cwd, share)
	must(t, err)
	return shared
}

func TestOnlyALargeAttachmentsFilesAreSharedAndThoseAreReadOnly(t *testing.T) {
	dir, first, second := sealed(t), t.TempDir(), t.TempDir()
	mustPlace(t, dir, first, true)
	mustPlace(t, dir, second, true)
	for name, shared := range map[string]bool{"small/link": false, "large/link": true} {
		a, err := os.Stat(filepath.Join(first, name))
		must(t, err)
		b, err := os.Stat(filepath.Join(second, name))
		must(t, err)
		if os.SameFile(a, b) != shared || (a.Mode()&writeBits == 0) != shared || a.Mode()&0o100 == 0 || a.ModTime().Unix() != 1e9 {
			t.Errorf("%s: shared is %t, with mode %s and time %s", name, os.SameFile(a, b), a.Mode(), a.ModTime())
		}
	}
}

func TestAChangeIsAnAttemptsOwnOrIsNoticed(t *testing.T) {
	write := func(file string) error {
		return errors.Join(os.Chmod(file, 0o755), os.WriteFile(file, []byte("x"), 0o755))
	}
	chmod := func(mode os.FileMode) func(string) error {
		return func(file string) error { return os.Chmod(file, mode) }
	}
	overwrite := func(file string) error {
		return errors.Join(write(file), os.Truncate(file, maxCopiedBytes+1), os.Chmod(file, 0o555))
	}
	writeAndRemove := func(file string) error { return errors.Join(write(file), os.Remove(file)) }
	for name, test := range map[string]struct {
		change  func(file string) error
		file    string
		spoiled string // what the running attempts are told
		next    error  // what the next one is
	}{
		"write a copy":           {write, "small/file", "", nil},
		"remove":                 {os.Remove, "large/file", "", nil},
		"add":                    {func(file string) error { return os.Mkdir(file, 0o755) }, "large/cache", "", nil},
		"write a shared file":    {write, "large/file", "large/file", ErrChanged},
		"keep its size and mode": {overwrite, "large/file", "large/file", ErrChanged},
		"write it and remove it": {writeAndRemove, "large/file", "large/file", ErrChanged},
		"take a permission":      {chmod(0), "large/file", "large/file", ErrChanged},
		"add a permission":       {chmod(0o755), "large/file", "", ErrChanged},
	} {
		dir, cwd := sealed(t), t.TempDir()
		own, other := mustPlace(t, dir, cwd, true), mustPlace(t, dir, t.TempDir(), true)
		must(t, test.change(filepath.Join(cwd, test.file)))
		if own.Changed() != test.spoiled || other.Changed() != test.spoiled {
			t.Errorf("%s: the running attempts found %q and %q changed, want %q", name, own.Changed(), other.Changed(), test.spoiled)
		}
		if _, err := Place(dir, t.TempDir(), true); !errors.Is(err, test.next) {
			t.Errorf("%s: the next attempt got %v, want %v", name, err, test.next)
		}
	}
}

func TestAnAttemptThatSharesNothingMayWriteToALargeAttachment(t *testing.T) {
	dir, cwd := sealed(t), t.TempDir()
	mustPlace(t, dir, cwd, false)
	file := filepath.Join(cwd, "large/file")
	info, err := os.Stat(file)
	must(t, err)
	if info.Mode()&0o700 != 0o700 {
		t.Errorf("the copy has mode %s", info.Mode())
	}
	must(t, os.WriteFile(file, []byte("x"), 0))
	mustPlace(t, dir, t.TempDir(), true)
}
