package outdir

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/node/internal/jobfiles/outage"
	"github.com/drover/drover/node/storage"
)

// stage stages an attempt, in whose files "-> x" stands for a link.
func stage(t *testing.T, d *Dir, attempt string, task uint64, stdout string, left files) error {
	t.Helper()
	dir := t.TempDir()
	plant(t, dir, left)
	return d.Stage(t.Context(), new(outage.Waiter), attempt, task, io.NewSectionReader(strings.NewReader(stdout), 0, int64(len(stdout))), &Tree{Dir: dir, Title: "$DROVER_OUT"})
}

func TestRetryCompletesAnOutput(t *testing.T) {
	eachStore(t, func(t *testing.T, newURL func() string) {
		url := newURL()
		reclaim := func() *Dir {
			output, err := Reclaim(t.Context(), url)
			must(t, err)
			return open(t, output)
		}
		// With no success the folder goes, so that the job can also be run again as it was typed.
		must(t, claim(t, url).Publish(t.Context(), nil, false))
		wantGone(t, url)

		d := reclaim()
		must(t, stage(t, d, "won", 1, "one", files{"a,b/c": "c", "link": "-> a,b/c"}))
		must(t, stage(t, d, "twin", 1, "lost", files{"d": ""}))
		must(t, d.Publish(t.Context(), []Winner{{"won", PartOf(1)}}, false))
		want := files{"part-00001": "one", "00001/a,b/c": "c", "00001/link": "c"}
		wantFiles(t, url, want)

		d = reclaim()
		must(t, stage(t, d, "killed", 2, "lost", nil))
		must(t, d.Discard(t.Context()))
		wantError(t, stage(t, d, "late", 2, "lost", nil), fs.ErrInvalid, "the job is over")
		wantFiles(t, url, want)

		d = reclaim()
		must(t, stage(t, d, "won", 2, "", nil))
		must(t, d.Publish(t.Context(), []Winner{{"won", PartOf(2)}}, true))
		_, err := Reclaim(t.Context(), url)
		wantError(t, err, ErrExists, success)
		_, err = Reclaim(t.Context(), url+"/part-00001")
		wantError(t, err, ErrExists, "as a file")
		want["part-00002"], want[success] = "", ""
		wantFiles(t, url, want)
		wantGone(t, url+"/00002")
	})
}

func TestAttemptsFailToStageAlike(t *testing.T) {
	eachStore(t, func(t *testing.T, newURL func() string) {
		d, left := claim(t, newURL()), files{".drover-tmp-": ""}
		first, second := stage(t, d, "a1", 1, "", left), stage(t, d, "a2", 2, "", left)
		if first == nil || second == nil || first.Error() != second.Error() || !strings.Contains(errors.Unwrap(first).Error(), "a1") {
			t.Errorf("got %v, and then %v", first, second)
		}
		wantFiles(t, d.out.URL(""), files{d.marker: ""})
	})
}

// BenchmarkPublish publishes 100,000 parts on a file system, as commands and as maps stage them.
func BenchmarkPublish(b *testing.B) {
	for name, separator := range map[string]string{"commands": flatSeparator, "maps": "/"} {
		b.Run(name, func(b *testing.B) {
			check := func(err error) {
				if err != nil {
					b.Fatal(err)
				}
			}
			for b.Loop() {
				b.StopTimer()
				out := filepath.Join(b.TempDir(), "out")
				output, err := Claim(b.Context(), storage.Local(out).URL(""))
				check(err)
				d, err := Open(output)
				check(err)
				var winners []Winner
				for task := range uint64(100_000) {
					w := Winner{fmt.Sprint("attempt_202612251200_0007_m_", task), PartOf(task)}
					part := filepath.Join(out, d.staging, w.Attempt+separator+w.Part)
					check(errors.Join(os.MkdirAll(filepath.Dir(part), 0o700), os.WriteFile(part, nil, 0o600)))
					winners = append(winners, w)
				}
				b.StartTimer()
				check(errors.Join(d.Publish(b.Context(), winners, true), d.Close()))
			}
		})
	}
}
