package sim

import (
	"math"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

const admin = "root"

// actAsAdmin kills a part of a job, or pauses a part of the cluster for a while.
func (w *world) actAsAdmin() {
	if w.healed || w.isCalm() {
		return
	}
	h := pick(w, w.hosts...)
	switch pick(w, trackerDrained, hostExcluded, safeModeEntered, trackerForgotten, taskKilled, taskKilled, signalSent, signalSent, signalSent) {
	case trackerDrained:
		drain := &model.DrainTrackers{Trackers: []string{h.name}, Now: w.chance(0.5), By: admin}
		w.tell(&model.Command{Kind: &model.Command_DrainTrackers{DrainTrackers: drain}})
	case trackerForgotten:
		w.tell(&model.Command{Kind: &model.Command_ForgetTracker{ForgetTracker: &model.ForgetTracker{Tracker: h.name, By: admin}}})
	case hostExcluded:
		w.tell(setting("hosts.exclude", pick(w, "a", "b")))
	case safeModeEntered:
		w.tell(safeMode(true))
	case taskKilled:
		w.killOn(h)
	case signalSent:
		w.instruct(h)
	}
}

func safeMode(on bool) *model.Command {
	return &model.Command{Kind: &model.Command_SetSafeMode{SetSafeMode: &model.SetSafeMode{On: on, By: admin}}}
}

// endPauses undoes all that it finds. A late copy of a request may pause things again.
func (w *world) endPauses() {
	view := w.truth.View()
	for name := range view.Drains() {
		resume := &model.ResumeTrackers{Trackers: []string{name}, By: admin}
		w.tell(&model.Command{Kind: &model.Command_ResumeTrackers{ResumeTrackers: resume}})
	}
	for id, job := range view.UnfinishedJobs(math.MaxUint64) {
		if job.Spec.Controls.GetHeld() {
			w.tell(updateJob(id, &model.Controls{Held: new(false)}))
		}
	}
	if len(view.Settings().ExcludedHosts) > 0 {
		w.tell(setting("hosts.exclude", ""))
	}
	if view.SafeMode() != "" {
		w.tell(safeMode(false))
	}
}

// killOn kills the first attempt of a tracker, or its task, or the last task of its job.
func (w *world) killOn(h *host) {
	for id := range w.truth.View().Attempts(h.name) {
		last := uint32(w.byJob[id.Task.Job].spec.TaskCount() - 1)
		kill := &model.KillTask{Job: uint64(id.Task.Job), Task: pick(w, id.Task.Index, last), By: admin}
		if w.chance(0.5) {
			kill.Task, kill.Attempt = id.Task.Index, &id.Number
		}
		w.tell(&model.Command{Kind: &model.Command_KillTask{KillTask: kill}})
		return
	}
}

// auditLaunch requires that no work went where an admin had stopped it.
func (w *world) auditLaunch(e model.Event, before, after *fsm.View) {
	w.require(before.SafeMode() == "" || after.SafeMode() == "", "%s was assigned in safe mode", e.Attempt)
	w.require(before.Drain(e.Tracker) == nil || after.Drain(e.Tracker) == nil, "%s was assigned to %s, which is drained", e.Attempt, e.Tracker)
	w.auditLimits(e, after)
}
