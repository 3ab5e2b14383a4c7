package leader

import (
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	metrics "github.com/hashicorp/go-metrics/compat"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

const gaugeInterval = time.Second

// A reporter turns what a leadership commits into logs and metrics. Only the leader
// reports, so sums over all jobtrackers count each thing once.
type reporter struct {
	log        hclog.Logger
	nextGauges time.Time
}

func newReporter(log hclog.Logger) *reporter {
	metrics.SetGauge([]string{"leader"}, 1)
	return &reporter{log: log}
}

func (r *reporter) close() {
	metrics.SetGauge([]string{"leader"}, 0)
	setGauges(fsm.Totals{})
}

func (r *reporter) results(results []fsm.Result) {
	attempts := map[model.Result_Outcome]float32{}
	for _, result := range results {
		for _, e := range result.Events {
			if e.Kind == model.AttemptEnded {
				attempts[e.Result.Outcome]++
			} else {
				r.event(e)
			}
		}
	}
	for outcome, n := range attempts {
		metrics.IncrCounterWithLabels([]string{"attempts", "ended"}, n, label("outcome", outcome.String()))
	}
}

func (r *reporter) event(e model.Event) {
	switch e.Kind {
	case model.JobSubmitted:
		r.log.Info("job submitted", "job", e.Job.String())
		metrics.IncrCounter([]string{"jobs", "submitted"}, 1)
	case model.JobEnded:
		r.log.Info("job ended", "job", e.Job.String(), "state", e.State.String())
		metrics.IncrCounterWithLabels([]string{"jobs", "ended"}, 1, label("state", e.State.String()))
	case model.TrackerJoined:
		r.log.Info("tracker joined", "tracker", e.Tracker)
		metrics.IncrCounter([]string{"trackers", "joined"}, 1)
	case model.TrackerLost:
		r.log.Info("tracker lost", "tracker", e.Tracker, "reason", e.Reason)
		metrics.IncrCounter([]string{"trackers", "lost"}, 1)
	default:
	}
}

func (r *reporter) gauges(now time.Time, machine *fsm.FSM) {
	if now.After(r.nextGauges) {
		r.nextGauges = now.Add(gaugeInterval)
		setGauges(machine.View().Totals())
	}
}

func setGauges(t fsm.Totals) {
	metrics.SetGauge([]string{"trackers"}, float32(t.Trackers))
	metrics.SetGauge([]string{"slots"}, float32(t.Slots))
	metrics.SetGauge([]string{"jobs", "unfinished"}, float32(t.UnfinishedJobs))
	metrics.SetGauge([]string{"tasks", "running"}, float32(t.RunningTasks))
	metrics.SetGauge([]string{"tasks", "pending"}, float32(t.PendingTasks))
}

func measureCommit(began time.Time, bytes int) {
	metrics.MeasureSince([]string{"entry", "commit", "ms"}, began)
	metrics.AddSample([]string{"entry", "bytes"}, float32(bytes))
}

func countHeartbeat() { metrics.IncrCounter([]string{"heartbeats"}, 1) }

func label(name, value string) []metrics.Label {
	return []metrics.Label{{Name: name, Value: strings.ToLower(value)}}
}
