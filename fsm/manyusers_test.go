package fsm_test

import (
	"fmt"
	"testing"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

// A crowd is a tracker of two slots, for which many users have a job each.
type crowd struct {
	*replicas
	scheduler fsm.Scheduler
}

func newCrowd(t *testing.T, users int, more ...*model.Command) *crowd {
	c := &crowd{replicas: newReplicas(t)}
	commands := []*model.Command{{Kind: &model.Command_RegisterTracker{RegisterTracker: &model.RegisterTracker{Tracker: &model.Tracker{Name: "t1", Slots: 2}}}}}
	for i := range users {
		commands = append(commands, submitJob(fmt.Sprint("user", i), "key", arraySpec(10)))
	}
	c.doUnchecked(append(commands, more...)...)
	return c
}

// offer plans a round with so many free slots, and returns the numbers of the jobs that would get a task.
func (c *crowd) offer(slots int) (jobs []int) {
	plan := c.plan()
	plan.Answer(&c.scheduler, conditions(0, fsm.Offer{Tracker: "t1", Free: model.Amount{Slots: slots}}), nil)
	for event := range plan.Events() {
		if event.Kind == model.Notice_ATTEMPT_LAUNCHED {
			jobs = append(jobs, int(event.Job.Number()))
		}
	}
	return jobs
}

func TestARoundDoesNotVisitEveryUser(t *testing.T) {
	allocations := func(users int) float64 {
		c := newCrowd(t, users)
		return testing.AllocsPerRun(10, func() { c.offer(0) })
	}
	if few, many := allocations(100), allocations(1000); many > 1.5*few {
		t.Errorf("a round allocates %.0f times for 100 users, and %.0f for 1,000", few, many)
	}
}

func TestAWideJobReservesFromBehindManyUsers(t *testing.T) {
	const users = 100
	c := newCrowd(t, users, submitJob("wide", "key", &model.JobSpec{Controls: &model.Controls{Cpus: new(uint32(2))}}))
	c.offer(0)
	if got := c.offer(1); len(got) > 0 {
		t.Errorf("the slot that came free went to job %d", got[0])
	}
	if got := c.offer(2); len(got) != 1 || got[0] != users+1 {
		t.Errorf("both slots went to the jobs %d", got)
	}
}
