package schedule

import (
	"cmp"
	"math/bits"
	"slices"
	"time"

	"github.com/drover/drover/fsm/model"
)

// reservationSpreadsAfter is when a reservation takes a second tracker, since a task on the first might
// never end. It takes a third at 30 s, a fourth at 70 s, and so on.
const reservationSpreadsAfter = 10 * time.Second

// maxReservations is the most that one user's jobs can have. It bounds the capacity that they keep idle.
const maxReservations = 3

// A reservation protects a task that needs several slots, memory or a GPU from starving. Without it, small
// tasks would take each slot as it came free, and there would never be enough at once. So what comes free
// on the reserved trackers is kept for that task.
type reservation struct {
	job      model.JobID
	user     string
	need     model.Amount
	since    time.Duration
	trackers []string
}

// honourReservations tries to place each job that has a reservation, before any other job. For those that
// still do not fit, it marks their capacity as reserved.
func (r *round) honourReservations() {
	r.reservations = slices.DeleteFunc(r.reservations, func(res *reservation) bool {
		if job, ok := r.state.Job(res.job); !ok || !job.Ready() || job.Need() != res.need || job.Publishing() {
			return true
		}
		c := r.candidate(res.job)
		res.trackers = slices.DeleteFunc(res.trackers, func(name string) bool {
			t := r.state.Tracker(name)
			return !r.usable(c, t) || r.avoidsHost(c, t) || !c.needOn(t).FitsIn(r.headroom(c))
		})
		// The reservation ends unless the job still waits for capacity. It may have been placed, or have
		// found room that it may not use.
		if len(res.trackers) == 0 || !r.budgetSpent() && r.place(c) != noRoom {
			return true
		}
		r.keepReserved(res)
		return false
	})
}

func (r *round) keepReserved(res *reservation) {
	for _, name := range res.trackers {
		if t := r.state.Tracker(name); t != nil {
			r.reserveOn(r.candidate(res.job), t, t.Capacity().Minus(Used(r.state, name)))
		}
	}
}

// reserveOn keeps what a task of the job needs free on a tracker.
func (r *round) reserveOn(c *candidate, t *model.Tracker, free model.Amount) {
	reserved := r.placer.reserved[t.Name]
	r.placer.reserved[t.Name] = reserved.Plus(worthKeeping(c.needOn(t), free.Minus(reserved)))
}

// worthKeeping returns how much of some room to keep for a task. While the GPUs or the memory that it needs are
// still in use, the slots are not kept, so that other tasks can go on using them.
func worthKeeping(need, room model.Amount) model.Amount {
	if need.GPUs > max(room.GPUs, 0) || need.Memory > max(room.Memory, 0) {
		need.Slots = 0
	}
	return need
}

func (r *round) reservationOf(job model.JobID) *reservation {
	if i := slices.IndexFunc(r.reservations, func(res *reservation) bool { return res.job == job }); i >= 0 {
		return r.reservations[i]
	}
	return nil
}

// reserve makes or extends the reservation of a job that did not fit. It picks the tracker that is closest
// to having room.
//
// It leaves alone the trackers that an earlier blocked job wants. The exception is when that job is
// another user's, and this job's user holds no slots at all.
func (r *round) reserve(c *candidate, userHasNoSlots bool) {
	res := cmp.Or(r.reservationOf(c.ID()), &reservation{job: c.ID(), user: c.User, need: c.need, since: r.state.Now()})
	var others int
	for _, other := range r.reservations {
		if other.user == c.User && other != res {
			others++
		}
	}
	if c.need == model.OneSlot && !c.Exclusive() || others >= maxReservations || len(res.trackers) >= bits.Len(uint(1+(r.state.Now()-res.since)/reservationSpreadsAfter)) {
		return
	}

	id, _ := r.state.NextPending(c.Job, 0)
	mayUse := r.hostFilter(c, r.state.Task(id))
	goesFirst := func(earlier *candidate) bool { return earlier != c && (!userHasNoSlots || earlier.User == c.User) }
	var best *target
	for _, s := range r.placer.targets {
		need := c.needOn(s.Tracker)
		lack := shortfall(need, r.placer.room(s))
		if lack > 0 && (best == nil || lack < shortfall(c.needOn(best.Tracker), r.placer.room(best))) && need.FitsIn(r.headroom(c)) &&
			c.suits(s.Tracker) && mayUse(s.Tracker) && !slices.Contains(res.trackers, s.Name) && !r.wantedByBlockedJob(s.Tracker, goesFirst) {
			best = s
		}
	}
	if best == nil {
		return
	}
	if res.trackers = append(res.trackers, best.Name); len(res.trackers) == 1 {
		r.reservations = append(r.reservations, res)
	}
	r.reserveOn(c, best.Tracker, best.free)
}

// shortfall says how far room is from need, as the largest missing fraction of the slots, the GPUs or the
// memory. It is 0 if need fits.
func shortfall(need, room model.Amount) (most float64) {
	for _, kind := range [][2]int64{{int64(need.Slots), int64(room.Slots)}, {int64(need.GPUs), int64(room.GPUs)}, {need.Memory, room.Memory}} {
		if kind[0] > 0 {
			most = max(most, float64(kind[0]-kind[1])/float64(kind[0]))
		}
	}
	return most
}
