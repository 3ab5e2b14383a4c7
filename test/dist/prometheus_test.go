package dist

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
)

// A prometheus is a real one that scrapes a cluster's jobtrackers. It has the shipped rules, but none waits
// for more than a second before it fires.
type prometheus struct {
	t    *testing.T
	addr string
	seen map[string]bool // the alerts that have been expected
}

func startPrometheus(t *testing.T, c *harness.Cluster, rules string) *prometheus {
	var targets []string
	for _, n := range c.Jobtrackers {
		targets = append(targets, n.MetricsAddr)
	}
	for name, text := range map[string]string{
		"rules.yml": regexp.MustCompile(`for: \w+`).ReplaceAllString(rules, "for: 1s"),
		"prometheus.yml": fmt.Sprintf(`global: {scrape_interval: 500ms, evaluation_interval: 250ms}
rule_files: [rules.yml]
scrape_configs: [{job_name: drover, static_configs: [{targets: ["%s"]}]}]`, strings.Join(targets, `", "`)),
	} {
		harness.Must(t, os.WriteFile(filepath.Join(c.Dir, name), []byte(text), 0o600))
	}
	p := &prometheus{t, harness.ReserveAddr(t), map[string]bool{}}
	c.Spawn(exec.Command("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb", "--web.listen-address="+p.addr))
	return p
}

// query returns the alertname, or "", of each series that an expression gives now, sorted.
func (p *prometheus) query(expression string) (names []string, err error) {
	client := http.Client{Timeout: harness.Patience}
	response, err := client.PostForm("http://"+p.addr+"/api/v1/query", url.Values{"query": {expression}})
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	var answer struct {
		Status, Error string
		Data          struct {
			Result []struct{ Metric struct{ Alertname string } }
		}
	}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || answer.Status != "success" {
		return nil, fmt.Errorf("%s: %s %s (%w)", expression, response.Status, answer.Error, err)
	}
	for _, series := range answer.Data.Result {
		names = append(names, series.Metric.Alertname)
	}
	slices.Sort(names)
	return names, nil
}

// await waits until an expression gives series with exactly these names.
func (p *prometheus) await(expression string, want ...string) {
	p.t.Helper()
	harness.Eventually(p.t, func() error {
		got, err := p.query(expression)
		if err == nil && !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			err = fmt.Errorf("%s gives %q, want %q", expression, got, want)
		}
		return err
	})
}

// awaitAlerts waits until these alerts fire, and no others.
func (p *prometheus) awaitAlerts(want ...string) {
	p.t.Helper()
	p.await(`count by (alertname) (ALERTS{alertstate="firing"})`, want...)
	for _, name := range want {
		p.seen[name] = true
	}
}

// awaitSteady waits until a gauge has been above 0 for long enough to fire any alert that it meets.
func (p *prometheus) awaitSteady(gauge string) {
	p.t.Helper()
	p.await(fmt.Sprintf("max(%s > 0 and %[1]s offset 3s > 0)", gauge), "")
}

func TestEveryAlertFiresOnARealCluster(t *testing.T) {
	distFolder(t)
	t.Parallel()
	c, rules := harness.Start(t, harness.Config{Jobtrackers: 3, Trackers: 4, Metrics: true}), read(t, source(t, alerts))
	p := startPrometheus(t, c, rules)

	// Work that is held, or paused by safe mode, has not stalled.
	job := c.Submit("--hold", "--cpus", "3", "--", "true")
	p.awaitSteady("drover_tasks_pending")
	p.awaitAlerts()
	c.Run("cluster", "safemode", "enter")
	p.awaitAlerts("DroverSafeMode")
	c.Run("job", "update", job, "--release")
	p.awaitSteady("drover_tasks_ready")
	p.awaitAlerts("DroverSafeMode")
	c.Run("cluster", "safemode", "leave")
	p.awaitAlerts("DroverWorkStalled") // no tracker has three slots
	c.Run("job", "kill", job)

	c.Set("state.max-bytes=1MiB")
	job = c.Submit("--hold", "--array", "1-5100", "--", "true")
	p.awaitAlerts("DroverStateNearlyFull")
	c.Set("state.max-bytes=1GiB", "history.dir=file://"+c.Dir+"/keys/ca.pem/history")
	c.Run("job", "kill", job)
	firing := []string{"DroverHistoryFailing"}
	p.awaitAlerts(firing...)

	c.Set("tracker.grace=1s", "tracker.expiry=2s")
	harness.Kill(c.Trackers...)
	firing = append(firing, "DroverTrackersExpiring")
	p.awaitAlerts(append(firing, "DroverTrackerLost")...)
	for _, tracker := range c.Trackers {
		c.Run("tracker", "forget", tracker.Name)
	}

	followers := c.Followers()
	harness.Kill(followers[0])
	firing = append(firing, "DroverDaemonDown")
	p.awaitAlerts(append(firing, "DroverNoRedundancy", "DroverJobtrackerBehind")...)
	harness.Kill(followers[1])
	p.awaitAlerts(append(firing, "DroverNoLeader")...)

	// Keys last for ten years, so this rule is evaluated as if that were nearly over.
	expiring := regexp.MustCompile(`alert: DroverKeyExpiring\s+expr: (.*)`).FindStringSubmatch(rules)[1]
	p.await(strings.Replace(expiring, "time()", "(time() + (10 * 365 - 31) * 86400)", 1))
	p.await(strings.Replace(expiring, "time()", "(time() + (10 * 365 - 29) * 86400)", 1), "")
	p.seen["DroverKeyExpiring"] = true

	for _, rule := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(rules, -1) {
		if !p.seen[rule[1]] {
			t.Errorf("nothing here sets off %s", rule[1])
		}
	}
}
