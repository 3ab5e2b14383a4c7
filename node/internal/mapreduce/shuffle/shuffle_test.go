package shuffle

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/mapreduce/extsort"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// A tracker is a store behind a server.
type tracker struct {
	Fetcher
	server *httptest.Server
	// cut is how many more answers break off after cutAt bytes.
	cut   atomic.Int32
	cutAt int
}

func newTracker(t *testing.T, name string) *tracker {
	root, err := os.OpenRoot(t.TempDir())
	must(t, err)
	t.Cleanup(func() { root.Close() })
	tr := &tracker{Fetcher: Fetcher{Tracker: name, Store: NewStore(root, "."), Patience: 500 * time.Millisecond}}
	tr.server = httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		whole := httptest.NewRecorder()
		tr.Store.ServeHTTP(whole, r)
		if tr.cut.Add(-1) >= 0 {
			whole.Body.Truncate(min(tr.cutAt, whole.Body.Len()))
		}
		_, _ = whole.Body.WriteTo(w)
	}))
	t.Cleanup(tr.server.Close)
	tr.Client = tr.server.Client()
	return tr
}

func config(t *testing.T) extsort.Config {
	return extsort.Config{Memory: 1 << 20, Width: 8, Dir: t.TempDir(), Progress: func() error { return nil }, Spilled: func(int) {}}
}

// runMap leaves a record of 1 KiB in the first of two partitions, with the map's index as its value's start.
func (tr *tracker) runMap(t *testing.T, index uint32) (winner *api.Winner, drop func()) {
	sorter, err := extsort.NewSorter(config(t), 2)
	must(t, err)
	defer sorter.Close()
	must(t, sorter.Add(0, []byte("key"), fmt.Appendf(nil, "%-1024d", index)))
	id := model.AttemptID{Task: model.TaskID{Job: 1, Index: index}}
	file := tr.Store.output(id)
	open, err := file.create(nil)
	must(t, err)
	_, err = sorter.Finish(open)
	must(t, errors.Join(err, open.Close()))
	return &api.Winner{Attempt: id.Ref(), Tracker: tr.Tracker, Address: tr.server.Listener.Addr().String()}, file.Remove
}

// reduce returns the values of a partition, or the maps that it cannot fetch.
func (tr *tracker) reduce(t *testing.T, partition uint32, maps ...*api.Winner) string {
	t.Helper()
	before, _ := os.ReadDir(tr.Store.root.Name())
	defer func() {
		if after, _ := os.ReadDir(tr.Store.root.Name()); len(after) != len(before) {
			t.Errorf("the fetch left %d files", len(after)-len(before))
		}
	}()
	in, err := tr.Fetch(t.Context(), nil, maps, partition, func(float32) {})
	if unfetched, ok := errors.AsType[*UnfetchedError](err); ok {
		text := "not from " + unfetched.Tracker + ":"
		for _, ref := range unfetched.Maps {
			text += fmt.Sprint(" ", ref.Task)
		}
		return text
	}
	must(t, err)
	defer in.Remove()
	var values []string
	must(t, extsort.Merge(config(t), in.Runs, func(records []extsort.Record) error {
		for _, r := range records {
			values = append(values, string(bytes.TrimSpace(r.Value)))
		}
		return nil
	}))
	return strings.Join(values, " ")
}

func TestFetch(t *testing.T) {
	trackers := []*tracker{newTracker(t, "a"), newTracker(t, "b"), newTracker(t, "c")}
	a, b, c := trackers[0], trackers[1], trackers[2]
	var maps []*api.Winner
	var drops []func()
	for index := range uint32(9) {
		winner, drop := trackers[index%3].runMap(t, index)
		maps, drops = append(maps, winner), append(drops, drop)
	}
	expect := func(what, got, want string) {
		t.Helper()
		if got != want {
			t.Errorf("%s: got %q, want %q", what, got, want)
		}
	}

	const all = "0 1 2 3 4 5 6 7 8"
	expect("equal keys keep the maps' order", a.reduce(t, 0, maps...), all)
	expect("an empty partition", b.reduce(t, 1, maps...), "")
	expect("no maps", a.reduce(t, 0), "")

	b.cutAt = 1500
	b.cut.Store(1000)
	expect("answers that break off in their second map", a.reduce(t, 0, maps...), all)
	b.cutAt = 500
	expect("answers that never bring a whole map", a.reduce(t, 0, maps...), "not from b: 1 4 7")
	b.cut.Store(0)

	drops[4]()
	expect("one output gone", a.reduce(t, 0, maps...), "not from b: 4")
	expect("one of its own gone", b.reduce(t, 0, maps...), "not from b: 4")
	maps = slices.Delete(maps, 4, 5)

	c.server.Close()
	expect("a dead tracker", a.reduce(t, 0, maps...), "not from c: 2 5 8")
	expect("a lost tracker", a.reduce(t, 0, maps[0], &api.Winner{Attempt: maps[1].Attempt, Tracker: "b"}), "not from b: 1")
}
