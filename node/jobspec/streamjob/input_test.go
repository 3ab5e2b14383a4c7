package streamjob

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobfiles/inputs"
	"github.com/drover/drover/node/storage"
)

// splitsOf returns a job's splits as NAME:START+LENGTH, with | between them.
func splitsOf(t *testing.T, text string) (string, error) {
	t.Helper()
	job, err := parse(t, text).Job(t.Context())
	if err != nil {
		return "", err
	}
	var splits []string
	for _, chunk := range job.Chunks {
		for i := range uint32(len(chunk.ItemEnds)) {
			split, err := model.ParseSplit(chunk.Item(i))
			if err != nil {
				t.Fatal(err)
			}
			shown := storage.Display(split.URL)
			split.URL = shown[strings.LastIndex(shown, "/")+1:]
			splits = append(splits, split.String())
		}
	}
	return strings.Join(splits, "|"), nil
}

func checkSplits(t *testing.T, cases map[string]string) {
	t.Helper()
	for text, want := range cases {
		if got, err := splitsOf(t, text); got != want || err != nil {
			t.Errorf("%s: %v\n got %s\nwant %s", text, err, got, want)
		}
	}
}

func TestListing(t *testing.T) {
	inFolder(t, map[string]string{
		"in/a": "1", "in/b": "22", "in/_c": "333", "in/.d/e": "",
		"odd/12:30": "", "odd/100%25": "", "odd/#1": "", "odd/a,b": "", "odd/a b": "", "odd/[x]*?": "", "odd/a.gz#": "",
		"deep/a": "", "deep/sub/b": "", "deep/sub/_tmp/c": "", "blank/_SUCCESS": "",
	})
	checkSplits(t, map[string]string{
		"-input in":                 "a:0+1|b:0+2",
		"-input in/*":               "a:0+1|b:0+2",
		"-input in/b,in/{a,b} in/b": "b:0+2|a:0+1|b:0+2|b:0+2",
		"-input in/_c -input in/.d": "_c:0+3|e:0+0",
		"-input blank":              "",
		"-input odd":                "#1:0+0|100%25:0+0|12:30:0+0|[x]*?:0+0|a b:0+0|a,b:0+0|a.gz#:0+0",
		"-input odd/100%25,odd/#?":  "100%25:0+0|#1:0+0",
		"-input deep/*":             "a:0+0|b:0+0",
		"-input in -reducer NONE":   "b:0+2|a:0+1",
		"-input deep -Dmapred.input.dir.recursive=true": "a:0+0|b:0+0",
	})
}

func TestBadInput(t *testing.T) {
	inFolder(t, map[string]string{"in/_a": "", "deep/sub/a": "", "packed/a.snappy": "", "a.tar.gz": "", "huge": "", "lines": strings.Repeat("\n", maxMaps+1)})
	if err := os.Truncate("huge", 1<<32); err != nil {
		t.Fatal(err)
	}
	if err := errors.Join(os.Mkdir("links", 0o700), os.Symlink("nowhere", "links/a"), syscall.Mkfifo("pipe", 0o600)); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		"-input links":                             "links/a is a pipe, a device or a link that leads nowhere",
		"-input links/*":                           "links/a is a pipe",
		"-input pipe":                              "pipe is a pipe",
		"-input /dev/stdin":                        "stdin is a pipe",
		"-input in,nowhere":                        "nowhere does not exist",
		"-input in/*":                              "matches no files",
		"-input deep":                              "deep/sub",
		"-input a.tar.gz":                          "a.tar.gz: it is in the tar format",
		"-input packed":                            "a.snappy: it is in the Snappy format",
		"-input huge -D mapred.max.split.size=1":   "limit of 1000000 maps",
		"-input lines -inputformat " + nLineFormat: "limit of 1000000 maps",
	} {
		if _, err := splitsOf(t, text); !errors.Is(err, ErrInput) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want bad input that says %s", text, err, want)
		}
	}
	if _, err := splitsOf(t, "-file nowhere.py"); err == nil || errors.Is(err, ErrInput) {
		t.Errorf("a missing -file gives %v, want bad usage", err)
	}
}

func TestOnlyNewCodecsNeedANewTracker(t *testing.T) {
	inFolder(t, map[string]string{"a": "", "a.gz": "", "a.GZ": "", "a.xz": "", "a.zst": ""})
	for input, want := range map[string]uint32{"a,a.gz,/dev/null": 1, "a.GZ": 2, "a,a.xz": 2, "a.zst": 2} {
		if job, err := parse(t, "-input "+input).Job(t.Context()); err != nil || model.FormatOf(job.Spec.MapReduce) != want {
			t.Errorf("%s gives %v, %v; want a job of format %d", input, job, err, want)
		}
	}
}

const nLineFormat = "org.apache.hadoop.mapred.lib.NLineInputFormat"

func TestSplitsThatAJobAsksFor(t *testing.T) {
	hundred := strings.Repeat("x", 100)
	inFolder(t, map[string]string{"a": hundred, "a.gz": hundred, "empty": "", "50%/lines#": "a\nbb\r\nc\rd\n\nlast", "two": "a\nb\n"})
	nLine := "-inputformat " + nLineFormat + " -D mapred.line.input.format.linespermap="
	checkSplits(t, map[string]string{
		"-input a -D mapred.map.tasks=3":                              "a:0+33|a:33+33|a:66+34",
		"-input a -D mapred.map.tasks=3 -reducer NONE":                "a:66+34|a:0+33|a:33+33",
		"-input a -D mapred.map.tasks=10 -D mapred.min.split.size=45": "a:0+45|a:45+45|a:90+10",
		"-input a -D mapred.max.split.size=40":                        "a:0+40|a:40+40|a:80+20",
		"-input a.gz,empty -D mapred.map.tasks=9":                     "a.gz:0+100|empty:0+0",
		"-input 50%,empty " + nLine + "2":                             "lines#:0+5|lines#:5+4|lines#:9+5",
		"-input 50% " + nLine + "5":                                   "lines#:0+10|lines#:10+4",
		"-input two " + nLine + "1":                                   "two:0+1|two:1+2",
	})
}

func TestOwnSplits(t *testing.T) {
	const mib = 1 << 20
	for _, tc := range []struct {
		size int64
		want string
	}{{0, "1 of 0 MiB"}, {11 * mib, "1 of 11 MiB"}, {30 * mib, "4 of 7 MiB"}, {200*mib + 3, "8 of 25 MiB"}, {1000*mib + 1, "16 of 62 MiB"}} {
		splits, err := splitter{mapOnly: true}.cut(t.Context(), []inputs.File{{URL: "file:///a", Entry: storage.Entry{Size: tc.size}}})
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprintf("%d of %d MiB", len(splits), splits[0].Length/mib); got != tc.want {
			t.Errorf("%d bytes make %s, want %s", tc.size, got, tc.want)
		}
		var end int64
		for _, split := range splits {
			if split.Start != end || splits[0].Length-split.Length > int64(len(splits)) {
				t.Fatalf("the splits of %d bytes are uneven, or out of order: %v", tc.size, splits)
			}
			end += split.Length
		}
		if end != tc.size {
			t.Errorf("the splits of %d bytes end at %d", tc.size, end)
		}
	}
}
