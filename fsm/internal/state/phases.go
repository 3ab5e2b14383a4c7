package state

import "github.com/drover/drover/fsm/model"

// A job's tasks run in phases, and their indexes are in the same order. First come its maps, if it has
// any. Then come its reduces, or all the tasks of a command job. If the job has an output folder, a last
// task, the publisher, moves the results there. The publisher is not in the counts that users see.

// tasks is the number of tasks, the publisher included.
func (j Job) tasks() uint32 {
	if j.Spec.Output != nil {
		return j.Counts.Total() + 1
	}
	return j.Counts.Total()
}

func (j Job) isMap(id model.TaskID) bool       { return id.Index < j.Maps.Total() }
func (j Job) isPublisher(id model.TaskID) bool { return id.Index == j.Counts.Total() }

func (j Job) publisher() model.TaskID { return model.TaskID{Job: j.ID(), Index: j.Counts.Total()} }

// Publishing reports whether nothing but the publisher is left.
func (j Job) Publishing() bool {
	return j.Spec.Output != nil && j.Counts.Finished() == j.Counts.Total()
}

// Phase returns the range of indexes of the current phase, leaving out the publisher.
func (j Job) Phase() (start, end uint32) {
	if j.Maps.Finished() < j.Maps.Total() {
		return 0, j.Maps.Total()
	}
	return j.Maps.Total(), j.Counts.Total()
}

// Speculates reports whether a task of the job may have a second attempt beside its first.
func (j Job) Speculates(id model.TaskID) bool {
	if j.Maps != nil && !j.isMap(id) && !j.isPublisher(id) {
		return j.Spec.MapReduce.SpeculateReduces && !j.MapsOrphaned
	}
	return j.Spec.Speculate && !j.isPublisher(id)
}

// feedsReduces reports whether a task's output stays on its tracker, for reduces to fetch.
func (j Job) feedsReduces(id model.TaskID) bool {
	return j.isMap(id) && j.Spec.MapReduce.Reduces > 0
}

// phaseEnd is the index of the first task that must wait for an earlier phase.
func (j Job) phaseEnd() uint32 {
	if j.Publishing() {
		return j.tasks()
	}
	_, end := j.Phase()
	return end
}

// recount moves a task of an edited job from one count to another.
func (j Job) recount(id model.TaskID, from, to model.State) {
	if j.isPublisher(id) {
		j.Publisher = to
		return
	}
	*counter(j.Counts, from)--
	*counter(j.Counts, to)++
	if j.isMap(id) {
		*counter(j.Maps, from)--
		*counter(j.Maps, to)++
	}
}
