package validate

import (
	"container/heap"
	"fmt"
	"strconv"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/fsm/model"
)

// ErrTooManyRanges refuses an array past model.MaxRanges.
var ErrTooManyRanges = fmt.Errorf("the array has more than the limit of %s parts: join them into ranges, or list the numbers in a file for --each-line", humanize.Comma(model.MaxRanges))

func formatRange(r *model.Range) string {
	switch {
	case r.GetStep() != 1:
		return fmt.Sprintf("%d-%d:%d", r.GetFirst(), r.GetLast(), r.GetStep())
	case r.First != r.Last:
		return fmt.Sprintf("%d-%d", r.First, r.Last)
	}
	return strconv.FormatUint(r.First, 10)
}

// Ranges reports the first reason why an array cannot be accepted.
func Ranges(ranges []*model.Range) error {
	if len(ranges) > model.MaxRanges {
		return ErrTooManyRanges
	}
	var tasks uint64
	for _, r := range ranges {
		switch {
		case r.GetStep() == 0:
			return fmt.Errorf("range %s has a step of 0: give a step of 1 or more", formatRange(r))
		case r.Last < r.First:
			forwards := &model.Range{First: r.Last, Last: r.First, Step: r.Step}
			return fmt.Errorf("range %s runs backwards: write %s", formatRange(r), formatRange(forwards))
		case r.Len() > model.MaxTasks-tasks:
			return fmt.Errorf("range %s takes the job past the limit of %s tasks: split it into several jobs", formatRange(r), humanize.Comma(model.MaxTasks))
		}
		tasks += r.Len()
	}
	return checkDisjoint(ranges)
}

// checkDisjoint fails if a number is in two ranges. It merges the ranges with a heap, in which
// the lowest cursor skips ahead to the next lowest. So it visits numbers one by one only where
// ranges interleave, and its memory does not depend on their length.
func checkDisjoint(ranges []*model.Range) error {
	h := make(cursors, len(ranges))
	for i, r := range ranges {
		h[i] = cursor{at: r.First, of: r}
	}
	heap.Init(&h)
	for len(h) > 1 {
		low, next := &h[0], h[1]
		if len(h) > 2 && h[2].at < next.at {
			next = h[2]
		}
		if low.at == next.at {
			return fmt.Errorf("the array has %d twice, in %s and in %s: give each number once", low.at, formatRange(low.of), formatRange(next.of))
		}
		steps := (next.at-low.at-1)/low.of.Step + 1
		if steps > (low.of.Last-low.at)/low.of.Step {
			heap.Pop(&h)
			continue
		}
		low.at += steps * low.of.Step
		heap.Fix(&h, 0)
	}
	return nil
}

// A cursor stands at one number of a range.
type cursor struct {
	at uint64
	of *model.Range
}

// cursors is a heap with the lowest number on top.
type cursors []cursor

func (h cursors) Len() int           { return len(h) }
func (h cursors) Less(i, j int) bool { return h[i].at < h[j].at }
func (h cursors) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *cursors) Push(c any)        { *h = append(*h, c.(cursor)) }

func (h *cursors) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
