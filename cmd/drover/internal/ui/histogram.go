package ui

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/drover/drover/cmd/drover/internal/present"
)

const (
	bins = 32
	// wideRange is the ratio of the longest time to the shortest above which the axis is
	// logarithmic. Bins of equal width would then put nearly all tasks in the first.
	wideRange = 20
)

// A histogram shows how long the tasks of one phase took, by the attempts that ended them.
type histogram struct {
	chart
	Phase                string
	Tasks                int
	Median, P95, Longest time.Duration
	Logarithmic          bool
}

func drawHistograms(attempts []*attempt) (all []histogram) {
	for _, phase := range []string{"Task", "Map", "Reduce"} {
		ended := slices.DeleteFunc(slices.Clone(attempts), func(a *attempt) bool { return a.phase != phase || !a.final || a.Took == 0 })
		if len(ended) > 0 {
			all = append(all, drawHistogram(phase, ended))
		}
	}
	return all
}

func drawHistogram(phase string, ended []*attempt) histogram {
	times := make([]time.Duration, len(ended))
	for i, a := range ended {
		times[i] = a.Took
	}
	slices.Sort(times)
	h := histogram{Phase: phase, Tasks: len(times), Median: quantile(times, 0.5), P95: quantile(times, 0.95), Longest: quantile(times, 1)}
	least, most := float64(times[0]), float64(h.Longest)
	h.Logarithmic = most > wideRange*least

	// position says where on the axis a time lies, from 0 to 1, and timeAt is its inverse.
	position, timeAt := func(t float64) float64 { return t / most }, func(p float64) float64 { return p * most }
	if h.Logarithmic {
		position = func(t float64) float64 { return math.Log(t/least) / math.Log(most/least) }
		timeAt = func(p float64) float64 { return least * math.Pow(most/least, p) }
	}
	edge := func(bin int) string { return present.Duration(time.Duration(timeAt(float64(bin) / bins))) }

	var total, failed [bins]int
	for _, a := range ended {
		bin := min(int(bins*position(float64(a.Took))), bins-1)
		if total[bin]++; a.Outcome != "succeeded" {
			failed[bin]++
		}
	}
	tallest := slices.Max(total[:])
	for bin := range bins {
		title := fmt.Sprintf("%s to %s: %s succeeded, %s failed", edge(bin), edge(bin+1), count(total[bin]-failed[bin]), count(failed[bin]))
		h.stack(bin, bins, share(total[bin]-failed[bin], tallest), share(failed[bin], tallest), title)
	}
	for bin := 0; bin <= bins; bin += bins / 4 {
		h.Ticks = append(h.Ticks, tick{share(bin, bins), edge(bin)})
	}
	h.Label, h.Top = phase+" times", present.Plural(tallest, "task")
	return h
}
