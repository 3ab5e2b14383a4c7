package sim

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

// A ledger is what has really happened, to hold the state against.
type ledger struct {
	byJob            map[model.JobID]*work
	ran              map[model.AttemptID]bool
	outcomes         map[model.AttemptID]model.Result_Outcome
	starts, failures map[model.TaskID]int
	// excuses counts a task's attempts that ended in a way that allows another.
	excuses map[model.TaskID]int
	// reclaimable holds the attempts that were lost to silence and may yet go on, with their trackers.
	reclaimable map[model.AttemptID]string
	// settled holds the results that their copiers have let go, and results the trackers of those that count.
	settled map[model.AttemptID]bool
	results map[model.AttemptID]string
	won     map[model.TaskID]bool
	ended   map[model.JobID]bool
	finals  map[model.JobID]model.State
	retired map[model.JobID]bool
	used    map[string]model.Usage
	// The last tick that was dealt with, of the schedule that was added then, and when ticks could last go on again.
	lastTick, ticksResumed time.Time
	scheduleAdded          int64
}

func newLedger() ledger {
	return ledger{
		byJob: map[model.JobID]*work{}, ran: map[model.AttemptID]bool{}, outcomes: map[model.AttemptID]model.Result_Outcome{},
		starts: map[model.TaskID]int{}, failures: map[model.TaskID]int{},
		reclaimable: map[model.AttemptID]string{}, excuses: map[model.TaskID]int{}, won: map[model.TaskID]bool{},
		settled: map[model.AttemptID]bool{}, results: map[model.AttemptID]string{},
		ended: map[model.JobID]bool{}, retired: map[model.JobID]bool{}, finals: map[model.JobID]model.State{},
		used: map[string]model.Usage{},
	}
}

// started records the start of an attempt's process, and returns how it behaves.
func (w *world) started(id model.AttemptID, a *model.Assignment) *work {
	w.count(taskStarted)
	k := w.byJob[id.Task.Job]
	w.require(!w.ran[id], "%s started twice", id)
	if int(id.Task.Index) < len(k.items) {
		w.require(string(a.Item) == k.items[id.Task.Index], "%s was given the item %q", id, a.Item)
	}
	w.ran[id] = true
	w.starts[id.Task]++
	w.require(w.starts[id.Task] <= 1+w.excuses[id.Task], "%s started again, though it was neither lost nor due a retry", id.Task)
	return k
}

// audit holds a committed entry against the ledger.
func (w *world) audit(entry *model.Entry, results []fsm.Result, before, after *fsm.View) {
	// A tracker's description is stored whatever the active format.
	decisions := &model.Entry{Commands: slices.DeleteFunc(slices.Clone(entry.Commands), func(c *model.Command) bool { return c.GetRegisterTracker() != nil })}
	w.require(results == nil || max(entry.Format, model.FormatOf(decisions)) == after.Format(), "an entry is not in the active format, %d", after.Format())
	// An entry's sweeps come before any change of settings in it.
	settings := before.Settings()
	w.counts[recordStored] += int(after.History().Stored - before.History().Stored)
	for i, result := range results {
		for _, e := range result.Events {
			w.say("  %s %s %s %s %s %s", e.Kind, e.Job, e.Attempt, e.Tracker, e.Result.GetOutcome(), e.Reason)
			w.denyReclaims(e, entry.Commands[i])
			w.noteUsage(e, after)
			switch e.Kind {
			case model.Notice_JOB_SUBMITTED:
				key := entry.Commands[i].GetSubmitJob().GetIdempotencyKey()
				if c := entry.Commands[i].GetAdvanceSchedule(); c != nil {
					key = w.auditTick(c, before).key
				}
				w.auditSubmit(e.Job, key, before.Format())
			case model.Notice_TICK_SKIPPED:
				w.auditTick(entry.Commands[i].GetAdvanceSchedule(), before)
			case model.Notice_SAFE_MODE_LEFT, model.Notice_SCHEDULE_ADDED:
				w.ticksResumed = w.now
			case model.Notice_TASKS_SKIPPED:
				w.count(taskSkipped)
			case model.Notice_JOB_ENDED:
				w.auditEnd(e, after)
			case model.Notice_ATTEMPT_LAUNCHED:
				w.auditLaunch(e, before, after)
			case model.Notice_FORMAT_RAISED:
				w.count(formatRaised)
			case model.Notice_TRACKER_DRAINED:
				w.count(trackerDrained)
			case model.Notice_SAFE_MODE_ENTERED:
				w.count(safeModeEntered)
			case model.Notice_TASK_KILLED:
				w.count(taskKilled)
			case model.Notice_ATTEMPT_ENDED:
				if w.auditAttempt(e, entry.Commands[i]); e.By == model.ExpireTrackersSweeper && e.Result.Outcome == model.Result_LOST {
					w.reclaimable[e.Attempt] = e.Tracker
					w.auditSilence(e, before)
				}
			case model.Notice_ATTEMPT_RECLAIMED:
				w.auditReclaim(e)
			case model.Notice_TRACKER_FORGOTTEN:
				w.count(trackerForgotten)
			case model.Notice_TRACKER_LOST:
				if c := entry.Commands[i].GetLoseTracker(); c != nil {
					w.auditLoss(e, c, settings, before.Format())
				}
			case model.Notice_LAUNCHES_EXPIRED:
				w.count(launchExpired)
				w.require(w.now.Sub(w.leader.began) >= settings.LaunchTimeout, "a launch had no fresh deadline under a new leader")
			case model.Notice_JOBS_RETIRED:
				w.auditRetirement(e, before)
			case model.Notice_HISTORY_PRUNED:
				w.countBy(e.Reason, "history.retain", prunedByAge, "history.max-bytes", prunedByBudget)
			default:
			}
		}
	}
}

// countBy counts the happening that follows the first word that a reason has.
func (w *world) countBy(reason string, wordsAndHappenings ...string) {
	for pair := range slices.Chunk(wordsAndHappenings, 2) {
		if strings.Contains(reason, pair[0]) {
			w.count(pair[1])
			return
		}
	}
	w.require(false, "a sweeper gave the reason %q", reason)
}

func (w *world) auditSubmit(id model.JobID, key string, format uint32) {
	k := w.works[slices.IndexFunc(w.works, func(k *work) bool { return k.key == key })]
	w.require(k.created == 0 && w.byJob[id] == nil, "%s was created twice, or its id %s given twice", key, id)
	k.created, k.beganInFormat1, w.byJob[id] = id, format < 2, k
	if k.endless {
		// Its user has found it in the list, should the submit's answer be lost.
		w.after(w.upTo(5*time.Second), func() { w.kill(&work{id: id}) })
	}
}

func (w *world) auditEnd(e model.Event, after *fsm.View) {
	w.require(!w.ended[e.Job], "%s ended twice", e.Job)
	w.ended[e.Job], w.finals[e.Job] = true, e.State
	w.advanced = w.now
	if strings.Contains(e.Reason, "never start") {
		w.count(neverStarts)
	}
	job, _ := after.Job(e.Job)
	if w.count(jobEnded); e.State == model.State_KILLED {
		w.count(jobKilled)
		return
	} else if job.Maps != nil && e.State == model.State_SUCCEEDED {
		w.auditOutput(w.byJob[e.Job], job.Job)
		return
	} else if job.Maps != nil {
		w.require(job.Counts.Failed > 0 || strings.Contains(job.Reason, "publish"), "%s failed, unlike its tasks: %s", e.Job, job.Reason)
		return
	}
	if limit := job.Spec.Controls.GetMaxFails(); limit > 0 {
		w.require(job.Counts.Failed <= limit, "%s went on past its limit of failures", e.Job)
	}
	if strings.Contains(e.Reason, "max-fails") {
		w.count(gaveUp)
	}
	all := job.Spec.Output == nil || job.Publisher == model.State_SUCCEEDED
	for i := range w.byJob[e.Job].items {
		all = all && w.won[model.TaskID{Job: e.Job, Index: uint32(i)}]
	}
	w.require(all == (e.State == model.State_SUCCEEDED), "%s is %s, unlike its tasks", e.Job, e.State)
}

func (w *world) auditAttempt(e model.Event, c *model.Command) {
	id, r, spec := e.Attempt, e.Result, w.byJob[e.Job].spec
	retries, onLost := int(spec.Retries), spec.OnLost
	if role, _ := spec.Role(id.Task.Index); role == model.Publish { // not the user's command, and safe to repeat
		retries, onLost = 3, model.JobSpec_RERUN
	}
	switch {
	case w.won[id.Task] && r.Outcome != model.Result_SUCCEEDED:
		w.auditRevocation(e)
	case r.Outcome == model.Result_REQUEUED, r.Outcome == model.Result_PREEMPTED:
		w.auditEndedOnRequest(e, c)
	case r.Outcome == model.Result_RETURNED:
		w.count(taskReturned)
		w.require(!w.ran[id], "%s was handed back after it had started", id)
	case r.Outcome == model.Result_SUCCEEDED:
		w.require(w.outcomes[id] == r.Outcome && !w.won[id.Task], "%s counts, but did not succeed or is not the first", id)
		w.require(len(r.Stdout) == 0 || string(bytes.TrimSpace(r.Stdout)) == id.String(), "%s has another's output", id)
		if w.won[id.Task] = true; r.FilesSize > 0 {
			w.auditResult(e)
		}
	case r.Outcome == model.Result_FAILED && !r.LaunchExpired:
		w.require(w.outcomes[id] == r.Outcome, "%s is blamed, but did not fail", id)
		if e.State == model.State_RUNNING { // its twin goes on
			break
		}
		if w.failures[id.Task]++; w.failures[id.Task] <= retries {
			w.require(e.State == model.State_PENDING, "%s was denied a retry", id.Task)
			w.excuses[id.Task]++
		}
	case r.Outcome != model.Result_KILLED || r.TaskSpared:
		if r.TaskSpared {
			w.count(attemptKilled)
		}
		explained := r.Outcome != model.Result_LOST || strings.Contains(r.Cause, runnerKilled) || strings.Contains(r.Cause, "tracker t")
		w.require(explained, "%s was lost for no fault: %s", id, r.Cause)
		if onLost == model.JobSpec_RERUN {
			w.excuses[id.Task]++
		}
	}
}

// auditLoss requires a tracker to be given up only for a cause that is real.
func (w *world) auditLoss(e model.Event, c *model.LoseTracker, settings *model.Settings, format uint32) {
	p := w.processOf(&model.Tracker{Incarnation: c.Incarnation})
	if e.By == "" {
		replaced := e.Reason == model.TrackerRestarted && (len(p.processes) > 1 || format < 2 && p.self.Restarts > 0)
		// A late copy of its registration may bring back a tracker that has been given up.
		replaced = replaced || e.Count == 0 && strings.Contains(e.Reason, "no record of")
		w.require(replaced || strings.Contains(e.Reason, "stopped"), "%s was lost for no fault: %s", e.Tracker, e.Reason)
		return
	}
	if c.Blameless {
		w.count(hostExcluded)
		w.require(settings.Bars(p.self) != "", "%s was put out, though its host is admitted", e.Tracker)
		return
	}
	w.countBy(e.Reason, "gossip", expiredByGossip, "tracker.expiry", expiredByBackstop)
	l := w.leader
	w.require(min(l.planned.Sub(l.heardByPlan[c.Incarnation]), l.planned.Sub(l.began)) >= settings.MinExpiry(),
		"%s was expired before its deadline: %s", e.Tracker, e.Reason)
}

func (w *world) auditRetirement(e model.Event, before *fsm.View) {
	w.countBy(e.Reason, "retire.after", retiredByAge, "retire.per-user", retiredByUser, "state.max-bytes", retiredByBudget)
	for _, id := range e.Jobs {
		w.require(w.ended[id] && !w.retired[id], "%s was retired unfinished, or twice", id)
		w.retired[id] = true
		job, _ := before.Job(id)
		w.require(w.isDurable(job) || job.Archive == nil && !before.Settings().HistoryActive, "%s was retired before its record was durable", id)
	}
}

// unrest says what keeps a healed cluster from being at rest, if anything does.
func (w *world) unrest() string {
	view := w.truth.View()
	if w.unanswered > 0 || w.leader == nil {
		return "some commands have no answer"
	}
	for _, k := range w.works {
		if k.created != 0 && !w.retired[k.created] {
			return fmt.Sprintf("%s is not retired (ended: %t)", k.created, w.ended[k.created])
		}
	}
	if marks := view.History(); marks.Pruned < marks.Archived || view.Totals().Bytes > 0 {
		return fmt.Sprintf("the history is at %+v, and the state holds %d bytes", marks, view.Totals().Bytes)
	}

	hosts := map[string]bool{}
	for _, h := range w.hosts {
		p := h.process
		if p == nil || !proto.Equal(view.Tracker(h.name), p.self) || len(p.running)+len(p.jobs) > 0 {
			return fmt.Sprintf("tracker %s is not registered, or has not cleaned up", h.name)
		}
		reply := view.Orders(&model.Heartbeat{Tracker: p.self, Ack: p.acks[0]}).GetReply()
		if reply != nil && !proto.Equal(reply, &model.Reply{Id: reply.Id, Previous: reply.Previous}) {
			return fmt.Sprintf("the last reply to %s is %v", h.name, reply)
		}
		hosts[p.self.Host] = true
	}
	sizes := view.MapSizes()
	want := map[string]int{"trackerToHeartbeatResponse": len(w.hosts), "hostToTrackers": len(w.hosts), "hostToNode": len(hosts)}
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		if sizes[name] != want[name] {
			return fmt.Sprintf("%s has %d entries, not %d", name, sizes[name], want[name])
		}
	}
	return w.uncopied()
}
