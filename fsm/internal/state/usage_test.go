package state

import (
	"math/rand/v2"
	"testing"

	"github.com/drover/drover/fsm/model"
)

func TestChargesGiveEachPeriodItsPartOfEachAttempt(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 50 {
		s := New()
		s.format, s.wallMS = 2, 1e12+random.Int64N(day)
		var attempts []*model.Attempt
		var wantCPU int64
		for range 20 {
			us := 1 + random.Int64N([]int64{second, hour, 40 * day}[random.IntN(3)]*1000)
			a := &model.Attempt{AssignedMs: s.wallMS - us/1000 - random.Int64N(minute), Result: &model.Result{DurationUs: us}}
			s.charge("ann", a, model.OneSlot, us/3, +1)
			attempts, wantCPU = append(attempts, a), wantCPU+us/3
		}
		s.settleCharges()

		for p, used := range s.usage.All() {
			var want int64
			for _, a := range attempts {
				want += max(0, min(a.AssignedMs*1000+a.Result.DurationUs, (p.start+p.width)*1000)-max(a.AssignedMs, p.start)*1000)
			}
			if wantCPU -= used.CPUUS; used.SlotUS != want || p != periodAt("ann", p.start, s.wallMS) {
				t.Fatalf("%+v has %d slot µs, want %d", p, used.SlotUS, want)
			}
		}
		if wantCPU != 0 {
			t.Fatalf("%d CPU µs are in no period", wantCPU)
		}
	}
}
