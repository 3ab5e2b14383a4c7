package ui

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/fsm/model"
)

// These bound a timeline's size in pixels and in bytes.
const (
	maxRows, maxLanes, maxMarks = 40, 120, 1600
	timelineHeight              = 300
	thinnestLane, thickestLane  = 4, 18

	minMark percent = 0.25
	// A mark that is this wide has its sign inside it.
	wideMark percent = 1.5
	// A mark that is this wide, in a lane that is this thick, has room for its task's name.
	labelledMark, labelledLane = 18, 13
)

// A timeline has a row for each tracker, in which attempts that overlap lie in separate lanes.
type timeline struct {
	Start string
	Rows  []row
	Gaps  []mark
	Ticks []tick
	// Legend holds a mark of each kind that there is.
	Legend []mark
	// Merged means that some marks stand for several attempts.
	Merged bool
}

type row struct {
	// Tracker is empty in the row of all those that have none of their own.
	Tracker string
	Height  int
	Marks   []mark
}

// A mark is a box for an attempt, or for several that look alike and start close together.
type mark struct {
	style
	URL, Title, Label string
	X, Width          percent
	Y, Height         int
}

// End and Middle place the signs that tell marks apart without colour.
func (m mark) End() percent { return m.X + m.Width }
func (m mark) Middle() int  { return m.Y + m.Height/2 }

// SignOffset is how many pixels past its end its sign is.
func (m mark) SignOffset() int {
	if m.Width < wideMark {
		return 5
	}
	return -7
}

// Sign is drawn at the mark's end.
func (l style) Sign() string {
	switch l.Outcome {
	case "succeeded":
		return ""
	case "running":
		return "▸"
	case "failed":
		return "✕"
	case "killed":
		return "▪"
	case "requeued", "preempted":
		return "↻"
	default:
		return "?"
	}
}

// prominence orders styles so that the unusual ones are drawn on top.
func (l style) prominence() (p int) {
	for _, unusual := range []bool{l.Straggler, l.Rerun, l.Outcome != "succeeded", l.Outcome != "succeeded" && l.Outcome != "running"} {
		if unusual {
			p++
		}
	}
	return p
}

// A run is the attempts that one mark stands for.
type run struct {
	attempt
	attempts, lane int
}

// drawTimeline takes attempts in the order of their starts, and returns nil for none.
func drawTimeline(job string, attempts []*attempt, gaps []gap) *timeline {
	if len(attempts) == 0 {
		return nil
	}
	start, span, alike := attempts[0].Start, time.Millisecond, map[style]int{}
	for _, a := range attempts {
		span = max(span, a.end().Sub(start))
		alike[a.style]++
	}
	place := func(from time.Time, took time.Duration) (x, width percent) {
		width = max(share(took, span), minMark)
		return min(share(from.Sub(start), span), 100-width), width
	}
	t := &timeline{Start: clock(start.UnixMilli()), Ticks: timeTicks(span), Legend: legendOf(alike)}
	for _, g := range gaps {
		x, width := place(g.from, g.to.Sub(g.from))
		t.Gaps = append(t.Gaps, mark{X: x, Width: width, Title: present.Plural(g.tasks, "task") + " that the sample skips"})
	}

	byTracker := rowsOf(attempts)
	runs, lanes, allLanes := map[string][]run{}, map[string]int{}, 0
	for tracker, own := range byTracker {
		runs[tracker], lanes[tracker] = pack(own, maxLanes/len(byTracker))
		allLanes += lanes[tracker]
	}
	// Each style gets an equal share of the marks, so that attempts of a rare style are never
	// merged.
	part := maxMarks / len(alike)
	mergeWithin := func(l style) time.Duration {
		if alike[l] <= part {
			return 0
		}
		return span * time.Duration(allLanes) / time.Duration(part)
	}

	thickness := min(max(timelineHeight/allLanes, thinnestLane), thickestLane)
	for _, tracker := range slices.SortedFunc(maps.Keys(byTracker), byName) {
		r := row{Tracker: tracker, Height: lanes[tracker] * thickness}
		for _, one := range merge(runs[tracker], mergeWithin) {
			m := mark{style: one.style, URL: taskURL(job, one.Task), Title: one.title(), Y: one.lane * thickness, Height: thickness - 1}
			m.X, m.Width = place(one.Start, one.Took)
			if one.attempts > 1 {
				t.Merged = true
			} else if m.Width >= labelledMark && thickness >= labelledLane {
				m.Label = one.Task
			}
			r.Marks = append(r.Marks, m)
		}
		slices.SortStableFunc(r.Marks, func(a, b mark) int { return cmp.Compare(a.prominence(), b.prominence()) })
		t.Rows = append(t.Rows, r)
	}
	return t
}

// rowsOf groups attempts by tracker. If there are too many trackers, those with the fewest
// unusual attempts share the row "".
func rowsOf(attempts []*attempt) map[string][]*attempt {
	interest := map[string]int{}
	for _, a := range attempts {
		interest[a.Tracker] += a.prominence()
	}
	trackers := slices.SortedFunc(maps.Keys(interest), func(a, b string) int { return cmp.Or(cmp.Compare(interest[b], interest[a]), byName(a, b)) })
	rows := map[string][]*attempt{}
	if len(trackers) > maxRows {
		trackers, rows[""] = trackers[:maxRows-1], nil
	}
	for _, tracker := range trackers {
		rows[tracker] = nil
	}
	for _, a := range attempts {
		row := a.Tracker
		if _, own := rows[row]; !own {
			row = ""
		}
		rows[row] = append(rows[row], a)
	}
	return rows
}

// byName puts t2 before t10, and no name last.
func byName(a, b string) int {
	if a == "" || b == "" {
		return cmp.Compare(b, a)
	}
	const digits = "0123456789"
	return cmp.Or(cmp.Compare(strings.TrimRight(a, digits), strings.TrimRight(b, digits)), cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}

// pack puts each attempt in the first lane that is free. If none is, and the most lanes are in
// use, it takes the lane that will be free soonest.
func pack(attempts []*attempt, most int) (runs []run, lanes int) {
	runs = make([]run, 0, len(attempts))
	var free []time.Time
	for _, a := range attempts {
		// Starts are known to the millisecond, and may seem to come before the last end.
		lane := slices.IndexFunc(free, func(from time.Time) bool { return from.Sub(a.Start) <= time.Millisecond })
		if lane < 0 && len(free) < most {
			lane, free = len(free), append(free, a.Start)
		} else if lane < 0 {
			lane = slices.Index(free, slices.MinFunc(free, time.Time.Compare))
		}
		if a.end().After(free[lane]) {
			free[lane] = a.end()
		}
		runs = append(runs, run{*a, 1, lane})
	}
	return runs, len(free)
}

// merge joins the runs that share a lane and a style, and start within mergeWithin of the
// first of them.
func merge(runs []run, mergeWithin func(style) time.Duration) (merged []run) {
	type kind struct {
		style
		lane int
	}
	latest := map[kind]int{}
	for _, r := range runs {
		k := kind{r.style, r.lane}
		if i, ok := latest[k]; ok && r.Start.Sub(merged[i].Start) < mergeWithin(r.style) {
			merged[i].attempts++
			merged[i].Took = max(merged[i].Took, r.end().Sub(merged[i].Start))
		} else {
			latest[k], merged = len(merged), append(merged, r)
		}
	}
	return merged
}

func (r run) title() string {
	title := fmt.Sprintf("task %s, attempt %d: %s, %s", r.Task, r.Number, r.Outcome, present.Duration(r.Took))
	if r.attempts > 1 {
		title = fmt.Sprintf("%s from task %s on: %s", present.Plural(r.attempts, "attempt"), r.Task, r.Outcome)
	}
	return present.Join(", ", title, present.When(r.Rerun, "rerun"), present.When(r.Straggler, "straggler"))
}

func legendOf(alike map[style]int) (legend []mark) {
	var reruns, stragglers int
	byOutcome := map[string]int{}
	for l, n := range alike {
		byOutcome[l.Outcome] += n
		if l.Rerun {
			reruns += n
		}
		if l.Straggler {
			stragglers += n
		}
	}
	add := func(l style, n int, title string) {
		if n > 0 {
			legend = append(legend, mark{style: l, Title: title, X: 15, Width: 70, Y: 1, Height: 12})
		}
	}
	for _, outcome := range []string{"succeeded", "running", "failed", "killed", "requeued", "preempted", "lost", "stopped", "obsolete"} {
		add(style{Outcome: outcome}, byOutcome[outcome], count(byOutcome[outcome])+" "+outcome)
	}
	add(style{Outcome: "succeeded", Rerun: true}, reruns, present.Plural(reruns, "rerun"))
	add(style{Outcome: "succeeded", Straggler: true}, stragglers, present.Plural(stragglers, "straggler"))
	return legend
}

// timeTicks marks a span at up to six round times.
func timeTicks(span time.Duration) (ticks []tick) {
	const day = 24 * time.Hour
	step := (span/(5*day) + 1) * day
	for unit, multiples := range map[time.Duration][]time.Duration{
		time.Millisecond: {1, 2, 5, 10, 20, 50, 100, 200, 500}, time.Second: {1, 2, 5, 10, 15, 30}, time.Minute: {1, 2, 5, 10, 15, 30}, time.Hour: {1, 2, 3, 6, 12},
	} {
		for _, n := range multiples {
			if span < 6*n*unit {
				step = min(step, n*unit)
			}
		}
	}
	for at := time.Duration(0); at <= span; at += step {
		ticks = append(ticks, tick{share(at, span), model.FormatDuration(at)})
	}
	return ticks
}
