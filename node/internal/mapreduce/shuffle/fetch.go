package shuffle

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cluster/transport"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/mapreduce/extsort"
)

const (
	// parallelSources is how many trackers one reduce fetches from at once.
	parallelSources = 5
	// DefaultPatience is longer than a brief network fault, and shorter than it takes to expire a
	// dead tracker.
	DefaultPatience = 5 * time.Second
)

// NewClient returns a client for a Fetcher.
func NewClient(key *identity.Key) *http.Client {
	t := transport.NewHTTPTransport(key, identity.Tasktracker)
	// A reduce asks each tracker once and for much, which HTTP/2 would only slow down.
	t.Protocols, t.ForceAttemptHTTP2, t.DisableKeepAlives = new(http.Protocols), false, true
	t.Protocols.SetHTTP1(true)
	return &http.Client{Transport: t}
}

// A Fetcher brings the input of reduces to one tracker.
type Fetcher struct {
	// Tracker is this tracker's name. What it holds itself is not copied.
	Tracker string
	Store   *Store
	Client  *http.Client
	// Patience is how long to keep retrying a tracker that delivers nothing.
	Patience time.Duration
}

// An Input is one partition of every map's output, on this tracker's disk.
type Input struct {
	// Runs has one for each map, in the same order.
	Runs  []extsort.Run
	files []*File
}

// Remove deletes what was fetched.
func (in *Input) Remove() {
	for _, file := range in.files {
		if file != nil {
			file.Remove()
		}
	}
}

// An UnfetchedError names maps whose output cannot be had.
type UnfetchedError struct {
	Maps    []*model.AttemptRef
	Tracker string
	Err     error
}

func (e *UnfetchedError) Error() string {
	return fmt.Sprintf("cannot fetch map output from tracker %s: %v", e.Tracker, e.Err)
}

var (
	errGone = errors.New("it no longer has it")
	errLost = errors.New("it was lost")
)

// Fetch gets one partition of each map's output. It calls progress, from any goroutine, with
// the fraction of the maps that have arrived. Unless ctx has ended, any error but an
// *UnfetchedError is this machine's fault.
func (f *Fetcher) Fetch(ctx context.Context, owner *syscall.Credential, maps []*api.Winner, partition uint32, progress func(done float32)) (*Input, error) {
	in := &Input{Runs: make([]extsort.Run, len(maps))}
	var arrived atomic.Int64
	sources := sourcesOf(maps, partition, func(index int, run extsort.Run) {
		in.Runs[index] = run
		progress(float32(arrived.Add(1)) / float32(len(maps)))
	})
	in.files = make([]*File, len(sources))

	fetches, ctx := errgroup.WithContext(ctx)
	fetches.SetLimit(parallelSources)
	for i := range sources {
		// Reduces start at different trackers, so as not to crowd one.
		s := sources[(i+int(partition))%len(sources)]
		fetches.Go(func() (err error) {
			switch {
			case s.address == "":
				return s.unfetched(s.wanted, errLost)
			case s.tracker == f.Tracker:
				s.readLocally(f.Store)
			default:
				in.files[i], err = f.download(ctx, owner, s)
			}
			if err == nil && len(s.gone) > 0 {
				return s.unfetched(s.gone, errGone)
			}
			return err
		})
	}
	if err := fetches.Wait(); err != nil {
		in.Remove()
		return nil, err
	}
	return in, nil
}

// A source is a tracker, and what is still to come from it.
type source struct {
	tracker, address string
	partition        uint32
	wanted, gone     []wantedMap
	deliver          func(index int, run extsort.Run)
}

// A wantedMap is a map whose output is needed, and its index among all of the job's maps.
type wantedMap struct {
	attempt *model.AttemptRef
	index   int
}

func sourcesOf(maps []*api.Winner, partition uint32, deliver func(int, extsort.Run)) (sources []*source) {
	known := map[[2]string]*source{}
	for index, m := range maps {
		key := [2]string{m.Tracker, m.Address}
		if known[key] == nil {
			known[key] = &source{tracker: m.Tracker, address: m.Address, partition: partition, deliver: deliver}
			sources = append(sources, known[key])
		}
		known[key].wanted = append(known[key].wanted, wantedMap{m.Attempt, index})
	}
	return sources
}

// resolveNext records whether the first of the wanted maps was found, and takes it off the
// list.
func (s *source) resolveNext(run extsort.Run, found bool) {
	if found {
		s.deliver(s.wanted[0].index, run)
	} else {
		s.gone = append(s.gone, s.wanted[0])
	}
	s.wanted = s.wanted[1:]
}

func (s *source) readLocally(store *Store) {
	for len(s.wanted) > 0 {
		file, run, err := store.open(s.wanted[0].attempt.ID(), s.partition)
		if s.resolveNext(run, err == nil); err == nil {
			file.Close()
		}
	}
}

func (s *source) unfetched(maps []wantedMap, cause error) error {
	return &UnfetchedError{Maps: attemptsOf(maps[:min(len(maps), model.MaxUnfetched)]), Tracker: s.tracker, Err: cause}
}

func attemptsOf(maps []wantedMap) (attempts []*model.AttemptRef) {
	for _, m := range maps {
		attempts = append(attempts, m.attempt)
	}
	return attempts
}
