package checks

import (
	"slices"
	"time"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/test/chaos/evidence"
)

func outputIsKept(run *evidence.Run, complain complain) {
	for t := range tasksOf(run) {
		kept, wasRead := t.job.Kept[int(t.Number)]
		if t.State != model.State_SUCCEEDED || !wasRead {
			continue
		}
		winner := t.Attempts[len(t.Attempts)-1]
		want := evidence.Result(t.job.Name, int(t.Number), int(winner.Number))
		if kept != (evidence.Kept{Log: want, File: want}) && !mayBeGone(run, time.UnixMilli(winner.AssignedMs)) {
			complain("attempt %d of %s, on %s, has left %+v, and not %q", winner.Number, t, winner.Tracker, kept, want)
		}
	}
}

// mayBeGone reports whether output that was made after a time has since met more than the loss of one
// machine: a disk that lost data while another tracker was at fault too, or before the cluster made copies.
func mayBeGone(run *evidence.Run, made time.Time) bool {
	return slices.ContainsFunc(run.Faults, func(erasure evidence.Fault) bool {
		alongside := func(f evidence.Fault) bool {
			return f.Settled.Equal(erasure.Settled) && f.Victims != erasure.Victims && len(f.Harms) > 0
		}
		return erasure.Erases && erasure.Settled.After(made) && (len(erasure.Harms) > 1 || run.Upgrades || slices.ContainsFunc(run.Faults, alongside))
	})
}
