package outdir

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/storage"
)

// files gives each path its content.
type files map[string]string

// eachStore runs a test on every kind of store, with a source of URLs that do not exist yet.
func eachStore(t *testing.T, test func(t *testing.T, newURL func() string)) {
	t.Parallel()
	for _, kind := range []string{"file", "hdfs", "s3"} {
		t.Run(kind, func(t *testing.T) {
			variable := "DROVER_TEST_" + strings.ToUpper(kind)
			base := os.Getenv(variable)
			if kind == "file" {
				base = "file://" + t.TempDir()
			} else if base == "" {
				t.Skipf("%s is not set; make test-services starts a server and sets it", variable)
			}
			t.Parallel()
			test(t, func() string { return base + "/" + rand.Text() + "/50%25%20out" })
		})
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got error %v, want %v %q", err, kind, words)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not say %q", err, word)
		}
	}
}

func openFolder(t *testing.T, url string) *storage.Folder {
	t.Helper()
	f, err := storage.Open(url)
	must(t, err)
	t.Cleanup(func() { f.Close() })
	return f
}

func open(t *testing.T, output *model.Output) *Dir {
	t.Helper()
	d, err := Open(output)
	must(t, err)
	t.Cleanup(func() { d.Close() })
	return d
}

func claim(t *testing.T, url string) *Dir {
	t.Helper()
	output, err := Claim(t.Context(), url)
	must(t, err)
	return open(t, output)
}

func write(t *testing.T, f *storage.Folder, contents files) {
	t.Helper()
	for name, text := range contents {
		_, err := f.Write(t.Context(), name, func(w io.Writer) error {
			_, err := io.WriteString(w, text)
			return err
		})
		must(t, err)
	}
}

func begin(t *testing.T, d *Dir, attempt string) *storage.Folder {
	t.Helper()
	f, err := d.Begin(t.Context(), attempt)
	must(t, err)
	t.Cleanup(func() { f.Close() })
	return f
}

func succeed(t *testing.T, d *Dir, attempt string, contents files) {
	t.Helper()
	write(t, begin(t, d, attempt), contents)
	must(t, d.End(t.Context(), attempt, true))
}

// read returns the files below a URL.
func read(t *testing.T, url string) files {
	t.Helper()
	f, found := openFolder(t, url), files{}
	entries, err := f.Tree(t.Context(), "")
	must(t, err)
	for _, entry := range entries {
		if !entry.IsDir {
			r, err := f.Read(t.Context(), entry.Name, 0, -1)
			must(t, err)
			text, err := io.ReadAll(r)
			must(t, errors.Join(err, r.Close()))
			found[entry.Name] = string(text)
		}
	}
	return found
}

func wantFiles(t *testing.T, url string, want files) {
	t.Helper()
	if diff := cmp.Diff(want, read(t, url), cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", url, diff)
	}
}

func wantGone(t *testing.T, url string) {
	t.Helper()
	if _, err := openFolder(t, url).Stat(t.Context(), ""); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("%s is still there: %v", url, err)
	}
}

// A stepped folder asks before each step whether to go on. Every move is a step.
type stepped struct {
	folder
	mu     sync.Mutex
	steps  int
	before func(step int) error
}

// stepwise returns another's handle on the same output.
func stepwise(d *Dir, before func(step int) error) (*Dir, *stepped) {
	s := &stepped{folder: d.out, before: before}
	return &Dir{out: s, staging: d.staging, marker: d.marker, staged: d.staged}, s
}

func (s *stepped) step(do func() error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.steps++
	if err := s.before(s.steps); err != nil {
		return err
	}
	return do()
}

func (s *stepped) Stat(ctx context.Context, name string) (entry storage.Entry, err error) {
	err = s.step(func() error { entry, err = s.folder.Stat(ctx, name); return err })
	return entry, err
}

func (s *stepped) List(ctx context.Context, dir string) (entries []storage.Entry, err error) {
	err = s.step(func() error { entries, err = s.folder.List(ctx, dir); return err })
	return entries, err
}

func (s *stepped) Tree(ctx context.Context, dir string) (entries []storage.Entry, err error) {
	err = s.step(func() error { entries, err = s.folder.Tree(ctx, dir); return err })
	return entries, err
}

func (s *stepped) RemoveAll(ctx context.Context, name string) error {
	return s.step(func() error { return s.folder.RemoveAll(ctx, name) })
}

func (s *stepped) RemoveDir(ctx context.Context, name string) error {
	return s.step(func() error { return s.folder.RemoveDir(ctx, name) })
}

func (s *stepped) Rename(ctx context.Context, moves ...storage.Move) (missing error) {
	for _, move := range moves {
		if err := s.step(func() error { return s.folder.Rename(ctx, move) }); errors.Is(err, fs.ErrNotExist) {
			missing = err
		} else if err != nil {
			return err
		}
	}
	return missing
}
