package ui_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/node/client"
	"github.com/drover/drover/node/jobspec"
	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

func TestSchedulesAndUsage(t *testing.T) {
	t.Parallel()
	const path, evil = "/schedules/ann/leap", `<img src=x>`
	s := startSite(t, 1)
	s.expect("/schedules", "No schedules yet")
	s.expect("/usage", "Nobody has used")

	annsKey := s.AddUser("ann", identity.User)
	ann, bob := s.launch("--key", annsKey), s.launch("--key", s.AddUser("bob", identity.User))
	s.Run("schedule", "add", "leap", "--key", annsKey, "--cron", "0 2 29 2 *", "--zone", "Europe/Paris", "--env", "PASSWORD=hunter2", "--name", evil, "--", "echo", evil)
	s.expect("/schedules", "leap ann active 0 2 29 2 * Europe/Paris", "-02-29 02:00:00 CET")
	s.expect("/schedules?user=bob", "No schedule matches")
	bob.expect(path, "job name "+evil, "variables PASSWORD", "!hunter2", "!Pause…")
	if strings.Contains(bob.Get(path).Body, evil) {
		t.Errorf("%s has a user's markup", path)
	}
	for _, action := range []string{"/pause", "/resume", "/run", "/remove"} {
		bob.expectCode(path+action, http.StatusForbidden, "another --key")
		bob.post(path+action, nil, http.StatusForbidden)
	}

	ann.post(ann.link(path, "pause"), nil, http.StatusSeeOther)
	s.expect(path, "leap paused", "paused by ann, so no tick makes a job", "schedule ann/leap paused (ann)")
	form := url.Values{"key": {ann.find(ann.link(path, "run"), `name="key" value="(\w+)"`)}}
	job := ann.post(path+"/run", form, http.StatusSeeOther)
	scenario.ExpectEqual(t, "the job of a form that is sent again", ann.post(path+"/run", form, http.StatusSeeOther), job)
	scenario.ExpectEqual(t, "the last job", s.link(path, "last"), job)
	s.await(s.link(path, "jobs"), evil, "succeeded")
	ann.post(ann.link(path, "resume"), nil, http.StatusSeeOther)
	s.expect(path, "leap active", "!no tick makes")
	for range 2 {
		ann.post(path+"/remove", nil, http.StatusSeeOther)
	}
	s.expectCode(path, http.StatusNotFound, "ann has no schedule")

	s.expect("/usage", "ann 1 0.00 100% 0.00 0.00", "All users 1", "Counted from")
	s.expect("/usage?since=all", "ann 1", "!Counted from")
	s.expectCode("/usage?since=soon", http.StatusBadRequest, "such as 12h")

	var adds errgroup.Group
	for i, admin := 0, s.Client(); i <= 100; i++ {
		adds.Go(func() error {
			_, err := admin.AddSchedule(t.Context(), client.NewSchedule{Name: fmt.Sprintf("s%03d", i), Cron: "@every 1w", Job: jobspec.New("true")})
			return err
		})
	}
	harness.Must(t, adds.Wait())
	s.expect("/schedules", "s000", "s099", "!s100")
	s.expect(s.link("/schedules", "next"), "s100", "!s099", "First")
}
