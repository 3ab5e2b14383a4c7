package schedule

import (
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

// Why explains what an unfinished job's pending tasks are waiting for, with one sentence for each reason.
// It does not read conditions.Offers.
func (sc *Scheduler) Why(s *state.State, conditions Conditions, job state.Job) []string {
	r := sc.newRound(s, conditions)
	c := r.candidate(job.ID())
	if job.Counts.Pending == 0 && !job.Ready() && job.Allowance() > 0 {
		return nil
	}
	reasons, refused := r.whyNotAllowed(c), r.whyRefused(c)
	if id, ok := s.NextPending(job, 0); ok && s.Task(id).Last().GetResult().GetReclaimable() {
		reasons = append(reasons, fmt.Sprintf("task %s was given up when tracker %s fell silent, and goes on there if that returns before it starts elsewhere",
			job.Spec.TaskName(id.Index), s.Task(id).Last().Tracker))
	}
	capped := r.whyCapped(c)
	c.cap = noCap // the other reasons hold whatever the cap
	if never := r.whyUnplaceable(c); never != "" {
		return slices.Concat(reasons, []string{never}, refused)
	} else if job.Ready() && capped != "" {
		reasons = append(reasons, capped)
	} else if job.Ready() && len(reasons) == 0 {
		reasons = slices.Concat(refused, r.whyAvoiding(c), r.whyBusy(c), r.whyYielding(c))
	}
	return append(reasons, r.whyWaiting(c)...)
}

// A Stuck job is ready to start a task that no tracker could run, even if it were idle.
type Stuck struct {
	Job    model.JobID
	Reason string
}

// Stuck returns a few such jobs, one for each reason. It looks at the first job of each queue, up to a limit.
func (sc *Scheduler) Stuck(s *state.State, conditions Conditions) (stuck []Stuck) {
	const maxQueues, maxUnplaceable = 1000, 20 // each of the latter costs a pass over all trackers
	r, queues, unplaceable := sc.newRound(s, conditions), 0, 0
	for head := range s.QueueHeads() {
		if queues++; queues > maxQueues || unplaceable == maxUnplaceable {
			break
		}
		c := r.candidate(head.Job)
		if c.cap = noCap; r.anyUsable(c, c.suits) {
			continue
		}
		unplaceable++
		if reason := r.whyUnplaceable(c); !slices.ContainsFunc(stuck, func(s Stuck) bool { return s.Reason == reason }) {
			stuck = append(stuck, Stuck{head.Job, reason})
		}
	}
	return stuck
}

// whyWaiting names the jobs that some of this one's tasks wait for, task by task.
func (r *round) whyWaiting(c *candidate) (reasons []string) {
	if c.Waiting == 0 {
		return nil
	}
	who := english.Plural(int(c.Waiting), "task waits", "tasks wait")
	for _, id := range c.AwaitsEach[:min(len(c.AwaitsEach), 10)] {
		other, _ := r.state.Job(model.JobID(id))
		what := fmt.Sprintf("the task of the same number in %s to succeed", other.ID())
		if other.Spec.Output != nil {
			what = fmt.Sprintf("%s to publish its --output, which it does at its end", other.ID())
		}
		reasons = append(reasons, fmt.Sprintf("%s for %s (tasks ended: %d of %d)", who, what, other.Counts.Finished(), other.Counts.Total()))
	}
	return reasons
}

// whyYielding says that a job is preemptible, or else that room is being made for it, or that its user's cap is
// kept for an earlier job.
func (r *round) whyYielding(c *candidate) (reasons []string) {
	if c.preemptible {
		return []string{"it is --preemptible, so it gets only what no other job is waiting for"}
	}
	if r.anyUsable(c, func(t *model.Tracker) bool { return isVacating(r.state, t.Name) }) {
		reasons = append(reasons, "tasks of --preemptible jobs are giving way, within their --kill-grace")
	}
	r.updateUsers()
	if u := r.waiting.regular.byName[c.User]; u != nil {
		for _, head := range u.heads[:min(len(u.heads), maxPassedOver)] {
			if head.CompareOrder(c.QueueEntry()) >= 0 {
				break
			} else if earlier := r.candidate(head.Job); r.keepsHeadroomFrom(earlier, c) {
				return append(reasons, fmt.Sprintf("what is left of the cap of %s is kept for a task of %s, which needs %s", c.User, head.Job, describe(earlier.kept)))
			}
		}
	}
	return reasons
}

func (r *round) keepsHeadroomFrom(earlier, c *candidate) bool {
	r.keepHeadroom(earlier)
	return earlier.kept.Slots > 0 && r.headroom(earlier).Slots < earlier.kept.Slots+c.need.Slots
}

// whyNotAllowed lists what would keep the job from starting a task even on an idle cluster.
func (r *round) whyNotAllowed(c *candidate) (reasons []string) {
	say := func(format string, args ...any) { reasons = append(reasons, fmt.Sprintf(format, args...)) }
	if why := r.state.SafeMode(); why != "" {
		say("the cluster is in safe mode (%s), until an admin runs `drover cluster safemode leave`", why)
	}
	if c.Imposed.GetHeld() && !c.Verdict.Finished() {
		say("an admin has held it, and only an admin's `drover job update %d --release` lets it go on", c.ID().Number())
	} else if c.Spec.Controls.GetHeld() && !c.Verdict.Finished() {
		say("it is held; `drover job update %d --release` lets it go on", c.ID().Number())
	}
	if r.state.Overruns(c.Job) {
		say("the records of its attempts take %s, which is more than was reserved for them, and state.max-bytes is used up; kill this job or another, or have an admin raise the budget with `drover cluster config set`",
			humanize.IBytes(c.RecordBytes))
	}
	if r.readerAllows(c.Job) == 0 {
		say("it waits for the `drover run` that submitted it to print more of its stdout, which would otherwise outgrow output.max-bytes")
	}
	for _, id := range c.Awaits[:min(len(c.Awaits), 10)] {
		verb, follows := "end", func(how func(*model.Dependency) bool) bool {
			return slices.ContainsFunc(c.Spec.After, func(d *model.Dependency) bool { return d.Job == id && how(d) })
		}
		switch {
		case follows((*model.Dependency).NeedsSuccess):
			verb = "succeed"
		case follows((*model.Dependency).GetFailure):
			verb = "end without succeeding"
		case c.Spec.Singleton && !slices.Contains(c.Dependencies, id):
			verb = "end, since that has the same name"
		}
		other, _ := r.state.Job(model.JobID(id))
		say("it waits for %s to %s (tasks ended: %d of %d)", other.ID(), verb, other.Counts.Finished(), other.Counts.Total())
	}
	if limit := c.Spec.Controls.GetMaxRunning(); limit > 0 && c.Counts.Running+c.SpeculativeAttempts >= limit && c.Counts.Pending > 0 {
		advice := fmt.Sprintf("`drover job update %d --max-running N` changes that", c.ID().Number())
		if limit == c.Imposed.GetMaxRunning() {
			advice = "an admin has set that, and only an admin can raise it"
		}
		say("it has %d running, and its --max-running is %d; %s", c.Counts.Running+c.SpeculativeAttempts, limit, advice)
	}
	if left := c.Maps.Total() - c.Maps.Finished(); left > 0 && c.Counts.Pending > c.Maps.Pending && c.Maps.Pending == 0 {
		say("its reduces wait for %d of %s", left, plural(c.Maps.Total(), "map"))
	}
	return reasons
}

// whyUnplaceable says why no tracker that takes work could run the job, even if it were idle.
func (r *round) whyUnplaceable(c *candidate) string {
	var all, labelled, refusing, suited, usable int
	var most model.Amount
	var outdated []string
	for _, t := range r.state.Trackers() {
		if all++; !t.SuitsJob(model.Amount{}, c.Spec) {
			continue
		}
		labelled, most = labelled+1, most.Max(t.Capacity())
		switch {
		case c.suits(t):
			suited++
		case t.SuitsJob(c.need, c.Spec) && c.refusal(t) != "":
			refusing++
		case t.SuitsJob(c.need, c.Spec):
			outdated = append(outdated, t.Host)
		}
		if r.usable(c, t) {
			usable++
		}
	}
	wanted := slices.Clone(c.Spec.Require)
	for _, label := range c.Spec.Avoid {
		wanted = append(wanted, "no "+label)
	}
	largest, labels := "the largest tracker", strings.Join(wanted, " and ")
	if labels != "" {
		largest += " with " + labels
	}
	switch {
	case all == 0 && r.state.Sizes().Losses > 0:
		return "every tracker has been lost; see `drover tracker list`"
	case all == 0:
		return "the cluster has no trackers; start one with `drover tasktracker`"
	case labelled == 0:
		return fmt.Sprintf("it requires %s, which 0 of %s have; `drover tracker list` shows their labels", labels, plural(all, "tracker"))
	case c.need.GPUs > most.GPUs:
		return fmt.Sprintf("it needs %s; %s has %d", plural(c.need.GPUs, "GPU"), largest, most.GPUs)
	case c.need.Slots > most.Slots:
		return fmt.Sprintf("it needs %s; %s has %d", plural(c.need.Slots, "CPU"), largest, most.Slots)
	case c.need.Memory > most.Memory:
		return fmt.Sprintf("it needs %s of memory; %s has %s", humanize.IBytes(uint64(c.need.Memory)), largest, humanize.IBytes(uint64(most.Memory)))
	case usable == 0 && len(outdated) > 0:
		return fmt.Sprintf("it uses a feature of format %d; upgrade the trackers on %s", c.Format(), hostList(outdated))
	case suited == 0 && refusing > 0:
		return "no tracker that has what it needs may run the tasks of " + c.User
	case suited == 0:
		return fmt.Sprintf("it needs %s, and no one of %s has all that", describe(c.need), plural(labelled, "tracker"))
	case usable == 0:
		return fmt.Sprintf("%d of %s could run it, and each is drained, unhealthy, stopping or silent; see `drover tracker list`", suited, plural(all, "tracker"))
	default:
		return ""
	}
}

// whyAvoiding lists the trackers that could run the job's next task, but that it stays away from.
func (r *round) whyAvoiding(c *candidate) (reasons []string) {
	var avoided []string
	for _, t := range r.state.Trackers() {
		if r.usable(c, t) && r.avoidsHost(c, t) {
			avoided = append(avoided, t.Host)
		}
	}
	if len(avoided) > 0 {
		reasons = append(reasons, fmt.Sprintf("it avoids %s, where its last four attempts failed", hostList(avoided)))
	}
	id, _ := r.state.NextPending(c.Job, 0)
	task := r.state.Task(id)
	failed := r.failedOn(task)
	if len(failed) > 0 && r.anyUsable(c, func(t *model.Tracker) bool { return !slices.Contains(failed, t.Host) && !r.avoidsHost(c, t) }) {
		reasons = append(reasons, fmt.Sprintf("task %s has failed on %s, and waits for another host", c.Spec.TaskName(id.Index), hostList(failed)))
	}
	if l, wait := r.localities[c.ID()], 2*r.state.Settings().NearWait; l != nil && l.waitingSince != nil && r.state.Now()-*l.waitingSince < wait {
		reasons = append(reasons, fmt.Sprintf("task %s waits at most %s for host %s or its rack (near.wait)", c.Spec.TaskName(id.Index), wait, r.nearHost(c, id.Index)))
	}
	return reasons
}

// whyBusy says how much of the capacity that the job could use is taken or reserved, and by whom.
func (r *round) whyBusy(c *candidate) []string {
	var trackers, withRoom int
	var has, used model.Amount
	for name, t := range r.state.Trackers() {
		if r.usable(c, t) && !r.avoidsHost(c, t) {
			taken := Used(r.state, name)
			taken.Slots = min(taken.Slots, int(t.Slots))
			if trackers, has, used = trackers+1, has.Plus(t.Capacity()), used.Plus(taken); c.needOn(t).FitsIn(t.Capacity().Minus(taken)) {
				withRoom++
			}
		}
	}
	use := fmt.Sprintf("%d of %s", used.Slots, plural(has.Slots, "slot"))
	if c.need.GPUs > 0 {
		use += fmt.Sprintf(", %d of %s", used.GPUs, plural(has.GPUs, "GPU"))
	}
	if c.need.Memory > 0 {
		use += fmt.Sprintf(", %s of %s of memory", humanize.IBytes(uint64(used.Memory)), humanize.IBytes(uint64(has.Memory)))
	}
	reasons := []string{fmt.Sprintf("each task needs %s, which is free on %d of the %s that it can use (in use: %s)",
		c.describeNeed(), withRoom, plural(trackers, "tracker"), use)}

	for _, res := range r.reservations {
		if res.job == c.ID() {
			reasons = append(reasons, "capacity that comes free on "+english.WordSeries(res.trackers, "and")+" is kept for it")
		} else if _, known := r.state.Job(res.job); known && withRoom > 0 && slices.ContainsFunc(res.trackers, func(name string) bool { return r.usable(c, r.state.Tracker(name)) }) {
			reasons = append(reasons, fmt.Sprintf("room on %s is kept for a task of %s, which needs %s", english.WordSeries(res.trackers, "and"), res.job, r.candidate(res.job).describeNeed()))
		}
	}
	return append(reasons, r.whoIsAhead(c)...)
}

func (r *round) whoIsAhead(c *candidate) (reasons []string) {
	const counted = 1000
	waitingUsers, ahead, own := map[string]bool{}, 0, c.QueueEntry()
	for t := range r.state.QueueHeads() {
		if t.Preemptible && !c.preemptible || !r.anyUsable(c, r.candidate(t.Job).suits) {
			continue
		}
		waitingUsers[t.User] = true
		for ok := t.User == c.User; ok && t.CompareOrder(own) < 0 && ahead < counted; t, ok = r.state.NextInQueue(t) {
			ahead++
		}
	}
	if len(waitingUsers) > 1 {
		reasons = append(reasons, fmt.Sprintf("slots are shared with %s; %s has %d, with the weight %g",
			plural(len(waitingUsers)-1, "other waiting user"), c.User, r.state.SlotsOf(c.User), r.state.Settings().UserWeights.Of(c.User)))
	}
	if ahead > 0 {
		number := strings.Replace(plural(ahead, "job"), "1,000", "at least 1,000", 1)
		reasons = append(reasons, fmt.Sprintf("it is behind %s of %s, by priority or age; `drover job update %d --priority` changes that", number, c.User, c.ID().Number()))
	}
	return reasons
}

// Used returns the capacity that a tracker's attempts take, queued ones included.
func Used(s *state.State, tracker string) (used model.Amount) {
	for attempt := range s.Attempts(tracker) {
		used = used.Plus(s.Running(attempt).Need())
	}
	return used
}

func (c *candidate) describeNeed() string {
	if c.Exclusive() {
		return "a whole tracker"
	}
	return describe(c.need)
}

func describe(a model.Amount) string {
	parts := []string{plural(a.Slots, "CPU")}
	if a.GPUs > 0 {
		parts = append(parts, plural(a.GPUs, "GPU"))
	}
	if a.Memory > 0 {
		parts = append(parts, humanize.IBytes(uint64(a.Memory))+" of memory")
	}
	return english.WordSeries(parts, "and")
}

func plural[N int | uint32](n N, noun string) string { return english.Plural(int(n), noun, noun+"s") }

func hostList(hosts []string) string {
	hosts = slices.Compact(slices.Sorted(slices.Values(hosts)))
	if more := len(hosts) - 5; more > 0 {
		hosts = append(hosts[:5], fmt.Sprint(more, " more"))
	}
	return english.PluralWord(len(hosts), "host", "") + " " + english.WordSeries(hosts, "and")
}
