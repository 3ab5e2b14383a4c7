package copier

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/route"
	"github.com/drover/drover/node/internal/tasktracker/spool"
)

const (
	// One call carries at most batchAttempts, and no more once it has batchBytes.
	batchAttempts = 256
	batchBytes    = 256 << 10
	callTimeout   = 20 * time.Second
	retryPause    = 200 * time.Millisecond
	// linger is the pause after a call that was not full. One call costs as much as the copy of a small result.
	linger = 25 * time.Millisecond
	// offerAgainAfter is when a peer that had no room may have some.
	offerAgainAfter = time.Minute
	// unknown is the peer's size of a stream about which it has yet to be asked.
	unknown = ^uint64(0)
)

// MaxAppendBytes is the size of the largest call that a link makes.
const MaxAppendBytes = 4 << 20

type linkID struct {
	origin     string
	generation uint64 // the peer's
}

// A link sends one volume to one peer: new output first, and all the rest when there is time. Copier.mu
// guards its fields.
type link struct {
	*Copier
	origin string
	peer   *model.Peer
	stop   context.CancelFunc
	wake   chan struct{}

	// transfers has those that are unfinished, and those of running attempts. queue has the former that are not in flight.
	transfers map[model.AttemptID]*transfer
	queue     []*transfer
	// unfinished counts the transfers that are queued or in flight, but for those of running attempts.
	unfinished int
	listed     bool // every stream of the volume has been offered
	outdated   bool // the volume has streams that neither the listing nor the queue may have
	// declinedAt is when the peer last had no room for some of the volume, since it was last listed.
	declinedAt time.Time
	failure    fault
}

// A transfer is how far the peer has come with one attempt's output.
type transfer struct {
	id         model.AttemptID
	want, have [spool.Streams]uint64
	// growing means that the attempt runs, and awaited that its result waits for this transfer.
	growing, awaited bool
	queued           bool
	declined         bool // the peer has no room for it, and no result waits for it
	refusal          string
}

func (c *Copier) startLink(origin string, peer *model.Peer) *link {
	ctx, stop := context.WithCancel(c.ctx)
	l := &link{Copier: c, origin: origin, peer: peer, stop: stop, wake: make(chan struct{}, 1), transfers: map[model.AttemptID]*transfer{}}
	c.work.Go(func() { l.run(ctx) })
	return l
}

// isDone reports whether the peer has been offered all of the volume.
func (l *link) isDone() bool { return l.listed && !l.outdated && l.unfinished == 0 }

func (l *link) isComplete() bool { return l.isDone() && l.declinedAt.IsZero() }

// relist has the whole volume offered again.
func (l *link) relist() {
	l.outdated = true
	signal(l.wake)
}

// enqueue has the output of one of this tracker's attempts sent. The peer is taken to have none of it.
func (l *link) enqueue(id model.AttemptID, sizes [spool.Streams]uint64, ended bool) {
	t := l.transferOf(id, !ended)
	if ended && t.growing {
		t.growing, l.unfinished = false, l.unfinished+1
	}
	for stream, size := range sizes {
		t.want[stream] = max(t.want[stream], size)
	}
	t.awaited, t.declined = ended, false
	l.push(t)
}

// offer has a stream sent as far as the peer lacks it.
func (l *link) offer(k spool.Key) {
	t := l.transferOf(k.Attempt, false)
	if t.want[k.Stream] == 0 {
		t.have[k.Stream] = unknown
	}
	t.want[k.Stream] = max(t.want[k.Stream], l.spool.Size(k), 1)
	l.push(t)
}

func (l *link) transferOf(id model.AttemptID, growing bool) *transfer {
	if l.transfers[id] == nil {
		if l.transfers[id] = (&transfer{id: id, growing: growing}); !growing {
			l.unfinished++
		}
	}
	return l.transfers[id]
}

func (t *transfer) lacks(stream int) bool {
	return t.refusal == "" && !t.declined && (t.have[stream] == unknown || t.have[stream] < t.want[stream])
}

// push queues a transfer that has something to send, and finishes one that has not.
func (l *link) push(t *transfer) {
	switch {
	case t.queued:
	case t.lacks(0) || t.lacks(1) || t.lacks(2):
		t.queued, l.queue = true, append(l.queue, t)
		signal(l.wake)
	case !t.growing:
		delete(l.transfers, t.id)
		if t.declined || t.refusal != "" && !t.awaited {
			l.declinedAt = time.Now()
		}
		if l.unfinished--; t.awaited {
			l.release(t.id, t.refusal)
		}
	}
}

func (l *link) run(ctx context.Context) {
	next, stopListing := iter.Pull(l.spool.Volume(l.origin))
	defer func() { stopListing() }()
	client := api.NewSpoolClient(route.Dial(l.client, l.peer.Address))
	for ctx.Err() == nil {
		if l.mustListAgain() {
			stopListing()
			next, stopListing = iter.Pull(l.spool.Volume(l.origin))
		}
		batch := l.take(next)
		if len(batch) == 0 {
			select {
			case <-l.wake:
			case <-time.After(offerAgainAfter):
				l.forgetEnded()
			case <-ctx.Done():
			}
		} else if more, err := l.send(ctx, client, batch); err != nil {
			wait.For(ctx, retryPause)
		} else if !more && len(batch) < batchAttempts/8 {
			wait.For(ctx, linger)
		}
	}
}

func (l *link) mustListAgain() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	again := (l.outdated || !l.declinedAt.IsZero() && time.Since(l.declinedAt) >= offerAgainAfter) && l.failure.err == nil
	if again {
		l.outdated, l.listed, l.declinedAt = false, false, time.Time{}
	}
	return again
}

// take returns copies of the transfers to work on. If few are queued, it first lists more of the volume.
func (l *link) take(next func() (spool.Key, bool)) (batch []transfer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for !l.listed && len(l.queue) < batchAttempts/8 {
		l.mu.Unlock()
		k, more := next()
		l.mu.Lock()
		if l.listed = !more; more {
			l.offer(k)
		}
	}
	n := min(len(l.queue), batchAttempts)
	for _, t := range l.queue[:n] {
		batch = append(batch, *t)
	}
	l.queue = l.queue[n:]
	return batch
}

// forgetEnded drops the transfers of attempts that had nothing more to copy when they ended.
func (l *link) forgetEnded() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for id, t := range l.transfers {
		if t.growing && !t.queued && l.attempts[id] == nil {
			delete(l.transfers, id)
		}
	}
}

// send makes one call for a batch, and puts its transfers back. more says that some of them are unfinished.
func (l *link) send(ctx context.Context, client api.SpoolClient, batch []transfer) (more bool, _ error) {
	req, exhausted := l.request(batch)
	callCtx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	res, err := client.Append(callCtx, req)
	if err == nil && len(res.Sizes) != len(req.Pieces) {
		err = fmt.Errorf("it answered for %d of %d pieces", len(res.Sizes), len(req.Pieces))
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if ctx.Err() != nil {
		return false, ctx.Err()
	}
	l.noteOutcome(err)
	for k, wanted := range exhausted {
		if t := l.transfers[k.Attempt]; t.want[k.Stream] == wanted { // or else it has grown since
			t.want[k.Stream] = t.have[k.Stream]
		}
	}
	for i, size := range res.GetSizes()[:min(len(res.GetSizes()), len(req.Pieces))] {
		piece := req.Pieces[i]
		t := l.transfers[piece.Attempt.ID()]
		if slices.Contains(res.Declined, uint32(i)) {
			t.declined = !t.awaited && !t.growing
		} else if size == t.have[piece.Stream] {
			t.want[piece.Stream] = size // it took none of what it lacks, and never will
		}
		t.have[piece.Stream], t.refusal = size, res.Refusals[piece.Attempt.Job]
	}
	for _, sent := range batch {
		t := l.transfers[sent.id]
		t.queued = false
		l.push(t)
		more = more || t.queued
	}
	return more, err
}

// request reads the next piece of each stream. exhausted has those of which the spool has no more, with
// the size that was wanted.
func (l *link) request(batch []transfer) (req *api.SpoolPieces, exhausted map[spool.Key]uint64) {
	req, exhausted = &api.SpoolPieces{Origin: l.nameOf(l.origin), Sender: l.self}, map[spool.Key]uint64{}
	room := batchBytes
	for _, t := range batch {
		for stream := range spool.Streams {
			if !t.lacks(stream) || room <= 0 {
				continue
			}
			k := spool.Key{Origin: l.origin, Attempt: t.id, Stream: model.Stream(stream)}
			piece := &api.SpoolPiece{Attempt: t.id.Ref(), Stream: k.Stream}
			if !t.awaited && !t.growing {
				piece.ReplacementSize = t.want[stream]
			}
			if t.have[stream] != unknown {
				var err error
				if piece.Data, piece.Offset, err = l.spool.Read(k, t.have[stream]); err != nil {
					l.log.Warn("cannot read output to copy it", "attempt", t.id.String(), "error", err)
				}
				if len(piece.Data) == 0 {
					exhausted[k] = t.want[stream]
					continue
				}
			}
			req.Pieces, room = append(req.Pieces, piece), room-len(piece.Data)
			if job := t.id.Task.Job; !slices.ContainsFunc(req.Notes, func(n *model.JobNote) bool { return n.Job == uint64(job) }) {
				req.Notes = append(req.Notes, l.spool.Note(job))
			}
		}
	}
	return req, exhausted
}

func (l *link) noteOutcome(err error) {
	if err != nil {
		err = fmt.Errorf("tracker %s at %s: %w", l.peer.Name, l.peer.Address, err)
	}
	if l.failure.note(err); l.failure.hasLasted(avoidAfter) {
		if l.avoided[l.peer.Generation].IsZero() {
			l.log.Warn("cannot copy output", "error", err)
		}
		l.avoided[l.peer.Generation] = time.Now().Add(avoidFor)
	}
	if l.origin == spool.Own {
		l.peerFault.note(err)
	}
}
