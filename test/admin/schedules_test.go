package admin_test

import (
	"testing"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/test/scenario"
)

// A client repeats a call whose answer a failover has swallowed, with the same request id.
func TestRepeatedScheduleCallsDoNoHarm(t *testing.T) {
	t.Parallel()
	const (
		add   = `{"name": "leap", "timetable": {"cron": "0 0 29 2 *"}, "spec": {"command": ["dHJ1ZQ=="]}}`
		named = `{"schedule": "leap"}`
		run   = `{"schedule": "leap", "idempotencyKey": "by hand"}`
	)
	s := startScene(t, 3, 0)
	ann, n := s.caller(s.AddUser("ann", identity.User)), s.Followers()[0]
	send := func(id, code, procedure, request string) {
		t.Helper()
		ann.header.Set("Drover-Request-Id", id)
		ann.expect(code, n, "Schedules/"+procedure, request)
	}
	expectPaused := func(want string) {
		t.Helper()
		detail, err := s.Client().Schedule(t.Context(), "ann/leap")
		if err != nil || detail.Schedule.Paused != want {
			t.Fatalf("want a schedule with paused %q, and got %v, %v", want, detail, err)
		}
	}

	send("add", ok, "AddSchedule", add)
	send("pause", ok, "PauseSchedule", named)
	send("resume", ok, "ResumeSchedule", named)
	send("run", ok, "RunSchedule", run)
	s.ExpectToLead(n)
	send("add", ok, "AddSchedule", add)
	send("another add", "failed_precondition", "AddSchedule", add)
	send("pause", ok, "PauseSchedule", named)
	expectPaused("")
	send("run", ok, "RunSchedule", run)

	send("remove", ok, "RemoveSchedule", named)
	send("remove", ok, "RemoveSchedule", named)
	send("run", ok, "RunSchedule", run)
	send("add", ok, "AddSchedule", add)
	send("another remove", "not_found", "RemoveSchedule", named)
	send("add anew", ok, "AddSchedule", add)
	send("remove", ok, "RemoveSchedule", named)
	expectPaused("")
	scenario.ExpectEqual(t, "the number of jobs", len(s.Jobs()), 1)
}
