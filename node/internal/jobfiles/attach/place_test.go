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

func TestOnlyALargeAttachmentsFilesAreSharedAndThoseAreReadOnly(t *testing.T) {
	dir, first, second := sealed(t), t.TempDir(), t.TempDir()
	must(t, Place(dir, first))
	must(t, Place(dir, second))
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
	for name, test := range map[string]struct {
		change func(file string) error
		file   string
		want   error
	}{
		"write a copy":        {write, "small/file", nil},
		"remove":              {os.Remove, "large/file", nil},
		"add":                 {func(file string) error { return os.Mkdir(file, 0o755) }, "large/cache", nil},
		"write a shared file": {write, "large/file", ErrChanged},
		"chmod a shared file": {func(file string) error { return os.Chmod(file, 0) }, "large/file", ErrChanged},
	} {
		dir, cwd := sealed(t), t.TempDir()
		must(t, Place(dir, cwd))
		must(t, test.change(filepath.Join(cwd, test.file)))
		if err := Place(dir, t.TempDir()); !errors.Is(err, test.want) {
			t.Errorf("%s: the next attempt got %v, want %v", name, err, test.want)
		}
	}
}
