package report

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"math"
	"slices"
	"time"

	"github.com/drover/drover/test/chaos/evidence"
)

//go:embed timeline.html
var timelineText string

var timelinePage = template.Must(template.New("").Parse(timelineText))

// Time runs down the page, so that a run of any length can be read by scrolling.
const (
	pixelsPerSecond = 24
	pixelsPerDecade = 100 // of latency, from a millisecond
	slot            = 125 * time.Millisecond
)

// A box is a span of time in one of the page's columns.
type box struct {
	Top, Height, Width int
	Class, Text        string
}

// Timeline writes a page with the run's leaders, faults and latency side by side.
func Timeline(to io.Writer, run *evidence.Run, verdict string) error {
	at := func(t time.Time) int { return max(0, int(t.Sub(run.Began).Seconds()*pixelsPerSecond)) }
	span := func(from, until time.Time, class, text string) box {
		return box{Top: at(from), Height: max(1, at(cmp.Or(until, run.Ended))-at(from)), Class: class, Text: text}
	}
	page := struct {
		Run                             *evidence.Run
		Verdict                         string
		Height                          int
		Clock, Leaders, Faults, Latency []box
	}{Run: run, Verdict: verdict, Height: at(run.Ended)}

	for t := run.Began; t.Before(run.Ended); t = t.Add(5 * time.Second) {
		page.Clock = append(page.Clock, span(t, t, "", t.Format(time.TimeOnly)))
	}
	leaders := slices.SortedFunc(slices.Values(run.Leaders), func(a, b evidence.Leader) int { return a.At.Compare(b.At) })
	for i, l := range leaders {
		until := run.Ended
		if i+1 < len(leaders) {
			until = leaders[i+1].At
		}
		page.Leaders = append(page.Leaders, span(l.At, until, l.Name, fmt.Sprintf("%s, term %d", l.Name, l.Term)))
	}
	stalls := stallsOf(run)
	for i, f := range run.Faults {
		class := "first"
		if i > 0 && f.Began.Before(cmp.Or(run.Faults[i-1].Healed, run.Ended)) {
			class = "second"
		}
		page.Faults = append(page.Faults, span(f.Began, f.Healed, class, fmt.Sprintf("%s (%s): %s", f.Kind, f.Victims, seconds(outage(f, stalls)))))
	}

	slowest := make([]time.Duration, run.Ended.Sub(run.Began)/slot+1)
	for _, s := range stalls {
		i := min(max(0, int(s.began.Sub(run.Began)/slot)), len(slowest)-1)
		slowest[i] = max(slowest[i], s.length())
	}
	for i, latency := range slowest {
		if began := run.Began.Add(time.Duration(i) * slot); latency > 0 {
			b := span(began, began.Add(slot), "", latency.Round(time.Millisecond).String())
			if b.Width = max(1, int(math.Log10(latency.Seconds()*1000)*pixelsPerDecade)); latency > medianTarget {
				b.Class = "slow"
			}
			page.Latency = append(page.Latency, b)
		}
	}
	return timelinePage.Execute(to, page)
}
