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

// A queue holds the oldest few of any number of entries. Once it has let some
// go, it takes no more, since it could not tell what lies between them.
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

// spent reports whether only the disk can say what comes next.
func (q *queue) spent() bool { return q.partial && len(q.entries) == 0 }

func oldestFirst(a, b entry) int { return cmp.Or(cmp.Compare(a.at, b.at), a.id.Compare(b.id)) }
