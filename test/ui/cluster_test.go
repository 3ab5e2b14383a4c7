package ui_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

var formField = regexp.MustCompile(`<input type="(hidden|checkbox)" name="(\w+)" value="([^"]*)"`)

// confirm sends the form on a page with some boxes ticked, and returns where that leads.
func (s *site) confirm(path string, ticked ...string) string {
	s.t.Helper()
	form := url.Values{}
	for _, field := range formField.FindAllStringSubmatch(s.Get(path).Body, -1) {
		if field[1] == "hidden" || slices.Contains(ticked, field[2]) {
			form.Set(field[2], field[3])
		}
	}
	return s.post(s.find(path, `method="post" action="([^"]*)"`), form, http.StatusSeeOther)
}

func TestTrackersAreDrainedAndResumed(t *testing.T) {
	t.Parallel()
	c := harness.New(t, harness.Config{Jobtrackers: 1, Trackers: 3, TrackerFlags: []string{"--host", "big", "--rack", "/west"}})
	c.Trackers[2].Flags = append(c.Trackers[2].Flags, "--host", "t1", "--rack", "/east") // which is also a tracker's name
	c.StartAll()
	s := (&site{Cluster: c, t: t}).launch()
	job := s.Submit("--array", "1-6", "--", "sleep", "600")
	s.await("/trackers", "/west 1 host · 4 of 4 slots in use", "big t1 active")
	s.expect("/trackers/t2", job, "Slots 2 in use, of 2", "Tasks run as "+harness.UserName(t)+", for all users", "Limits held by sampling")
	s.expect("/", "Slots in use 6 of 6 3 trackers", "admin 6 of 6", "Results two copies, on 2 hosts")

	s.expect("/trackers/t1/drain", "Drain every tracker on big")
	scenario.ExpectEqual(t, "where a drain from the list leads", s.confirm("/trackers/t1/drain", "host"), "/trackers")
	s.expect("/trackers", "t1 draining", "t2 draining", "drained by admin", "t3 active")
	scenario.ExpectEqual(t, "where one from a tracker's page leads", s.confirm(s.link("/trackers/t3", "drain")), "/trackers/t3")
	s.expect("/", "Slots in use 6 of 6, 0 usable")

	s.confirm(s.link("/trackers/t3", "end"))
	s.await("/trackers/t3", "t3 drained", "!End its tasks")
	s.await("/", "1 warning", "no tracker can run", "Slots in use 4 of 6")
	s.expect("/trackers/t1/resume", "t1 may take work again", "Resume every tracker on big")
	s.confirm("/trackers/t1/resume", "host")
	s.expect("/trackers", "t1 active", "t2 active", "t3 drained")

	s.Trackers[2].Stop()
	s.await("/trackers", "when they return t3", "!lost")
	s.expect("/trackers/t3/resume", "it is absent", "!may take work", "!every tracker")
	s.confirm("/trackers/t3/resume")
	s.expect("/trackers", "t1 active", "!t3")
}

func TestAnUnhealthyTrackerSaysAllOfWhy(t *testing.T) {
	t.Parallel()
	fault, script := "ERROR "+strings.Repeat("a", 400)+" the disk is /dev/sdq "+strings.Repeat("z", 400), filepath.Join(t.TempDir(), "health")
	s := startSite(t, 0)
	// A shell writes the script, since a file that this process had open for writing could not be run while it forks.
	s.Spawn(exec.Command("sh", "-c", `printf '#!/bin/sh\necho %s\n' "$0" >"$1" && chmod +x "$1"`, fault, script)).Expect(0)
	tracker := s.AddTracker()
	tracker.Flags = append(tracker.Flags, "--health-script", script)
	tracker.Start()
	for _, path := range []string{"/", "/trackers", "/trackers/t1"} {
		s.await(path, fault, "1 warning")
	}
	s.confirm("/trackers/t1/drain")
	s.expect("/trackers/t1/resume", "it takes no work while it is unhealthy", "!may take work")
}

func TestQueuedTasksTakeNoSlots(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	s.Submit("--array", "1-1000000", "--", "true")
	for path, pattern := range map[string]string{
		"/":            `Slots in use 2 of 2 .* Running tasks 2 [1-9]\d* queued, .* admin 2 of 2 2 1 1 [1-9]\d* `,
		"/trackers":    `2 of 2 slots in use .* 2 / 2 [1-9]\d* just now`,
		"/trackers/t1": ` admin queued .* Slots 2 in use, of 2 Queued [1-9]`,
	} {
		harness.Eventually(t, func() error {
			if text := textOf(s.Get(path)); !regexp.MustCompile(pattern).MatchString(text) {
				return fmt.Errorf("%s does not match %s: %s", path, pattern, text)
			}
			return nil
		})
	}
	s.Run("job", "kill", "1")
}

func TestALostTrackerStaysInSight(t *testing.T) {
	t.Parallel()
	s := startSite(t, 1)
	s.expect("/", "healthy", "Last backup none")
	s.Run("cluster", "backup", filepath.Join(s.Dir, "backup"))
	s.expect("/", "s ago, at 20", "!Last backup none")

	harness.Kill(s.Trackers[0])
	s.Set("tracker.grace=3s", "tracker.expiry=4s")
	job := s.Submit("--array", "1-40", "--", "true")
	harness.Eventually(t, func() error {
		s.expect("/", "!UDP", "!No trackers yet")
		return s.check("/", http.StatusOK, "tracker t1 was lost", "1 lost", "no tracker can run "+job, "No tracker is running")
	})
	s.expect("/jobs", "2 warnings", "!healthy")
	s.expect("/trackers", "t1 lost lost at ", "silent for", "drover tracker forget NAME", "!No trackers yet", "!not in gossip")
	s.expect("/trackers/t1", "Tracker t1 lost", "silent for", "drover tracker forget t1", "!Last heartbeat")
	s.expect(s.link("/trackers/t1", "events"), "tracker t1 lost", "tracker t1 joined", "!tracker.grace")

	s.Run("job", "kill", job)
	s.Run("tracker", "forget", "t1")
	s.expect("/trackers", "healthy", "No tracker is running", "!t1 lost")
}

func TestRoutineEventsStayOffTheOverview(t *testing.T) {
	t.Parallel()
	s := startSite(t, 0)
	s.Set("retire.cache=7")
	s.Run("schedule", "add", "nightly", "--cron", "0 0 1 1 *", "--", "true")
	c, nightly := s.Client(), "nightly"
	for range 60 {
		_, err := c.PauseSchedule(t.Context(), nightly)
		harness.Must(t, err)
		_, err = c.ResumeSchedule(t.Context(), nightly)
		harness.Must(t, err)
	}
	s.expect("/", "retire.cache", "!paused")

	all := s.link("/", "all-events")
	s.expect(all, "paused", "!retire.cache", "!Newest")
	s.expect(s.link(all, "older"), "retire.cache", "Newest", "!Older")
	s.expect("/events?show=notable", "retire.cache", "!nightly")
	s.expect("/events?show=routine&q=Retire.Cache", "No event matches")
	s.expect("/events?q=Retire.Cache", "retire.cache", "!nightly")
	s.expect("/events?kind=schedule_added", "nightly", "!retire.cache", "!Older")
	s.expectCode("/events?before=x", http.StatusBadRequest, "is not a")
}

func TestOnlyAnAdminSeesAccounts(t *testing.T) {
	t.Parallel()
	s := startSite(t, 0)
	ann := s.launch("--key", s.AddUser("ann", identity.User))
	s.Run("user", "update", "ann", "--account", "asmith")
	s.expect("/usage", "ann asmith user active")
	ann.expect("/usage", "!asmith")
}

func TestThePagesOutlastTheLeaderAndTellOfAnOutage(t *testing.T) {
	t.Parallel()
	s := (&site{Cluster: harness.Start(t, harness.Config{Jobtrackers: 3, Trackers: 1}), t: t}).launch()
	job := "/jobs/" + s.Submit("--", "sleep", "600")
	s.await("/", "Can still lose 1 jobtracker", "Slots in use 1")

	// A form that is sent during an election waits for that, or else can be sent again.
	insist := func(path string) (next string) {
		harness.Eventually(t, func() error {
			res := s.Send(http.MethodPost, s.WithToken(path), nil)
			if next = res.Header.Get("Location"); next == "" && !strings.Contains(res.Body, "Try again") {
				t.Fatalf("a POST to %s has the status %d: %s", path, res.Code, textOf(res))
			} else if next == "" {
				return errors.New(textOf(res))
			}
			return nil
		})
		return next
	}
	killLeader := func() *harness.Node {
		s.WaitHealthy(1)
		leader := s.Leader()
		harness.Kill(leader)
		return leader
	}
	dead := killLeader()
	s.await(insist(job+"/kill"), "1 killed")
	dead.Start()
	dead = killLeader()
	retry := insist(job + "/retry")
	s.await(retry, "a retry of", "1 running")
	dead.Start()
	dead = killLeader()
	scenario.ExpectEqual(t, "where a second Retry leads under the next leader", insist(job+"/retry"), retry)
	scenario.ExpectEqual(t, "the jobs", len(s.Jobs()), 2)

	second := s.Leader()
	harness.Kill(second)
	harness.Eventually(t, func() error { return s.check(job, http.StatusServiceUnavailable, "no quorum", "!killed") })
	s.expect("/", "No leader", dead.Name+" voter", "!job_", "!healthy", "!Slots in use")
	refused := s.Send(http.MethodPost, s.WithToken("/trackers/t1/drain"), nil)
	if text := textOf(refused); refused.Code != http.StatusServiceUnavailable || !strings.Contains(text, "no quorum") || !strings.Contains(text, "Nothing was done") {
		t.Errorf("a drain during an outage has the status %d: %s", refused.Code, text)
	}

	dead.Start()
	s.await("/", "Can still lose 0 jobtrackers", second.Name+" voter down", "job_", "!No leader")
	s.expect("/trackers", "!drain")
}
