package inputs

import (
	"crypto/rand"
	"errors"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/storage"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// submit records the only file of a folder as a client does, and returns what checks it as a map does.
func submit(t *testing.T, folder *storage.Folder) (check func() error) {
	t.Helper()
	entries, err := folder.List(t.Context(), "")
	must(t, err)
	url := folder.URL(entries[0].Name)
	manifest, err := NewManifest(t.Context(), []File{{url, entries[0]}}, []model.Split{{URL: "file:///another"}, {URL: url}})
	must(t, err)
	staging := storage.Local(t.TempDir())
	_, err = manifest.Write(t.Context(), staging)
	must(t, err)
	version, err := Lookup(t.Context(), staging, 1)
	must(t, err)
	file, err := storage.Open(url)
	must(t, err)
	t.Cleanup(func() { file.Close() })
	return func() error { return version.Check(t.Context(), file) }
}

func wantVerdict(t *testing.T, err error, want string) {
	t.Helper()
	if _, changed := errors.AsType[*ChangedError](err); want == "" && err != nil || want != "" && (!changed || !strings.Contains(err.Error(), "/in "+want)) {
		t.Errorf("got %v; want %q", err, want)
	}
}

func TestChangesOnAFileSystem(t *testing.T) {
	const small = "one\ntwo\n"
	large := strings.Repeat(small, sampleBytes)
	// This edit lies between two samples.
	edited := large[:2*sampleBlockBytes] + "x" + large[2*sampleBlockBytes+1:]
	for name, c := range map[string]struct {
		was, now string
		inPlace  bool
		want     string
	}{
		"a small file is made again":    {small, small, false, ""},
		"a small file grows":            {small, small + "more", true, ""},
		"a large file grows":            {large, large + "more", true, ""},
		"an empty file grows":           {"", small, true, ""},
		"cut short":                     {large, small, true, "was cut short"},
		"rewritten at the same size":    {small, "two\none\n", true, "was replaced"},
		"rewritten at a greater size":   {large, "x" + large, true, "was replaced"},
		"edited between the samples":    {large, edited, true, "was replaced"},
		"replaced by a similar, longer": {large, edited + "more", false, "was replaced"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			path := filepath.Join(dir, "in")
			must(t, os.WriteFile(path, []byte(c.was), 0o600))
			must(t, os.Chtimes(path, time.Time{}, time.Now().Add(-time.Minute)))
			check := submit(t, storage.Local(dir))
			must(t, check())
			if c.inPlace {
				must(t, os.WriteFile(path, []byte(c.now), 0o600))
			} else {
				must(t, errors.Join(os.WriteFile(path+".new", []byte(c.now), 0o600), os.Rename(path+".new", path)))
			}
			wantVerdict(t, check(), c.want)
		})
	}
}

func appendInHDFS(t *testing.T, file *url.URL) {
	client, err := hdfs.NewClient(hdfs.ClientOptions{Addresses: []string{file.Host}, User: os.Getenv("HADOOP_USER_NAME")})
	must(t, err)
	defer client.Close()
	w, err := client.Append(file.Path)
	must(t, err)
	_, err = io.WriteString(w, "more")
	must(t, err)
	if err := w.Close(); !hdfs.IsErrReplicating(err) {
		must(t, err)
	}
}

func TestChangesInAStore(t *testing.T) {
	for _, variable := range []string{"DROVER_TEST_HDFS", "DROVER_TEST_S3"} {
		t.Run(variable, func(t *testing.T) {
			if os.Getenv(variable) == "" {
				t.Skipf("%s is not set; make test-services starts a server and sets it", variable)
			}
			folder, err := storage.Open(os.Getenv(variable) + "/" + rand.Text())
			must(t, err)
			defer folder.Close()
			put := func(letter string, size int) {
				_, err := folder.Write(t.Context(), "in", func(w io.Writer) error {
					_, err := io.WriteString(w, strings.Repeat(letter, size))
					return err
				})
				must(t, err)
			}
			for _, size := range []int{10, 9 << 20} { // S3 tags an upload in parts differently
				put("a", size)
				check := submit(t, folder)
				must(t, check())
				if u, _ := url.Parse(folder.URL("in")); u.Scheme == "hdfs" {
					appendInHDFS(t, u)
					must(t, check())
				}
				put("b", size)
				wantVerdict(t, check(), "was replaced")
				put("a", size-1)
				wantVerdict(t, check(), "was cut short")
			}
		})
	}
}
