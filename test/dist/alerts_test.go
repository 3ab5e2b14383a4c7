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

	// Nothing has been counted yet, so this also shows that counters start at 0.
	c := harness.Start(t, harness.Config{Jobtrackers: 1, Metrics: true})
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
