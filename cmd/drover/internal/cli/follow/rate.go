package follow

import (
	"fmt"
	"time"

	"github.com/drover/drover/node/api"
)

// The rate is measured over the last keptSamples samples, which are at least sampleInterval
// apart. That covers half a minute if tasks are quick, and longer if they are slow.
const (
	keptSamples    = 30
	sampleInterval = time.Second
)

// A rateMeter measures how fast a job's tasks end. It counts only those that end while it is
// watching, so that the tasks that a retry inherits, and the wait for the job to start, do not
// distort the rate.
type rateMeter struct{ samples []sample }

type sample struct {
	at    time.Time
	ended uint32
}

// describe records the job's latest status. It gives, for example, "12/s, 1m20s left", or ""
// while the rate is unknown.
func (m *rateMeter) describe(now time.Time, job *api.Job) string {
	ended := job.Counts.GetSucceeded() + job.Counts.GetFailed()
	// The count falls when maps must run again.
	if len(m.samples) == 0 || job.StartedMs == 0 || job.Held || ended < m.samples[len(m.samples)-1].ended {
		m.samples = []sample{{now, ended}}
	}
	if last := m.samples[len(m.samples)-1]; ended > last.ended && now.Sub(last.at) >= sampleInterval {
		m.samples = append(m.samples[max(0, len(m.samples)+1-keptSamples):], sample{now, ended})
	}
	if len(m.samples) == 1 {
		return ""
	}
	first := m.samples[0]
	perSecond := float64(ended-first.ended) / now.Sub(first.at).Seconds()
	return describeRate(perSecond) + ", " + describeTimeLeft(float64(job.Counts.GetPending()+job.Counts.GetRunning())/perSecond)
}

func describeRate(rate float64) string {
	unit := "s"
	for _, longer := range []string{"min", "h"} {
		if rate < 1 {
			rate, unit = rate*60, longer
		}
	}
	if rate < 10 {
		return fmt.Sprintf("%.1f/%s", rate, unit)
	}
	return fmt.Sprintf("%.0f/%s", rate, unit)
}

func describeTimeLeft(seconds float64) string {
	const day = 24 * 60 * 60
	if seconds > 2*day {
		return fmt.Sprintf("%.0f days left", seconds/day)
	}
	return fmt.Sprint(time.Duration(max(seconds+0.5, 1))*time.Second, " left")
}
