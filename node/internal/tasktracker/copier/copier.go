// Package copier gives the output in a tracker's spool a second copy: on another tracker, or in the job's
// output.dir.
//
// The output of all attempts that ran on one tracker is a volume. The leader says which trackers are to
// have each volume, and every tracker that holds some of it sends them all that they lack. So when a
// tracker is lost, the holder of the other copy makes a new one.
//
// The caller holds back an attempt's result until its output is copied. To the cluster the attempt is still
// running then, so if the machine dies, it is lost and runs again like any other. A result waits only while
// that can help: not if there is no other tracker, nor once none has taken a copy for giveUpAfter. For an
// output.dir it waits as long as it takes.
//
// A Copier is safe for concurrent use.
package copier

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/outputstore"
	"github.com/drover/drover/node/internal/tasktracker/spool"
)

const (
	// tick is how often the output of running attempts is copied as far as it has come.
	tick = time.Second
	// After a peer has failed for avoidAfter, the leader is asked for another, for avoidFor.
	avoidAfter, avoidFor = 2 * time.Second, 30 * time.Second
	giveUpAfter          = 30 * time.Second
	// maxWaiting is how many results may wait before the tracker takes no more work.
	maxWaiting = 1024
	// A heartbeat asks about minOpenJobs, and one more for each millisecond since the last, up to maxOpenJobs.
	// So frequent heartbeats stay cheap, however many jobs have output here.
	minOpenJobs, maxOpenJobs = 16, 1000
)

// Copied says that an attempt's result need wait no longer.
type Copied struct {
	Attempt model.AttemptID
	// Refusal is why the tracker that was to take the copy has no room for it, or "".
	Refusal string
}

// A Copier serves one tracker.
type Copier struct {
	self   string
	spool  *spool.Spool
	client *http.Client
	store  outputstore.Store
	log    hclog.Logger

	ctx       context.Context
	stop      context.CancelFunc
	work      sync.WaitGroup
	changed   chan struct{} // has room for one signal
	uploading chan struct{} // a semaphore
	appending [16]sync.Mutex

	mu         sync.Mutex
	generation uint64
	// placed means that the leader has said where the tracker's own volume goes, and off that it never will.
	placed, off bool
	leaving     bool // as in model.Placement
	links       map[linkID]*link
	surplus     map[string]bool // by origin
	attempts    map[model.AttemptID]*attempt
	// waiting counts the attempts that have ended, and unwanted those among them whose jobs have too.
	waiting, unwanted int
	copied            []Copied
	avoided           map[uint64]time.Time // until when, by generation
	// peerFault and storeFault say why the latest copy of a new result has failed.
	peerFault, storeFault fault
	lastHoldings          time.Time
}

// An attempt is one of this tracker's whose output is still to be copied, or may yet grow.
type attempt struct {
	unpin func()
	// sizes are what is to be copied of each stream, once it has ended.
	sizes                   [spool.Streams]uint64
	ended, routed, unwanted bool
	// storedLog is how much of its log is in the output.dir, and storedAt since when.
	storedLog uint64
	storedAt  time.Time
	uploading sync.Mutex
}

// A fault is an unbroken run of failures.
type fault struct {
	since time.Time
	err   error // nil if there is none
}

func (f *fault) note(err error) {
	if f.err == nil {
		f.since = time.Now()
	}
	f.err = err
}

func (f *fault) hasLasted(d time.Duration) bool { return f.err != nil && time.Since(f.since) >= d }

// Start returns the copier of the named tracker. client reaches other trackers. The caller must close it.
func Start(self string, s *spool.Spool, client *http.Client, log hclog.Logger) *Copier {
	c := &Copier{
		self: self, spool: s, client: client, log: log, changed: make(chan struct{}, 1), uploading: make(chan struct{}, parallelUploads),
		generation: newGeneration(), links: map[linkID]*link{}, attempts: map[model.AttemptID]*attempt{}, avoided: map[uint64]time.Time{},
	}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.work.Go(func() {
		for wait.For(c.ctx, tick) {
			c.copyRunning()
			c.dropSurplus()
		}
	})
	return c
}

func newGeneration() uint64 { return rand.Uint64() | 1 }

// Close ends all copying. No other method but Append may be called during it or afterwards.
func (c *Copier) Close() {
	c.stop()
	c.work.Wait()
	c.store.Close()
	c.client.CloseIdleConnections()
}

// Changed signals that TakeCopied may have something to return. It must have only one receiver.
func (c *Copier) Changed() <-chan struct{} { return c.changed }

// TakeCopied returns the attempts whose wait has ended since the last call.
func (c *Copier) TakeCopied() (copied []Copied) {
	c.mu.Lock()
	defer c.mu.Unlock()
	copied, c.copied = c.copied, nil
	return copied
}

// Watch has an attempt's output copied while it grows. It must be followed by Copy.
func (c *Copier) Watch(id model.AttemptID) {
	unpin := c.spool.Pin(id)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.attempts[id] = &attempt{unpin: unpin, storedAt: time.Now()}
}

// Copy has the rest of an attempt's output copied. It reports whether the result must wait for TakeCopied.
func (c *Copier) Copy(id model.AttemptID, result *model.Result) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	a := c.attempts[id]
	if a == nil { // it ended under an earlier process
		a = &attempt{unpin: c.spool.Pin(id)}
		c.attempts[id] = a
	}
	a.ended, c.waiting = true, c.waiting+1
	for stream := range model.Stream(spool.Streams) {
		// The cluster keeps the stdout that is in the result of a success.
		if held, size := result.Tail(stream); result.Outcome != model.Result_SUCCEEDED || uint64(len(held)) < size {
			a.sizes[stream] = size
		}
	}
	if !c.dispatch(id, a) {
		c.forget(id)
		return false
	}
	return true
}

// dispatch sends an ended attempt's output on its way, if it is known where to. It reports whether the
// result must wait.
func (c *Copier) dispatch(id model.AttemptID, a *attempt) bool {
	if a.sizes == [spool.Streams]uint64{} || c.off {
		return false
	}
	switch note := c.spool.Note(id.Task.Job); {
	case note.OutputDir != "":
		if !a.routed {
			a.routed = true
			c.work.Go(func() { c.upload(note.OutputDir, id, a) })
		}
		return true
	case !c.placed, note.User == "" && note.EndedMs == 0:
		return true
	}
	var sent bool
	for l := range c.linksOf(spool.Own) {
		if c.peerFault.hasLasted(giveUpAfter) { // a queue would grow without end
			l.relist()
		} else {
			sent = true
			l.enqueue(id, a.sizes, true)
		}
	}
	a.routed = true
	return sent
}

func (c *Copier) forget(id model.AttemptID) {
	if c.attempts[id].unpin(); c.attempts[id].unwanted {
		c.unwanted--
	}
	delete(c.attempts, id)
	c.waiting--
}

// release ends the wait of an attempt's result, if it waits.
func (c *Copier) release(id model.AttemptID, refusal string) {
	if a := c.attempts[id]; a != nil && a.ended {
		if c.forget(id); c.spool.Note(id.Task.Job).Publishes {
			refusal = "" // its results are in its output folder
		}
		c.copied = append(c.copied, Copied{id, refusal})
		signal(c.changed)
	}
}

// signal wakes the receiver of a channel that has room for one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// redispatch is for when links have changed, or with all false only notes.
func (c *Copier) redispatch(all bool) {
	for id, a := range c.attempts {
		if a.ended && (all || !a.routed) && !c.dispatch(id, a) {
			c.release(id, "")
		}
	}
}

// Obey takes the leader's notes and placements.
func (c *Copier) Obey(orders *model.Orders) {
	for _, note := range orders.Notes {
		c.spool.Learn(note, true)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.off = orders.MinPatienceMs == 0 // the cluster is at format 1
	c.redispatch(len(orders.Placements) > 0 && c.place(orders.Placements))
}

// copyRunning copies what running attempts have printed since the last time.
func (c *Copier) copyRunning() {
	c.mu.Lock()
	running := maps.Clone(c.attempts)
	maps.DeleteFunc(running, func(_ model.AttemptID, a *attempt) bool { return a.ended })
	c.redispatch(c.peerFault.hasLasted(giveUpAfter))
	c.mu.Unlock()

	for id, a := range running {
		note := c.spool.Note(id.Task.Job)
		var sizes [spool.Streams]uint64
		for _, stream := range []model.Stream{model.Stream_STDOUT, model.Stream_STDERR} {
			sizes[stream] = c.spool.Size(spool.Key{Attempt: id, Stream: stream})
		}
		if note.OutputDir != "" {
			c.uploadLog(note.OutputDir, id, a, sizes[model.Stream_STDERR])
			continue
		}
		c.mu.Lock()
		for l := range c.linksOf(spool.Own) {
			if !a.ended && note.User != "" && sizes != [spool.Streams]uint64{} {
				l.enqueue(id, sizes, false)
			}
		}
		c.mu.Unlock()
	}
}

// Backlogged reports whether copying has fallen so far behind that the tracker should take no more work.
func (c *Copier) Backlogged() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.backlogged()
}

func (c *Copier) backlogged() bool {
	waiting := c.waiting - c.unwanted
	return waiting >= maxWaiting || waiting > 0 && c.spool.Over()
}

// WaitsFor says what the results of a job that have not been copied are waiting for.
func (c *Copier) WaitsFor(job model.JobID) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	what, why := "a copy of the output on another tracker", c.peerFault.err
	if c.spool.Note(job).OutputDir != "" {
		what, why = "the output to be stored in output.dir", c.storeFault.err
	}
	if why != nil {
		return clip(fmt.Sprintf("%s, which fails: %v", what, why))
	}
	return what
}

func clip(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), model.MaxStatusBytes)], "")
}

// Holdings returns what a heartbeat says of the spool, or nil if that is not known yet.
func (c *Copier) Holdings() *model.Holdings {
	c.mu.Lock()
	defer c.mu.Unlock()
	origins, ok := c.spool.Volumes()
	if !ok {
		return nil
	}
	asked := min(minOpenJobs+time.Since(c.lastHoldings).Milliseconds(), maxOpenJobs)
	c.lastHoldings = time.Now()
	h := &model.Holdings{Generation: c.generation, OpenJobs: c.spool.OpenJobs(int(asked)), Backlogged: c.backlogged(), Leaving: c.leaving}
	for _, origin := range origins {
		volume := &model.Volume{Origin: c.nameOf(origin)}
		for l := range c.linksOf(origin) {
			if l.isComplete() {
				volume.CopiedTo = append(volume.CopiedTo, l.peer.Generation)
			} else if l.isDone() {
				volume.DeclinedBy = append(volume.DeclinedBy, l.peer.Generation)
			}
		}
		h.Volumes = append(h.Volumes, volume)
	}
	maps.DeleteFunc(c.avoided, func(_ uint64, until time.Time) bool { return time.Now().After(until) })
	h.Unreachable = slices.Collect(maps.Keys(c.avoided))
	if c.storeFault.hasLasted(avoidAfter) && c.waiting > c.unwanted {
		h.Fault = clip("it cannot store output in output.dir, so its tasks do not end: " + c.storeFault.err.Error())
	} else if c.peerFault.hasLasted(giveUpAfter) && len(c.links) > 0 {
		h.Fault = clip("it cannot copy output to another tracker, so its results have only one copy: " + c.peerFault.err.Error())
	}
	return h
}

// nameOf returns the cluster's name for an origin of the spool.
func (c *Copier) nameOf(origin string) string { return cmp.Or(origin, c.self) }

// originOf is the reverse of nameOf.
func (c *Copier) originOf(tracker string) (string, error) {
	if tracker == c.self || tracker == "" {
		return spool.Own, nil
	}
	return tracker, model.CheckName("tracker", tracker)
}

// Key returns the spool's name for a stream of an attempt that ran on a tracker, where "" is this one.
func (c *Copier) Key(tracker string, attempt *model.AttemptRef, stream model.Stream) (spool.Key, error) {
	origin, err := c.originOf(tracker)
	if stream < 0 || stream >= spool.Streams {
		err = fmt.Errorf("an attempt has no stream %d", stream)
	}
	return spool.Key{Origin: origin, Attempt: attempt.ID(), Stream: stream}, err
}
