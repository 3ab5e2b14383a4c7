package leader

import (
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	metrics "github.com/hashicorp/go-metrics/compat"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobtracker/history"
)

const gaugeInterval = time.Second

// A reporter turns what a leadership commits into logs and metrics. Only the leader
// reports, so sums over all jobtrackers count each thing once.
type reporter struct {
	machine    *fsm.FSM
	log        hclog.Logger
	nextGauges time.Time
}

// PublishCounters publishes each of a leader's counters as 0. If one appeared only with its first count,
// Prometheus would see no increase.
func PublishCounters() {
	for _, name := range [][]string{
		{"jobs", "submitted"}, {"trackers", "joined"}, {"trackers", "lost"}, {"history", "archived"}, {"history", "failures"}, {"heartbeats"},
	} {
		metrics.IncrCounter(name, 0)
	}
	for _, sweeper := range []string{model.ExpireTrackersSweeper, model.ExpireLaunchingTasksSweeper, model.RetireJobsSweeper, model.CompletedJobStoreSweeper} {
		countSwept(sweeper, 0)
	}
	for state := range model.State_name {
		if model.State(state).Finished() {
			countEnded(model.State(state), 0)
		}
	}
	for outcome := range model.Result_Outcome_name {
		if outcome != 0 {
			countAttempts(model.Result_Outcome(outcome), 0)
		}
	}
}

func newReporter(machine *fsm.FSM, log hclog.Logger) *reporter {
	metrics.SetGauge([]string{"leader"}, 1)
	return &reporter{machine: machine, log: log}
}

func (r *reporter) close() {
	metrics.SetGauge([]string{"leader"}, 0)
	setGauges(fsm.Totals{})
	setPolicyGauges(false, 0)
	setBackupGauge(0)
	setHistoryGauges(history.Totals{})
	for name := range r.machine.View().MapSizes() {
		setMapGauge(name, 0)
	}
}

func (r *reporter) results(results []fsm.Result) {
	attempts := map[model.Result_Outcome]float32{}
	for _, result := range results {
		for _, e := range result.Events {
			if e.Kind == model.Notice_ATTEMPT_ENDED {
				attempts[e.Result.Outcome]++
			} else {
				r.event(e)
			}
		}
	}
	for outcome, n := range attempts {
		countAttempts(outcome, n)
	}
}

func (r *reporter) event(e model.Event) {
	switch e.Kind {
	case model.Notice_JOB_SUBMITTED:
		r.log.Info("job submitted", "job", e.Job.String())
		metrics.IncrCounter([]string{"jobs", "submitted"}, 1)
	case model.Notice_JOB_ENDED:
		r.log.Info("job ended", "job", e.Job.String(), "state", e.State.String())
		countEnded(e.State, 1)
	case model.Notice_TRACKER_JOINED:
		r.log.Info("tracker joined", "tracker", e.Tracker)
		metrics.IncrCounter([]string{"trackers", "joined"}, 1)
	case model.Notice_TRACKER_RESTARTED:
		r.log.Info("tracker restarted, and keeps its work", "tracker", e.Tracker)
	case model.Notice_ATTEMPT_RECLAIMED:
		r.log.Info("tracker returned, and keeps a lost attempt", "tracker", e.Tracker, "attempt", e.Attempt.String())
	case model.Notice_TRACKER_LOST:
		r.log.Info("tracker lost", "tracker", e.Tracker, "reason", e.Reason)
		metrics.IncrCounter([]string{"trackers", "lost"}, 1)
		if e.By != "" {
			countSwept(e.By, 1)
		}
	case model.Notice_LAUNCHES_EXPIRED:
		r.log.Warn("launches expired", "tracker", e.Tracker, "attempts", e.Count, "reason", e.Reason)
		countSwept(e.By, e.Count)
	case model.Notice_JOBS_RETIRED:
		r.log.Info("jobs retired", "jobs", e.Count, "reason", e.Reason)
		countSwept(e.By, e.Count)
	case model.Notice_HISTORY_PRUNED:
		r.log.Debug("history pruned", "jobs", e.Count, "reason", e.Reason)
		countSwept(e.By, e.Count)
	case model.Notice_HISTORY_FAILING:
		r.log.Warn("cannot store the history; jobs go on, and stay in memory", "error", e.Reason)
	case model.Notice_HISTORY_RECOVERED:
		r.log.Info("storing the history again")
	case model.Notice_SAFE_MODE_ENTERED:
		r.log.Warn("entered safe mode; no job is taken, and no task assigned", "by", e.By)
	case model.Notice_SAFE_MODE_LEFT:
		r.log.Info("left safe mode", "by", e.By)
	case model.Notice_SETTING_CHANGED:
		r.log.Info("setting changed", "change", e.Reason, "by", e.By)
	default:
	}
}

func (r *reporter) gauges(now time.Time) {
	if now.After(r.nextGauges) {
		r.nextGauges = now.Add(gaugeInterval)
		view := r.machine.View()
		setGauges(view.Totals())
		setPolicyGauges(view.SafeMode() != "", view.Settings().StateMaxBytes)
		setBackupGauge(view.LastBackupMS())
		for name, size := range view.MapSizes() {
			setMapGauge(name, size)
		}
	}
}

func setGauges(t fsm.Totals) {
	metrics.SetGauge([]string{"trackers"}, float32(t.Trackers))
	metrics.SetGauge([]string{"lost", "trackers"}, float32(t.LostTrackers))
	metrics.SetGauge([]string{"slots"}, float32(t.Slots))
	metrics.SetGauge([]string{"jobs", "unfinished"}, float32(t.UnfinishedJobs))
	metrics.SetGauge([]string{"tasks", "running"}, float32(t.RunningTasks))
	metrics.SetGauge([]string{"tasks", "pending"}, float32(t.PendingTasks))
	metrics.SetGauge([]string{"tasks", "ready"}, float32(t.ReadyTasks))
	metrics.SetGauge([]string{"jobs", "finished"}, float32(t.FinishedJobs))
	metrics.SetGauge([]string{"jobs", "unstored"}, float32(t.UnstoredJobs))
	metrics.SetGauge([]string{"jobs", "retired"}, float32(t.RetiredJobs))
	metrics.SetGauge([]string{"state", "bytes"}, float32(t.Bytes))
}

func setPolicyGauges(safeMode bool, maxBytes uint64) {
	var on float32
	if safeMode {
		on = 1
	}
	metrics.SetGauge([]string{"safe", "mode"}, on)
	metrics.SetGauge([]string{"state", "max", "bytes"}, float32(maxBytes))
}

func setMapGauge(name string, size int) {
	metrics.SetGaugeWithLabels([]string{"map", "entries"}, float32(size), []metrics.Label{{Name: "map", Value: name}})
}

func setHistoryGauges(t history.Totals) {
	metrics.SetGauge([]string{"history", "jobs"}, float32(t.Jobs))
	metrics.SetGauge([]string{"history", "bytes"}, float32(t.Bytes))
}

func countEnded(state model.State, jobs float32) {
	metrics.IncrCounterWithLabels([]string{"jobs", "ended"}, jobs, label("state", state.String()))
}

func countAttempts(outcome model.Result_Outcome, attempts float32) {
	metrics.IncrCounterWithLabels([]string{"attempts", "ended"}, attempts, label("outcome", outcome.String()))
}

func setBackupGauge(takenMS int64) {
	metrics.SetGauge([]string{"last", "backup", "timestamp", "seconds"}, float32(takenMS/1000))
}

func countArchived(jobs int) { metrics.IncrCounter([]string{"history", "archived"}, float32(jobs)) }
func countHistoryFailure()   { metrics.IncrCounter([]string{"history", "failures"}, 1) }

func measureSweep(sweeper string, began time.Time) {
	metrics.MeasureSinceWithLabels([]string{"sweep", "ms"}, began, []metrics.Label{{Name: "sweeper", Value: sweeper}})
}

func countSwept(sweeper string, n uint64) {
	metrics.IncrCounterWithLabels([]string{"swept"}, float32(n), []metrics.Label{{Name: "sweeper", Value: sweeper}})
}

func measureCommit(began time.Time, bytes int) {
	metrics.MeasureSince([]string{"entry", "commit", "ms"}, began)
	metrics.AddSample([]string{"entry", "bytes"}, float32(bytes))
}

func countHeartbeat() { metrics.IncrCounter([]string{"heartbeats"}, 1) }

func label(name, value string) []metrics.Label {
	return []metrics.Label{{Name: name, Value: strings.ToLower(value)}}
}
