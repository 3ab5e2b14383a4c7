package ui

import (
	"fmt"

	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/fsm/model"
)

// A percent is a position or a length in a drawing. Drawings use no horizontal pixels, so they
// stretch to fill any window while their text keeps its size.
type percent float64

func (p percent) String() string { return fmt.Sprintf("%.2f%%", float64(p)) }

func share[N ~int | ~int64 | ~uint32 | ~float64](part, all N) percent {
	if all == 0 {
		return 0
	}
	return percent(100 * float64(part) / float64(all))
}

// A bar is a strip of segments, and what it says in words.
type bar struct {
	Label    string
	Segments []segment
}

type segment struct {
	Class    string
	X, Width percent
}

// minSegment is the narrowest segment, so that one failure in a million is still visible.
const minSegment percent = 1

// progressOf draws how many tasks are in each state. The pending ones are what is left.
func progressOf(counts *model.Counts) bar {
	b := bar{Label: present.TaskCounts(counts)}
	var end percent
	for _, state := range []model.State{model.State_SUCCEEDED, model.State_FAILED, model.State_KILLED, model.State_RUNNING} {
		if n := counts.Of(state); n > 0 {
			width := max(share(n, counts.Total()), minSegment)
			b.Segments = append(b.Segments, segment{present.Lower(state), min(end, 100-width), width})
			end += width
		}
	}
	return b
}

// gauge draws how much of something is in use.
func gauge(used, all uint32) bar {
	return bar{fmt.Sprintf("%d of %d", used, all), []segment{{"used", 0, share(min(used, all), all)}}}
}

// A chart is a row of columns over an axis.
type chart struct {
	Label string
	// Top is what a full column stands for.
	Top     string
	Columns []column
	Ticks   []tick
}

type column struct {
	Class, Title        string
	X, Y, Width, Height percent
}

// A tick is a label on an axis.
type tick struct {
	X     percent
	Label string
}

// Anchor keeps a label at either end of the axis inside it.
func (t tick) Anchor() string {
	switch {
	case t.X < 3:
		return "start"
	case t.X > 97:
		return "end"
	default:
		return "middle"
	}
}

// minColumn is the lowest column, so that a single outlier is still visible.
const minColumn percent = 3

// stack adds the i'th of n columns, in which failures lie on top of successes. Both are
// given as shares of the chart's height.
func (c *chart) stack(i, n int, succeeded, failed percent, title string) {
	x, width, top := share(i, n), 0.85*share(1, n), percent(100)
	add := func(class string, height percent) {
		if height > 0 {
			height = max(height, minColumn)
			top = max(top-height, 0)
			c.Columns = append(c.Columns, column{class, title, x, top, width, height})
		}
	}
	add("succeeded", succeeded)
	add("failed", failed)
}
