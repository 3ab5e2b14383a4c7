package attach

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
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

func mustPlace(t *testing.T, dir, cwd string, share bool) *Shared {
	t.Helper()
	shared, err := Place(dir, cwd, share)
	t.Cleanup(shared.Close)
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
	restoreTime := func(file string) error { return os.Chtimes(file, time.Time{}, time.Unix(1e9, 0)) }
	overwriteUnseen := func(file string) error { return errors.Join(overwrite(file), restoreTime(file)) }
	writeMapped := func(file string) error {
		must(t, os.Chmod(file, 0o755))
		f, err := os.OpenFile(file, os.O_RDWR, 0)
		must(t, err)
		data, err := syscall.Mmap(int(f.Fd()), 0, 1, syscall.PROT_WRITE, syscall.MAP_SHARED)
		must(t, err)
		data[0] = 'x'
		return errors.Join(syscall.Munmap(data), f.Close(), os.Chmod(file, 0o555), restoreTime(file))
	}
	empty := func(file string) error {
		must(t, os.Chmod(file, 0o755))
		f, err := os.OpenFile(file, os.O_RDONLY|os.O_TRUNC, 0)
		must(t, err)
		return errors.Join(f.Close(), os.Chmod(file, 0o555), restoreTime(file))
	}
	touch := func(file string) error { return os.Chtimes(file, time.Time{}, time.Now()) }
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
		"keep its time too":      {overwriteUnseen, "large/file", "large/file", ErrChanged},
		"write through mmap":     {writeMapped, "large/file", "large/file", ErrChanged},
		"empty it as a reader":   {empty, "large/file", "large/file", ErrChanged},
		"touch":                  {touch, "large/file", "large/file", ErrChanged},
		"write it and remove it": {writeAndRemove, "large/file", "large/file", ErrChanged},
		"take a permission":      {chmod(0), "large/file", "large/file", ErrChanged},
		"add a permission":       {chmod(0o755), "large/file", "", ErrChanged},
	} {
		dir, cwd := sealed(t), t.TempDir()
		own, other := mustPlace(t, dir, cwd, true), mustPlace(t, dir, t.TempDir(), true)
		must(t, test.change(filepath.Join(cwd, test.file)))
		next, err := Place(dir, t.TempDir(), true) // while the writer still runs
		if next.Close(); !errors.Is(err, test.next) {
			t.Errorf("%s: the next attempt got %v, want %v", name, err, test.next)
		}
		if own.Changed() != test.spoiled || other.Changed() != test.spoiled {
			t.Errorf("%s: the running attempts found %q and %q changed, want %q", name, own.Changed(), other.Changed(), test.spoiled)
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

// lowerLimit sets a soft resource limit of this process until the test ends.
func lowerLimit(t *testing.T, resource int, to uint64) {
	var limit syscall.Rlimit
	must(t, syscall.Getrlimit(resource, &limit))
	must(t, syscall.Setrlimit(resource, &syscall.Rlimit{Cur: to, Max: limit.Max}))
	t.Cleanup(func() { must(t, syscall.Setrlimit(resource, &limit)) })
}

func TestFilesBeyondTheLimitOfOpenFilesAreCopiedAndTheLargestIsShared(t *testing.T) {
	dir, cwd := filepath.Join(t.TempDir(), "files"), t.TempDir()
	must(t, os.MkdirAll(filepath.Join(dir, "kit"), 0o755))
	const files = 300
	for i := range files {
		must(t, os.WriteFile(filepath.Join(dir, "kit", strconv.Itoa(i)), []byte("x"), 0o644))
	}
	must(t, os.Truncate(filepath.Join(dir, "kit/99"), maxCopiedBytes))
	must(t, Seal(dir))
	lowerLimit(t, syscall.RLIMIT_NOFILE, 200)

	mustPlace(t, dir, cwd, true)
	var linked []int
	for i := range files {
		info, err := os.Stat(filepath.Join(cwd, "kit", strconv.Itoa(i)))
		must(t, err)
		if info.Sys().(*syscall.Stat_t).Nlink > 1 {
			linked = append(linked, i)
		}
	}
	if len(linked) != 100 || !slices.Contains(linked, 99) {
		t.Errorf("these are shared: %v", linked)
	}
}

func TestAFailureToCopyALargeFileIsMarked(t *testing.T) {
	dir := sealed(t)
	lowerLimit(t, syscall.RLIMIT_FSIZE, 1<<20)
	if _, err := Place(dir, t.TempDir(), false); !errors.Is(err, ErrLargeCopy) || !errors.Is(err, syscall.EFBIG) {
		t.Errorf("got %v", err)
	}
}
