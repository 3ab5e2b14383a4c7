package upgrade_test

import (
	"encoding/json"
	"strings"

	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// expectSharingRefused requires a cluster that has jobtrackers of the release to refuse schedules, usage, caps and
// time limits, whoever leads it, rather than ignore them.
func (c *cluster) expectSharingRefused(upgraded, old *harness.Node) {
	c.t.Helper()
	for _, leader := range []*harness.Node{old, upgraded} {
		c.lead(leader)
		for _, asked := range []*harness.Node{old, upgraded} {
			for _, args := range [][]string{{"usage", "--addr", asked.Addr}, {"schedule", "add", "early", "--addr", asked.Addr, "--cron", "@daily", "--", "true"}} {
				if refusal := c.Go(args...).Expect(2); !strings.Contains(refusal.Stderr, "upgrade") {
					c.t.Errorf("with %s as the leader: %s", leader.Name, refusal)
				}
			}
		}
		for key, value := range map[string]string{"users.max-slots": "*=1", "users.max-gpus": "*=1", "jobs.default-time-limit": "1h", "jobs.max-time-limit": "1h"} {
			c.Go("cluster", "config", "set", key, value).Expect(2)
		}
	}

	c.Set("graylist.window=1w") // the release reads no weeks
	scenario.ExpectEqual(c.t, "a duration in weeks", c.Run("cluster", "config", "get", "graylist.window"), "7d\n")
}

// expectSharingWorks uses those features in a cluster of the new format, whose trackers may still be the release's.
func (c *cluster) expectSharingWorks() {
	c.t.Helper()
	c.Run("schedule", "add", "pulse", "--cron", "@every 1s", "--", "printenv", "DROVER_SCHEDULE")
	var schedule struct {
		LastJob string `json:"last_job"`
	}
	scenario.WaitFor(c.t, "a tick has made a job", func() bool {
		harness.Must(c.t, json.Unmarshal([]byte(c.Run("schedule", "show", "pulse", "--json")), &schedule))
		return schedule.LastJob != ""
	}, true)
	c.Run("schedule", "pause", "pulse")
	scenario.ExpectEqual(c.t, "its output", c.goWith(c.release, "job", "output", schedule.LastJob).Expect(0).Stdout, "pulse\n")

	ann := "--key=" + c.kept.userKey
	c.Set("users.max-slots=ann=0")
	capped := c.goWith(c.release, "submit", ann, "--", "true").Expect(0)
	job := strings.TrimSpace(capped.Stdout)
	if why := c.Run("job", "why", job); !strings.Contains(why, "users.max-slots") {
		c.t.Errorf("a job from the release's command line is not capped:\n%s", why)
	}
	c.Run("cluster", "config", "unset", "users.max-slots")
	c.Run("job", "wait", job)
	if usage := c.Run("usage", "--user", "ann"); !strings.Contains(usage, "\nann,1,") {
		c.t.Errorf("want one job of ann in the usage:\n%s", usage)
	}
}
