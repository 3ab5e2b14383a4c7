package storage

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	mathrand "math/rand/v2"
	"os"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.uber.org/goleak"
)

// large takes several parts on S3, and several blocks on the HDFS of test/services.
const large = 20<<20 + 12345

// eachStore runs a test in a new Folder on every kind of store.
func eachStore(t *testing.T, test func(*testing.T, *Folder)) {
	for _, kind := range []string{"file", "hdfs", "s3"} {
		t.Run(kind, func(t *testing.T) { test(t, mustOpen(t, newURL(t, kind))) })
	}
}

// newURL returns the URL of a Folder that does not exist yet.
func newURL(t *testing.T, kind string) string {
	t.Helper()
	if kind == "file" {
		return Local(t.TempDir()).URL("new/folder")
	}
	variable := "DROVER_TEST_" + strings.ToUpper(kind)
	base := os.Getenv(variable)
	if base == "" {
		t.Skipf("%s is not set; make test-services starts a server and sets it", variable)
	}
	return strings.TrimSuffix(base, "/") + "/" + rand.Text()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustOpen(t *testing.T, rawURL string) *Folder {
	t.Helper()
	f, err := Open(rawURL)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { f.Close() })
	return f
}

func content(data []byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	}
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = mathrand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func mustWrite(t *testing.T, f *Folder, name string, data []byte) {
	t.Helper()
	if size, err := f.Write(t.Context(), name, content(data)); err != nil || size != int64(len(data)) {
		t.Fatalf("Write(%q) = %d, %v; want %d", name, size, err, len(data))
	}
}

func mustRemove(t *testing.T, f *Folder, name string) {
	t.Helper()
	if err := f.Remove(t.Context(), name); err != nil {
		t.Fatal(err)
	}
}

func readRange(ctx context.Context, f *Folder, name string, offset, length int64) ([]byte, error) {
	r, err := f.Read(ctx, name, offset, length)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

func wantFile(t *testing.T, f *Folder, name string, want []byte) {
	t.Helper()
	if got, err := readRange(t.Context(), f, name, 0, -1); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("%q holds %d bytes %.20q, %v; want %d bytes %.20q", name, len(got), got, err, len(want), want)
	}
}

// byShape compares what all stores say of an entry.
var byShape = cmpopts.IgnoreFields(Entry{}, "ModTime", "Identity", "Mode", "Owner", "Group", "Replicas")

func wantList(t *testing.T, f *Folder, dir string, want ...Entry) {
	t.Helper()
	got, err := f.List(t.Context(), dir)
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty(), byShape); err != nil || diff != "" {
		t.Fatalf("List(%q): %v (-want +got):\n%s", dir, err, diff)
	}
}

// wantPruned is wantList after a Remove. SeaweedFS lists emptied directories for a while.
func wantPruned(t *testing.T, f *Folder, dir string, files ...Entry) {
	t.Helper()
	if f.url.Scheme == "s3" {
		entries, _ := f.List(t.Context(), dir)
		for _, entry := range entries {
			if entry.IsDir {
				wantPruned(t, f, path.Join(dir, entry.Name))
				files = append(files, entry)
			}
		}
	}
	wantList(t, f, dir, files...)
}

func wantError(t *testing.T, err, kind error, words ...string) {
	t.Helper()
	if err == nil || (kind != nil && !errors.Is(err, kind)) {
		t.Fatalf("got error %v, want %v %q", err, kind, words)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Errorf("%q does not say %q", err, word)
		}
	}
}

// everyCall returns a way to make each call on a name.
func everyCall(f *Folder, name string) map[string]func(context.Context) error {
	return map[string]func(context.Context) error{
		"write":            func(ctx context.Context) error { _, err := f.Write(ctx, name, content([]byte("x"))); return err },
		"read":             func(ctx context.Context) error { _, err := f.Read(ctx, name, 0, -1); return err },
		"stat":             func(ctx context.Context) error { _, err := f.Stat(ctx, name); return err },
		"list":             func(ctx context.Context) error { _, err := f.List(ctx, name); return err },
		"remove":           func(ctx context.Context) error { return f.Remove(ctx, name) },
		"tree":             func(ctx context.Context) error { _, err := f.Tree(ctx, name); return err },
		"make directory":   func(ctx context.Context) error { return f.MakeDir(ctx, name, fs.ModePerm) },
		"remove directory": func(ctx context.Context) error { return f.RemoveDir(ctx, name) },
		"remove all":       func(ctx context.Context) error { return f.RemoveAll(ctx, name) },
	}
}

// patience bounds a wait that should end at once.
const patience = 45 * time.Second

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func writeLocal(t *testing.T, name, text string) {
	t.Helper()
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

// Every Folder has been closed by the end, so nothing of one may still run.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }
