package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/drover/drover/fsm/model"
)

// In a MapReduce job each map yields its own index, and each reduce what it has fetched.
// The output is right if every part holds each map that succeeded, once and in order, and all hold the
// same version of it.

// A mapOutput is what an attempt at a map yields.
type mapOutput struct{ index, version uint32 }

func (k *work) outputOf(id model.AttemptID) mapOutput {
	if k.erratic {
		return mapOutput{id.Task.Index, id.Number}
	}
	return mapOutput{index: id.Task.Index}
}

// A folder is a job's output.
type folder struct {
	staged    map[model.AttemptID][]mapOutput
	discarded bool
	// parts are by the index of their task, once published.
	parts map[uint32][]mapOutput
}

// makeMapReduce turns a job of items into one of maps.
func (w *world) makeMapReduce(k *work) {
	k.spec.OnLost, k.spec.Output = model.JobSpec_RERUN, &model.Output{Url: fmt.Sprint("out", w.random.IntN(10))}
	k.spec.MapReduce = &model.MapReduce{Reduces: pick[uint32](w, 0, 1, 3, 6), ReduceRetries: k.spec.Retries, MapFailuresPercent: pick[uint32](w, 0, 50)}
	k.erratic = w.chance(0.5)
	k.output.staged = map[model.AttemptID][]mapOutput{}
}

// perform does what an attempt that has not failed does to data, and amends its result.
func (p *process) perform(k *work, id model.AttemptID, result *model.Result) {
	switch role, _ := k.spec.Role(id.Task.Index); {
	case role == model.Run:
		return
	case role == model.Publish:
		p.publish(k, id, result)
		return
	case role == model.Reduce:
		k.output.staged[id] = p.fetch(k, id, result)
	case k.spec.MapReduce.Reduces == 0:
		k.output.staged[id] = []mapOutput{k.outputOf(id)}
	case p.jobs[id.Task.Job] != nil:
		p.mapOutputs[id.Task.Job] = append(p.mapOutputs[id.Task.Job], id)
		result.OutputDigest = 1 + uint64(k.outputOf(id).version)
	}
	result.Counters = []*model.Counter{{Name: "tasks", Value: 1}}
}

// winners returns those of a job's first tasks as the leader would, unless one is unsettled.
func (w *world) winners(id model.JobID, tasks uint32) (all []model.AttemptID, settled bool) {
	view := w.truth.View()
	job, ok := view.Job(id)
	if !ok || job.State.Finished() {
		return nil, false
	}
	for index := range tasks {
		if task := view.Task(job, index); !task.State.Finished() {
			return nil, false
		} else if task.State == model.State_SUCCEEDED {
			all = append(all, model.AttemptID{Task: model.TaskID{Job: id, Index: index}, Number: task.Last().Number})
		}
	}
	return all, true
}

func (p *process) fetch(k *work, reduce model.AttemptID, result *model.Result) (input []mapOutput) {
	maps, settled := p.winners(reduce.Task.Job, k.spec.Maps())
	for _, id := range maps {
		if p.canFetch(id) {
			input = append(input, k.outputOf(id))
		} else {
			result.Unfetched = append(result.Unfetched, id.Ref())
		}
	}
	if !settled || len(result.Unfetched) > 0 {
		result.Outcome = model.Result_STOPPED
		return nil
	}
	return input
}

func (p *process) canFetch(id model.AttemptID) bool {
	for _, h := range p.hosts {
		for _, holder := range h.processes {
			if !holder.alive() || !slices.Contains(holder.mapOutputs[id.Task.Job], id) {
				continue
			}
			reachable := holder == p || !holder.isolated.covers(p.now) && !p.isolated.covers(p.now) && !p.now.Before(holder.frozenUntil)
			return reachable && !p.chance(0.03*p.roughness)
		}
	}
	return false
}

func (p *process) publish(k *work, id model.AttemptID, result *model.Result) {
	winners, settled := p.winners(id.Task.Job, id.Task.Index)
	if !settled {
		result.Outcome = model.Result_STOPPED
		return
	}
	p.require(!k.output.discarded, "the output of %s was discarded before its end", id.Task.Job)
	k.output.parts = map[uint32][]mapOutput{}
	for _, winner := range winners {
		if part, ok := k.output.staged[winner]; ok {
			k.output.parts[winner.Task.Index] = part
		}
	}
}

func (p *process) RemoveJob(id model.JobID, ended bool) {
	delete(p.jobs, id)
	delete(p.mapOutputs, id)
	if ended {
		p.require(p.ended[id], "%s cleaned up after %s, which has not ended", p.name, id)
		p.byJob[id].output.discarded = true
	}
}

func (p *process) Progress(id model.AttemptID) *model.Progress {
	return &model.Progress{Attempt: id.Ref(), Done: float32(p.now.Nanosecond()) / float32(time.Second)}
}

// auditRevocation takes the news that the success of a map or a reduce no longer stands.
func (w *world) auditRevocation(e model.Event) {
	spec := w.byJob[e.Job].spec
	role, _ := spec.Role(e.Attempt.Task.Index)
	w.require(role != model.Publish && spec.MapReduce.GetReduces() > 0, "%s had succeeded, and is now %s", e.Attempt, e.Result.Outcome)
	switch {
	case role == model.Reduce:
		w.count(reduceRevoked)
	case e.Result.Outcome == model.Result_OBSOLETE:
		w.count(mapOutputLost)
	default:
		w.count(mapUnfetched)
	}
	delete(w.won, e.Attempt.Task)
	w.excuses[e.Attempt.Task]++
}

// auditOutput holds a MapReduce job that has succeeded to what its user meant.
func (w *world) auditOutput(k *work, job *model.Job) {
	w.count(outputPublished)
	var maps []uint32
	for index := range k.spec.Maps() {
		if w.won[model.TaskID{Job: job.ID(), Index: index}] {
			maps = append(maps, index)
		}
	}
	mr, failed := k.spec.MapReduce, k.spec.Maps()-uint32(len(maps))
	w.require(failed*100 <= mr.MapFailuresPercent*k.spec.Maps(), "%s succeeded without %d of its maps", job.ID(), failed)

	parts, tasks := int(mr.Reduces), len(maps)+int(mr.Reduces)
	for index := k.spec.Maps(); index < k.spec.Maps()+mr.Reduces; index++ {
		part := k.output.parts[index]
		w.require(slices.EqualFunc(part, maps, func(o mapOutput, index uint32) bool { return o.index == index }), "a part of %s holds the maps %v, not %v", job.ID(), part, maps)
		first := k.output.parts[k.spec.Maps()]
		w.require(slices.Equal(part, first) || k.beganInFormat1, "the parts of %s hold different outputs of a map: %v and %v", job.ID(), first, part)
	}
	if mr.Reduces == 0 {
		parts = len(maps)
	}
	w.require(k.output.parts != nil && len(k.output.parts) == parts, "%s has %d parts, not %d", job.ID(), len(k.output.parts), parts)
	w.require(tasks == 0 || job.Counters[0].Value == int64(tasks), "%s counts %v, but has %d winners", job.ID(), job.Counters, tasks)
}
