package copier

import (
	"errors"
	"iter"
	"maps"
	"slices"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/tasktracker/spool"
)

// place starts and ends links to match the leader's placements. It reports whether any has changed.
func (c *Copier) place(placements []*model.Placement) (changed bool) {
	if _, counted := c.spool.Volumes(); !counted {
		return false // a link would take the part of a volume that it finds for the whole
	}
	wanted := map[linkID]bool{}
	c.surplus = map[string]bool{}
	// A peer may have deleted some of what it was given, for its budget.
	wasLeaving := c.leaving
	if c.leaving = placements[0].Leaving; c.leaving && !wasLeaving {
		for _, l := range c.links {
			l.relist()
		}
	}
	for _, p := range placements {
		origin, err := c.originOf(p.Origin)
		if err != nil {
			continue
		}
		c.surplus[origin] = p.Surplus && origin != spool.Own && len(p.Peers) > 0
		for _, peer := range p.Peers {
			id := linkID{origin, peer.Generation}
			if wanted[id] = true; c.links[id] == nil {
				c.links[id], changed = c.startLink(origin, peer), true
			}
		}
	}
	maps.DeleteFunc(c.links, func(id linkID, l *link) bool {
		if !wanted[id] {
			l.stop()
			changed = true
		}
		return !wanted[id]
	})
	changed, c.placed = changed || !c.placed, true
	return changed
}

func (c *Copier) linksOf(origin string) iter.Seq[*link] {
	return func(yield func(*link) bool) {
		for id, l := range c.links {
			if id.origin == origin && !yield(l) {
				return
			}
		}
	}
}

// dropSurplus deletes the volumes that this tracker need not keep, once their keepers have all of them.
func (c *Copier) dropSurplus() {
	var origins []string
	c.mu.Lock()
	for origin, surplus := range c.surplus {
		if surplus && !slices.ContainsFunc(slices.Collect(c.linksOf(origin)), func(l *link) bool { return !l.isComplete() }) {
			origins, c.surplus[origin] = append(origins, origin), false
		}
	}
	c.mu.Unlock()

	for _, origin := range origins {
		c.spool.DropVolume(origin)
		c.mu.Lock()
		c.generation = newGeneration()
		c.mu.Unlock()
	}
}

// Append takes a copy from another tracker. It passes what is new on to the volume's other keepers.
func (c *Copier) Append(req *api.SpoolPieces) (*api.SpoolSizes, error) {
	for _, note := range req.Notes {
		c.spool.Learn(note, false)
	}
	res := &api.SpoolSizes{Refusals: map[uint64]string{}}
	for i, piece := range req.Pieces {
		k, err := c.Key(req.Origin, piece.Attempt, piece.Stream)
		if err != nil {
			return nil, err
		}
		size, err := c.appendPiece(k, piece, req.Sender)
		switch {
		case errors.As(err, new(spool.NoRoomError)):
			res.Refusals[piece.Attempt.GetJob()] = err.Error()
		case errors.Is(err, spool.ErrDeclined):
			res.Declined = append(res.Declined, uint32(i))
		case err != nil:
			return nil, err
		}
		res.Sizes = append(res.Sizes, size)
	}
	return res, nil
}

func (c *Copier) appendPiece(k spool.Key, piece *api.SpoolPiece, sender string) (size uint64, err error) {
	if len(piece.Data) == 0 {
		return c.spool.Size(k), nil
	}
	c.mu.Lock()
	_, writing := c.attempts[k.Attempt]
	c.mu.Unlock()
	if writing && k.Origin == spool.Own {
		return piece.Offset + uint64(len(piece.Data)), nil // it came from here
	}

	// Two trackers may send the same stream, as may one whose earlier call has timed out.
	lock := &c.appending[int(k.Attempt.Task.Index)%len(c.appending)]
	lock.Lock()
	if piece.ReplacementSize > 0 {
		size, err = c.spool.Replace(k, piece.Offset, piece.Data, piece.ReplacementSize)
	} else {
		size, err = c.spool.Append(k, piece.Offset, piece.Data)
	}
	if lock.Unlock(); err != nil {
		return size, err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	for l := range c.linksOf(k.Origin) {
		if l.peer.Name != sender {
			l.offer(k)
		}
	}
	return size, nil
}
