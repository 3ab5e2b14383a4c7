package apiserver

import (
	"strings"
	"testing"
	"time"

	"github.com/drover/drover/cluster"
	"github.com/drover/drover/fsm"
)

func TestLapsingKeyWarnsAndThenIsUnhealthy(t *testing.T) {
	const day = 24 * time.Hour
	for _, c := range []struct {
		left    time.Duration
		healthy bool
		verb    string
	}{{365 * day, true, ""}, {30 * day, true, "expires"}, {-day, false, "expired"}} {
		r, end := newReport(fsm.New(nil).View()), time.Now().Add(c.left)
		r.Leader, r.Healthy = "jt1", true
		r.addJobtracker(cluster.Member{Name: "jt2", Voter: true, Up: true, CaughtUp: true, KeyExpires: end})
		warned := strings.Contains(strings.Join(r.Warnings, "\n"), "the key of jobtracker jt2 "+c.verb+" on "+end.UTC().Format(time.DateOnly))
		if r.Healthy != c.healthy || warned != (c.verb != "") || !warned && len(r.Warnings) > 0 {
			t.Errorf("with %s left, healthy is %t, and the warnings are %q", c.left, r.Healthy, r.Warnings)
		}
	}
}

func TestDaemonWithoutUDPIsAWarningAndNoMore(t *testing.T) {
	r := newReport(fsm.New(nil).View())
	r.Healthy = true
	if r.warnOfTCPOnly([]string{"t1"}); !r.Healthy || len(r.Warnings) != 1 || !strings.HasPrefix(r.Warnings[0], "t1 gets no UDP") {
		t.Errorf("got %v", r.StatusResponse)
	}
}
