package sim

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

// setPolicy has a job ask for some of all that it can, but for nothing that no tracker has.
func (w *world) setPolicy(k *work) {
	spec, kit := k.spec, pick(w, w.hosts...).kit
	spec.Controls = &model.Controls{Priority: new(model.Priority(w.random.IntN(5) - 2))}
	switch w.random.IntN(17) {
	case 0:
		spec.Controls.Cpus = new(kit.Slots)
	case 1:
		spec.Controls.Gpus, spec.Controls.MemoryBytes = new(uint32(min(len(kit.Gpus), 1))), new(kit.MemoryBytes*2/3)
	case 2:
		spec.Require = kit.Labels
	case 3:
		spec.Controls.MaxRunning = new(pick[uint32](w, 1, 2))
	case 4:
		spec.Controls.MaxFails = new(uint32(1))
	case 5:
		spec.Near = []*model.Piece{{Kind: &model.Piece_Text{Text: []byte("t")}}, {Kind: &model.Piece_Number{}}}
	case 6, 7:
		if other := pick(w, w.works[max(0, len(w.works)-4):]...); other.id != 0 {
			spec.After = []*model.Dependency{{Job: uint64(other.id), Any: w.chance(0.5)}}
		}
	case 8, 9, 10, 11:
		for _, other := range w.works[max(0, len(w.works)-6):] {
			if other.id != 0 && len(other.items) == len(k.items) && other.spec.MapReduce == nil && spec.MapReduce == nil {
				spec.After = append(spec.After, &model.Dependency{Job: uint64(other.id), Each: true})
			}
		}
	case 12:
		spec.Exclusive = true
	case 13, 14, 15:
		spec.Preemptible = spec.OnLost == model.JobSpec_RERUN
	}
	if w.truth.View().Format() >= 2 && w.chance(0.3) {
		spec.Controls.KillGraceMs = new(time.Minute.Milliseconds())
	}
	if spec.Speculate = spec.OnLost == model.JobSpec_RERUN && len(k.items) <= 5 && w.chance(0.5); spec.MapReduce != nil {
		spec.MapReduce.SpeculateReduces = spec.Speculate
	} else if w.chance(0.2) {
		spec.Output = &model.Output{Url: k.key}
	}
}

// update changes a job's controls. endPauses releases it.
func (w *world) update(k *work) {
	change := pick(w, &model.Controls{Held: new(true)}, &model.Controls{MaxRunning: new(uint32(1))}, &model.Controls{Priority: new(model.Priority_HIGH)},
		&model.Controls{TimeLimitMs: new(time.Hour.Milliseconds())})
	w.tell(updateJob(k.id, change))
}

func updateJob(id model.JobID, change *model.Controls) *model.Command {
	return &model.Command{Kind: &model.Command_UpdateJob{UpdateJob: &model.UpdateJob{Job: uint64(id), Change: change}}}
}

// auditBooking requires that a process has all that its attempts take, one of which has just started.
func (p *process) auditBooking(a *model.Assignment) {
	var used model.Amount
	var gpus []string
	for _, id := range slices.SortedFunc(maps.Keys(p.running), model.AttemptID.Compare) {
		used, gpus = used.Plus(p.running[id].Need()), append(gpus, p.running[id].Gpus...)
	}
	slices.Sort(gpus)
	p.require(used.FitsIn(p.self.Capacity()) && len(slices.Compact(gpus)) == used.GPUs, "%s is overbooked, with %+v and the GPUs %q", p.name, used, gpus)

	spec := p.byJob[a.Attempt.ID().Task.Job].spec
	if role, _ := spec.Role(a.Attempt.Task); role != model.Publish {
		need := spec.Controls.Need()
		if spec.Exclusive {
			p.count(trackerTaken)
			need.Slots, need.GPUs = p.self.Capacity().Slots, p.self.Capacity().GPUs
		}
		p.require(a.Need() == need, "%s was given %+v", a.Attempt.ID(), a.Need())
	}
	p.require(len(spec.Require) == 0 || slices.Equal(spec.Require, p.self.Labels), "%s runs on %s, which lacks its label", a.Attempt.ID(), p.name)
}

// auditLimits holds a launch against what its job allows. Launches come last in their entry.
func (w *world) auditLimits(e model.Event, after *fsm.View) {
	job, _ := after.Job(e.Job)
	controls, task := job.Spec.Controls, after.Task(job, e.Attempt.Task.Index)
	var running uint32
	for name := range after.Trackers() {
		for id := range after.Attempts(name) {
			if id.Task.Job == e.Job {
				running++
			}
		}
	}
	w.require(controls.GetMaxRunning() == 0 || running <= controls.GetMaxRunning(), "%s has %d attempts, past its limit", e.Job, running)
	w.require(!controls.GetHeld() || job.Reason != "", "%s was assigned while its job is held", e.Attempt)
	for _, d := range job.Spec.After {
		final := w.finals[model.JobID(d.Job)]
		if before := (model.TaskID{Job: model.JobID(d.Job), Index: e.Attempt.Task.Index}); d.Each {
			w.count(taskFollowed)
			w.require(job.Publishing() || w.won[before] && (w.byJob[before.Job].spec.Output == nil || final.Finished()), "%s was assigned before its predecessor had a result", e.Attempt)
			continue
		}
		w.require(final == model.State_SUCCEEDED || d.Any && final.Finished(), "%s was assigned, though the job before it is %s", e.Attempt, final)
	}

	if !job.Spec.Preemptible && !job.Publishing() {
		w.auditCap(job, after)
	}
	if need := task.Attempt(e.Attempt.Number).Need(); need != model.OneSlot {
		w.count(wideLaunched)
		w.require(w.wideOn(after, e.Tracker).FitsIn(after.Tracker(e.Tracker).Capacity()), "%s overbooks %s", e.Attempt, e.Tracker)
	}
	if n := len(task.Attempts); n > 1 && task.Attempts[n-2].Result == nil {
		w.count(twinLaunched)
		w.require(job.Spec.Speculate && task.Attempts[n-2].Tracker != e.Tracker, "%s is a twin that its job did not ask for, or beside the first", e.Attempt)
		w.excuses[e.Attempt.Task]++
	}
	for id := range after.Blacklists() {
		if id == e.Job {
			w.count(blacklistKept)
			break
		}
	}
}

// wideOn adds up those of a tracker's attempts that are never queued, and whose processes have not ended.
func (w *world) wideOn(view *fsm.View, tracker string) (sum model.Amount) {
	for id := range view.Attempts(tracker) {
		job, _ := view.Job(id.Task.Job)
		if need := view.Task(job, id.Task.Index).Attempt(id.Number).Need(); need != model.OneSlot && w.outcomes[id] == model.Result_UNKNOWN {
			sum = sum.Plus(need)
		}
	}
	return sum
}

// flood has one user submit more than will ever be done, and another a task that needs a
// whole tracker. All other jobs must end regardless, if they do not give way to it, and only then is the flood killed.
func (w *world) flood() {
	if w.truth.View().Settings().StateMaxBytes < 2<<30 { // the healing has yet to make room for it
		w.after(100*time.Millisecond, w.flood)
		return
	}
	add := func(user string, tasks uint64, controls *model.Controls) *work {
		k := &work{key: fmt.Sprint("key", len(w.works)), duration: pick(w, 60*time.Millisecond, 2*time.Second, 2*time.Second), spec: &model.JobSpec{
			Ranges: []*model.Range{{First: 1, Last: tasks, Step: 1}}, Controls: controls,
		}}
		w.works = append(w.works, k)
		w.sendSubmit(k, &model.SubmitJob{User: user, IdempotencyKey: k.key, Spec: k.spec})
		return k
	}
	flood := add("flo", model.MaxTasks, nil)
	w.after(time.Second, func() {
		add("wade", 1, &model.Controls{Cpus: new(w.hosts[0].kit.Slots)}).items = []string{"1"}
		var watch func()
		watch = func() {
			if w.unanswered > 0 || slices.ContainsFunc(w.works, func(k *work) bool { return k != flood && k.created != 0 && !w.ended[k.created] && !w.mayStarve(k) }) {
				w.require(w.now.Sub(w.advanced) < starvation, "no job has ended in %s of another's flood", starvation)
				w.after(200*time.Millisecond, watch)
			} else if flood.id != 0 {
				w.count(floodOutlived)
				w.kill(flood)
			}
		}
		watch()
	})
}

// mayStarve reports whether a job is preemptible, or follows one that is.
func (w *world) mayStarve(k *work) bool {
	return k.spec.Preemptible || slices.ContainsFunc(k.spec.After, func(d *model.Dependency) bool {
		return !w.ended[model.JobID(d.Job)] && w.mayStarve(w.byJob[model.JobID(d.Job)])
	})
}

// starvation is ample for any one job. All of a seed's together may take longer on a small cluster.
const starvation = 5 * time.Minute
