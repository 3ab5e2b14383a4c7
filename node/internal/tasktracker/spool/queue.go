package spool

import (
	"cmp"
	"slices"

	"github.com/drover/drover/fsm/model"
)

// An entry is an attempt's log or, with only the job of its id set, a job's folder.
type entry struct {
	at int64 // Unix nanoseconds
	id model.AttemptID
}

// A queue holds the oldest entries on disk, up to a limit, as candidates for deletion. Once it
// has dropped an entry it accepts no newer ones, which would be deleted before the dropped one.
// When it runs empty it is refilled from the disk.
type queue struct {
	limit   int
	entries []entry // oldest first, after trim
	partial bool    // the disk has newer ones
}

// collect takes entries in any order. It must be followed by trim.
func (q *queue) collect(e entry) {
	if q.entries = append(q.entries, e); len(q.entries) >= 2*q.limit {
		q.trim()
	}
}

func (q *queue) trim() {
	slices.SortFunc(q.entries, oldestFirst)
	if len(q.entries) > q.limit {
		q.entries, q.partial = q.entries[:q.limit], true
	}
}

// push takes entries that are newer than all before them.
func (q *queue) push(entries []entry) {
	slices.SortFunc(entries, oldestFirst)
	for _, e := range entries {
		if q.partial = q.partial || len(q.entries) >= q.limit; !q.partial {
			q.entries = append(q.entries, e)
		}
	}
}

// needsRefill reports whether the queue is empty although the disk has more entries.
func (q *queue) needsRefill() bool { return q.partial && len(q.entries) == 0 }

func oldestFirst(a, b entry) int { return cmp.Or(cmp.Compare(a.at, b.at), a.id.Compare(b.id)) }
