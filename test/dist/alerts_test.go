package dist

import (
	"fmt"
	"regexp"
	"testing"

	"github.com/drover/drover/test/harness"
)

const alerts = "deploy/prometheus/alerts.yml"

func TestAlertsFireWhenTheyShould(t *testing.T) {
	distFolder(t)
	t.Parallel()
	run(t, ".", "promtool", "check", "rules", source(t, alerts))
	run(t, "testdata", "promtool", "test", "rules", "alerts_test.yml")
}

func TestAlertsNameRealSeries(t *testing.T) {
	t.Parallel()
	named := regexp.MustCompile(`drover_\w+(\{.*?\})?`).FindAllString(read(t, source(t, alerts)), -1)
	if len(named) == 0 {
		t.Fatal("the rules name no series")
	}

	// A counter appears only once it has counted, so the history and a tracker must fail.
	c := harness.Start(t, harness.Config{Jobtrackers: 1, Trackers: 1, Metrics: true})
	c.Set("history.dir=file://" + c.Dir + "/keys/ca.pem/history")
	c.Run("run", "--", "true")
	c.Set("tracker.grace=1s", "tracker.expiry=2s")
	harness.Kill(c.Trackers...)

	harness.Eventually(t, func() error {
		exposed := c.Jobtrackers[0].Metrics()
		for _, series := range named {
			if _, ok := exposed[series]; !ok {
				return fmt.Errorf("%s names %s, which the leader does not expose", alerts, series)
			}
		}
		return nil
	})
}
