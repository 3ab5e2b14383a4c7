package streaming

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"pgregory.net/rapid"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobfiles/inputs"
	"github.com/drover/drover/node/storage"
)

// read returns what the mappers of some splits would get.
func (j *job) read(splits ...model.Split) (string, error) {
	var fed strings.Builder
	err := j.attempt(0).supervise(j.ctx, func(t *task) error {
		for _, split := range splits {
			reader, err := t.openSplit(split)
			if err != nil {
				return err
			}
			err = (&input{splitReader: reader, format: &j.Input}).feed(&fed)
			if reader.close(); err != nil {
				return err
			}
		}
		return nil
	})
	return fed.String(), err
}

// naiveRecords returns each record as its offset, a tab and a line.
func naiveRecords(data, delimiter string) string {
	ending := regexp.MustCompile(`\r\n|\r|\n`)
	if delimiter != "" {
		ending = regexp.MustCompile(regexp.QuoteMeta(delimiter))
	}
	var records strings.Builder
	start := 0
	for _, at := range append(ending.FindAllStringIndex(data, -1), []int{len(data), len(data)}) {
		if start < len(data) {
			fmt.Fprintf(&records, "%d\t%s\n", start, data[start:at[0]])
		}
		start = at[1]
	}
	return records.String()
}

func TestAnySplitSizeGivesEachRecordOnce(t *testing.T) {
	j := newJob(t)
	j.Input.IgnoreKey = false
	check := func(t interface{ Fatalf(string, ...any) }, data, delimiter string, size int) {
		j.Input.Delimiter = []byte(delimiter)
		got, err := j.read(j.input("in", data, size)...)
		if want := naiveRecords(data, delimiter); got != want || err != nil {
			t.Fatalf("%.80q under %q by %d: got %.80q, %v; want %.80q", data, delimiter, size, got, err, want)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		data := rapid.StringOfN(rapid.RuneFrom([]rune("a;;\r\n")), 10, 30, -1).Draw(t, "data")
		for _, delimiter := range []string{"", ";", ";;", ";a;", "\r\n"} {
			check(t, data, delimiter, rapid.IntRange(1, 7).Draw(t, "size"))
		}
	})
	// Records, and stretches of delimiters, that outrun every buffer and range.
	check(t, "a\n"+strings.Repeat("b", 5*blockBytes)+"\r\nc", "", blockBytes+1)
	check(t, "a;;"+strings.Repeat("b", 5*blockBytes)+";;c", ";;", blockBytes+1)
	check(t, "a"+strings.Repeat(";", 3*overrunBytes)+"b", ";;;;;", overrunBytes+2)
}

func TestALineAtASplitsEndBelongsToIt(t *testing.T) {
	j := newJob(t)
	for i, split := range j.input("in", "a\nb\nc\n", 2) {
		if got, err := j.read(split); got != []string{"a\nb\n", "c\n", ""}[i] || err != nil {
			t.Errorf("split %d has %q, %v", i, got, err)
		}
	}
}

func TestScannerTakesAnyReadsAndHoldsItsLimit(t *testing.T) {
	for _, c := range []struct {
		in, delimiter string
		want          []string // or nil, if a record is too long
	}{
		{"a\r\n\r\rb\n12345\r\n12345", "", []string{"a", "", "", "b", "12345", "12345"}},
		{"12345<br><b<br>", "<br>", []string{"12345", "<b"}},
		{"123456\n", "", nil},
		{"a\n123456", "", nil},
		{strings.Repeat("x", 100), "<br>", nil},
	} {
		for _, from := range []io.Reader{strings.NewReader(c.in), iotest.DataErrReader(iotest.OneByteReader(strings.NewReader(c.in)))} {
			s := newScanner(from, []byte(c.delimiter))
			s.limit = 5
			var got []string
			block, err := s.next()
			for ; err == nil; block, err = s.next() {
				for len(block) > 0 {
					var record []byte
					record, block = s.cut(block)
					got = append(got, string(record))
				}
			}
			if errors.Is(err, errLongRecord) != (c.want == nil) || c.want != nil && !slices.Equal(got, c.want) {
				t.Errorf("%q: got %q, %v; want %q", c.in, got, err, c.want)
			}
		}
	}
}

func TestCompressedInput(t *testing.T) {
	pack := func(open func(io.Writer) io.WriteCloser) (file string) {
		for _, member := range []string{"\uFEFFa\nb", "", "c\r\n"} {
			var packed bytes.Buffer
			w := open(&packed)
			_, err := io.WriteString(w, member)
			must(t, errors.Join(err, w.Close()))
			file += packed.String()
		}
		return file
	}
	for name, data := range map[string]string{
		"in.gz":      pack(func(w io.Writer) io.WriteCloser { return gzip.NewWriter(w) }),
		"in.deflate": pack(func(w io.Writer) io.WriteCloser { return zlib.NewWriter(w) }),
		"in.bz2": "\x42\x5a\x68\x39\x31\x41\x59\x26\x53\x59\xca\xc4\x01\x3e\x00\x00\x02\xc1\x09\x00\x10\x30\x00\x00\x08\x80\x00\xa0\x00\x22" +
			"\x18\x68\x30\x05\x58\x18\x5d\xc9\x14\xe1\x42\x43\x2b\x10\x04\xf8\x42\x5a\x68\x39\x31\x41\x59\x26\x53\x59\x35\x33\xb3\xa7" +
			"\x00\x00\x01\x41\x00\x00\x12\x08\x00\x20\x00\x21\x98\x19\x81\x61\x77\x24\x53\x85\x09\x03\x53\x3b\x3a\x70",
	} {
		j := newJob(t)
		if got, err := j.read(j.input(name, data, 0)...); got != "a\nbc\n" || err != nil {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
		j.Mapper = program("true") // which does not excuse the file
		for _, bad := range []string{data[:len(data)-3], data[:12], "", "plain text\n", data + "and more than that"} {
			splits := j.input(name, bad, 0)
			if err := j.runSplits(splits); err == nil || !strings.HasPrefix(err.Error(), "cannot read "+splits[0].URL+": it is not a whole ") {
				t.Errorf("%s of %q: got %v", name, bad, err)
			}
		}
	}
}

// submit records the version of a split's file for the job's maps, and returns the file's path.
func (j *job) submit(split model.Split) string {
	folder := storage.Local(j.dir)
	entry, err := folder.Stat(j.ctx, path.Base(split.URL))
	must(j.t, err)
	manifest, err := inputs.NewManifest(j.ctx, []inputs.File{{URL: split.URL, Entry: entry}}, []model.Split{split})
	must(j.t, err)
	_, err = manifest.Write(j.ctx, folder)
	must(j.t, err)
	j.version, err = inputs.Lookup(j.ctx, folder, 0)
	must(j.t, err)
	return path.Join(j.dir, entry.Name)
}

func TestAFileThatHasGrownIsReadAsItWas(t *testing.T) {
	zip := func(text string) string {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, err := io.WriteString(w, text)
		must(t, errors.Join(err, w.Close()))
		return packed.String()
	}
	for _, c := range []struct {
		name, was, more, delimiter string
		splitSize                  int
		want                       string
	}{
		{"in", "a\nb\n", "c\n", "", 2, "a\nb\n"},
		{"in", "a\nunfinished", " line\n", "", 3, "a\nunfinished\n"},
		{"in", "a;;;b;;", ";c", ";;;", 1, "a\nb;;\n"},
		{"in", "", "a\n", "", 0, ""},
		{"in.gz", zip("a\n"), zip("b\n"), "", 0, "a\n"},
		{"in.gz", zip("a\n"), zip("b\n")[:5], "", 0, "a\n"},
	} {
		j := newJob(t)
		j.Input.Delimiter = []byte(c.delimiter)
		splits := j.input(c.name, c.was, c.splitSize)
		must(t, os.WriteFile(j.submit(splits[0]), []byte(c.was+c.more), 0o600))
		if got, err := j.read(splits...); got != c.want || err != nil {
			t.Errorf("%q and then %q: got %q, %v; want %q", c.was, c.more, got, err, c.want)
		}
	}
}

func TestAFileThatChangesWhileItIsReadFailsTheMap(t *testing.T) {
	for change, want := range map[string]string{`: >"$0"`: "was cut short", `yes other | head -c 9000000 1<>"$0"`: "was replaced"} {
		j := newJob(t)
		splits := j.input("in", strings.Repeat("line\n", 1<<20), 0) // more than the pipe holds
		j.Reduces, j.Mapper = 0, program("sh", "-c", change+"; cat", j.submit(splits[0]))
		err := j.runSplits(splits)
		if _, ok := errors.AsType[*inputs.ChangedError](err); !ok || !strings.Contains(err.Error(), j.dir+"/in "+want) || j.parts() != nil {
			t.Errorf("after %s: got %v", change, err)
		}
	}
}

// serveS3 points s3: URLs at a handler.
func serveS3(t *testing.T, handler http.HandlerFunc) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": server.URL, "AWS_ENDPOINT_URL_S3": server.URL, "AWS_REGION": "us-east-1",
		"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test",
	} {
		t.Setenv(name, value)
	}
}

func TestASplitAsksForLittleMoreThanItself(t *testing.T) {
	object := strings.Repeat("123456789\n", 1<<20)
	var asked atomic.Int64
	serveS3(t, func(w http.ResponseWriter, r *http.Request) {
		first, last := 0, len(object)-1
		_, _ = fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-%d", &first, &last) // what is left out is the whole
		asked.Add(int64(last - first + 1))
		w.Header().Set("ETag", `"1"`)
		http.ServeContent(w, r, "", time.Unix(1e9, 0), strings.NewReader(object))
	})
	got, err := newJob(t).read(model.Split{URL: "s3://bucket/in", Start: 1005, Length: 100})
	if got != object[:100] || err != nil || asked.Load() > 2*overrunBytes {
		t.Errorf("got %q, %v after asking for %d bytes", got, err, asked.Load())
	}
}

func TestTheTimeoutFiresWhileStorageIsStuck(t *testing.T) {
	serveS3(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	j := newJob(t)
	j.Timeout = 50 * time.Millisecond
	if err := j.runSplits([]model.Split{{URL: "s3://bucket/in", Length: 10}}); err == nil || !strings.Contains(err.Error(), "mapreduce.task.timeout") {
		t.Errorf("got %v; want a timeout", err)
	}
}
