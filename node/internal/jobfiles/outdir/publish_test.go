package outdir

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"testing"

	"golang.org/x/sync/errgroup"
)

var (
	winners   = []Winner{{"m0", ""}, {"never-began", ""}, {"r0", "part-0"}, {"r1", "part-1"}}
	published = files{"part-0": "zero", "part-1": "", "logs/a/0": "0", "logs/a/1": "1", "logs/same": "r1", success: ""}
)

// finishedJob leaves a job that is ready to publish.
func finishedJob(t *testing.T, url string) *Dir {
	t.Helper()
	d := claim(t, url)
	succeed(t, d, "m0", nil)
	succeed(t, d, "r0", files{"part-0": "zero", "logs/a/0": "0", "logs/same": "r0", success: "a task's own"})
	succeed(t, d, "r1", files{"part-1": "", "logs/a/1": "1", "logs/same": "r1", "part-0": "not its part"})
	succeed(t, d, "loser", files{"part-0": "lost"})
	return d
}

// atEveryStep publishes a new job once for each step that this takes. From that step on,
// happen is called before each.
func atEveryStep(t *testing.T, newURL func() string, happen func(d *Dir, first bool) error, check func(d *Dir, url string, err error)) {
	t.Helper()
	for at := 1; ; at++ {
		url := newURL()
		d := finishedJob(t, url)
		slow, taken := stepwise(d, func(step int) error {
			if step < at {
				return nil
			}
			return happen(d, step == at)
		})
		err := slow.Publish(t.Context(), winners, true)
		if taken.steps < at {
			must(t, err)
			wantFiles(t, url, published)
			return
		}
		t.Log("step", at)
		check(d, url, err)
	}
}

func TestPublishDiesAndIsRepeated(t *testing.T) {
	eachStore(t, func(t *testing.T, newURL func() string) {
		atEveryStep(t, newURL, func(*Dir, bool) error { return errors.New("died") }, func(d *Dir, url string, err error) {
			found := read(t, url)
			_, marked := found[success]
			for name, want := range published {
				if got, ok := found[name]; (ok || marked) && (!ok || got != want) {
					t.Fatalf("the output holds %q", found)
				}
			}
			if err == nil && !marked {
				t.Fatal("Publish succeeded without _SUCCESS")
			}
			must(t, d.Publish(t.Context(), winners, true))
			wantFiles(t, url, published)
			wantGone(t, url+"/"+temporary)
		})
	})
}

func TestPublishIsOvertaken(t *testing.T) {
	eachStore(t, func(t *testing.T, newURL func() string) {
		atEveryStep(t, newURL, func(d *Dir, first bool) error {
			if first {
				return d.Publish(t.Context(), winners, true)
			}
			return nil
		}, func(_ *Dir, url string, err error) {
			must(t, err)
			wantFiles(t, url, published)
		})
	})
}

func TestPublishBesideItself(t *testing.T) {
	eachStore(t, func(t *testing.T, newURL func() string) {
		for range 10 {
			url := newURL()
			d := finishedJob(t, url)
			var copies errgroup.Group
			for range 3 {
				copies.Go(func() error { return d.Publish(t.Context(), winners, true) })
			}
			must(t, copies.Wait())
			wantFiles(t, url, published)
		}
	})
}

// While a publisher is frozen, the user removes the output and starts another job on it.
func TestLatePublishIsHarmless(t *testing.T) {
	eachStore(t, func(t *testing.T, newURL func() string) {
		var next *Dir
		atEveryStep(t, newURL, func(d *Dir, first bool) error {
			if first {
				must(t, d.out.RemoveAll(t.Context(), ""))
				next = claim(t, d.out.URL(""))
			}
			return nil
		}, func(d *Dir, url string, _ error) {
			wantError(t, d.Publish(t.Context(), winners, true), fs.ErrInvalid, "cannot see the output directory")
			must(t, d.Discard(t.Context()))
			wantFiles(t, url, files{next.marker: ""})
			must(t, next.Discard(t.Context()))
			wantGone(t, url)
		})
	})
}

func TestDiscardWhilePublishing(t *testing.T) {
	eachStore(t, func(t *testing.T, newURL func() string) {
		atEveryStep(t, newURL, func(d *Dir, first bool) error {
			if first {
				return d.Discard(t.Context())
			}
			return nil
		}, func(_ *Dir, url string, err error) {
			if _, marked := read(t, url)[success]; marked || err == nil {
				must(t, err)
				wantFiles(t, url, published)
			}
		})
	})
}

func TestPublishIncomplete(t *testing.T) {
	eachStore(t, func(t *testing.T, newURL func() string) {
		url, want := newURL(), maps.Clone(published)
		delete(want, success)
		d := finishedJob(t, url)
		for range 2 {
			must(t, d.Publish(t.Context(), winners, false))
			wantFiles(t, url, want)
		}
		wantError(t, d.Publish(t.Context(), winners, true), fs.ErrInvalid)
		wantFiles(t, url, want)
	})
}

func TestPublishRefusesAndMovesNothing(t *testing.T) {
	eachStore(t, func(t *testing.T, newURL func() string) {
		url := newURL()
		d := finishedJob(t, url)
		succeed(t, d, "clash", files{"logs": "a file"})
		before := read(t, url)
		for extra, words := range map[Winner]string{
			{"r2", "part-2"}: `"part-2" that r2 wrote is gone`, {"clash", ""}: `a file "logs" and the other a folder`, {"..", ""}: "cannot name",
		} {
			wantError(t, d.Publish(t.Context(), append([]Winner{extra}, winners...), true), fs.ErrInvalid, words)
			wantFiles(t, url, before)
		}
	})
}

func TestPublishGoesByListings(t *testing.T) {
	d := finishedJob(t, "file://"+t.TempDir()+"/out")
	var many []Winner
	for i := range 100_000 {
		many = append(many, Winner{Attempt: fmt.Sprint("empty", i)})
	}
	counted, taken := stepwise(d, func(int) error { return nil })
	must(t, counted.Publish(t.Context(), append(many, winners...), true))
	wantFiles(t, d.out.URL(""), published)
	if taken.steps > 20 {
		t.Errorf("it took %d steps", taken.steps)
	}
}
