package report

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/drover/drover/test/chaos/evidence"
)

// The targets for each kind of fault that comes alone, and leaves a majority connected.
const (
	medianTarget = 1500 * time.Millisecond
	worstTarget  = 5 * time.Second
)

// A Table sums up the faults of any number of runs, by kind. Its zero value is empty.
type Table struct {
	rows    map[string]*row
	leftOut string

	calls, unknown, jobs, retired, pruned, starts, restarts, reclaims, terms, snapshots int
}

type row struct {
	count, long int
	survivable  bool
	outages     []time.Duration // of those that came alone
}

// Add takes in a run.
func (t *Table) Add(run *evidence.Run) {
	if t.rows == nil {
		t.rows = map[string]*row{}
	}
	stalls := stallsOf(run)
	for _, f := range run.Faults {
		if t.rows[f.Kind] == nil {
			t.rows[f.Kind] = &row{survivable: f.Survivable}
		}
		r := t.rows[f.Kind]
		if r.count++; f.Healed.Sub(f.Began) > run.Grace {
			r.long++
		}
		if f.Alone && !f.Settled.IsZero() {
			r.outages = append(r.outages, outage(f, stalls))
		}
	}

	t.leftOut = run.LeftOut
	t.calls += len(run.Calls)
	t.unknown += count(run.Calls, func(c evidence.Call) bool { return c.Unknown })
	t.jobs += len(run.Jobs)
	t.retired += count(run.Jobs, func(j evidence.Job) bool { return j.Source != "memory" })
	t.pruned += count(run.Jobs, func(j evidence.Job) bool { return !j.Missed.IsZero() })
	t.starts += count(run.Ledger, func(m evidence.Mark) bool { return !m.End })
	t.restarts += count(run.Ledger, func(m evidence.Mark) bool { return !m.End && m.Attempt > 0 })
	t.reclaims += run.Reclaims
	t.terms += len(run.Leaders)
	t.snapshots += run.SnapshotInstalls
}

func count[T any](of []T, which func(T) bool) (n int) {
	for _, one := range of {
		if which(one) {
			n++
		}
	}
	return n
}

// Print writes the table. A missed target is shown, and is no violation: it depends on the machine.
func (t *Table) Print(to io.Writer) {
	w := tabwriter.NewWriter(to, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "FAULT\tCOUNT\tPAST GRACE\tALONE\tMEDIAN OUTAGE\tWORST\tTARGET")
	for _, kind := range slices.Sorted(maps.Keys(t.rows)) {
		r := t.rows[kind]
		middle, worst, target := "-", "-", "-"
		if len(r.outages) > 0 {
			middle, worst = seconds(median(r.outages)), seconds(slices.Max(r.outages))
			if r.survivable && median(r.outages) <= medianTarget && slices.Max(r.outages) <= worstTarget {
				target = "met"
			} else if r.survivable {
				target = "MISSED"
			}
		}
		fmt.Fprintf(w, "%s\t%d\t%d\t%d\t%s\t%s\t%s\n", kind, r.count, r.long, len(r.outages), middle, worst, target)
	}
	w.Flush()
	fmt.Fprintf(to, "\nAn outage is any client's longest time without an answer, in a fault that came alone.\n"+
		"While a majority is connected, the target is a median of %s and a worst of %s.\n", medianTarget, worstTarget)
	if t.leftOut != "" {
		fmt.Fprintln(to, t.leftOut)
	}
	fmt.Fprintf(to, "%d calls, %d with no answer; %d jobs, %d retired, %d pruned; %d task starts, %d not the first; %d lost attempts kept by a late tracker; "+
		"%d leaders; %d snapshots installed.\n",
		t.calls, t.unknown, t.jobs, t.retired, t.pruned, t.starts, t.restarts, t.reclaims, t.terms, t.snapshots)
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }
