package admin_test

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/test/harness"
	"github.com/drover/drover/test/scenario"
)

// Who may make a call. A viewer reads, but not output or logs. A user also submits, and
// controls and reads their own jobs. An admin does all that people do, and a daemon's
// key only that daemon's work.
const (
	admins      = "admin founder"
	ownerOnly   = "owner " + admins
	users       = "other " + ownerOnly
	readers     = "viewer " + users
	trackers    = "tasktracker"
	jobtrackers = "jobtracker"
	anyKey      = readers + " " + trackers + " " + jobtrackers
)

// A rule says who may make a call.
type rule struct {
	procedure, request, allowed string
	// outcome is what those who may are told, if it is not ok.
	outcome string
}

// rules are tried in order. JOB is the owner's, and its task 1 is running. The schedule alice/leap is hers too.
var rules = []rule{
	{procedure: "Jobs/GetJob", request: `{"job": "JOB", "withSpec": true}`, allowed: readers},
	{procedure: "Jobs/ListJobs", request: `{"all": true}`, allowed: readers},
	{procedure: "Jobs/SurveyJobs", request: `{}`, allowed: readers},
	{procedure: "Jobs/ListJobEvents", request: `{"job": "JOB"}`, allowed: readers},
	{procedure: "Jobs/ListTasks", request: `{"job": "JOB"}`, allowed: readers},
	{procedure: "Jobs/ListTasks", request: `{"job": "JOB", "withOutput": true}`, allowed: ownerOnly},
	{procedure: "Jobs/GetTask", request: `{"job": "JOB", "number": 1}`, allowed: ownerOnly},
	{procedure: "Jobs/ReadOutput", request: `{"job": "JOB", "number": 1, "stream": "STDOUT"}`, allowed: ownerOnly},
	{procedure: "Jobs/ReadOutput", request: `{"job": "JOB", "number": 1, "stream": "STDERR"}`, allowed: ownerOnly},
	{procedure: "Jobs/ReportDelivery", request: `{"job": "JOB"}`, allowed: ownerOnly},
	{procedure: "Jobs/ExplainJob", request: `{"job": "JOB"}`, allowed: readers},
	{procedure: "Jobs/UpdateJob", request: `{"job": "JOB", "change": {"priority": "LOW"}}`, allowed: ownerOnly},
	{procedure: "Jobs/RetryJob", request: `{"job": "JOB", "idempotencyKey": "k"}`, allowed: ownerOnly, outcome: "failed_precondition"},
	{procedure: "Jobs/PlanRetry", request: `{"job": "JOB"}`, allowed: ownerOnly, outcome: "failed_precondition"},
	{procedure: "Jobs/SignalJob", request: `{"job": "JOB", "signal": "WINCH"}`, allowed: ownerOnly},
	{procedure: "Jobs/RequeueJob", request: `{"job": "JOB", "number": 99}`, allowed: ownerOnly, outcome: "not_found"},
	{procedure: "Jobs/KillTask", request: `{"job": "JOB", "number": 1, "attempt": 0}`, allowed: ownerOnly},
	{procedure: "Jobs/KillTask", request: `{"job": "JOB", "number": 1}`, allowed: ownerOnly},
	{procedure: "Jobs/KillJob", request: `{"job": "JOB"}`, allowed: ownerOnly},
	{procedure: "Jobs/PutChunk", request: `{"chunk": {"data": "eA=="}}`, allowed: users},
	{procedure: "Jobs/Submit", request: submitTrue, allowed: users},

	{procedure: "Schedules/PreviewTicks", request: `{"cron": "@daily"}`, allowed: readers},
	{procedure: "Schedules/ListSchedules", allowed: readers},
	{procedure: "Schedules/GetSchedule", request: `{"schedule": "alice/leap"}`, allowed: readers},
	{procedure: "Schedules/AddSchedule", request: `{"name": "a b"}`, allowed: users, outcome: "invalid_argument"},
	{procedure: "Schedules/PauseSchedule", request: `{"schedule": "alice/leap"}`, allowed: ownerOnly},
	{procedure: "Schedules/ResumeSchedule", request: `{"schedule": "alice/leap"}`, allowed: ownerOnly},
	{procedure: "Schedules/RunSchedule", request: `{"schedule": "alice/leap", "idempotencyKey": "by hand"}`, allowed: ownerOnly},
	{procedure: "Schedules/RemoveSchedule", request: `{"schedule": "alice/none"}`, allowed: ownerOnly, outcome: "not_found"},
	{procedure: "Usage/GetUsage", allowed: readers},

	{procedure: "Cluster/Leader", allowed: anyKey},
	{procedure: "Cluster/Status", allowed: readers},
	{procedure: "Cluster/ListTrackers", allowed: readers},
	{procedure: "Cluster/GetTracker", request: `{"name": "t1"}`, allowed: readers},
	{procedure: "Cluster/GetSafeMode", allowed: readers},
	{procedure: "Cluster/ListSettings", allowed: readers},
	{procedure: "Cluster/ListEvents", allowed: readers},
	{procedure: "Cluster/OkToStop", request: `{"names": ["jt1"]}`, allowed: readers},
	{procedure: "Cluster/DrainTrackers", request: `{"name": "t1", "now": true}`, allowed: admins},
	{procedure: "Cluster/ResumeTrackers", request: `{"name": "t1"}`, allowed: admins},
	{procedure: "Cluster/ForgetTracker", request: `{"name": "t1"}`, allowed: admins, outcome: "failed_precondition"},
	{procedure: "Cluster/SetSafeMode", request: `{"on": true}`, allowed: admins},
	{procedure: "Cluster/SetSetting", request: `{"key": "hosts.exclude", "value": "elsewhere"}`, allowed: admins},
	{procedure: "Cluster/Check", allowed: admins},
	{procedure: "Cluster/Backup", allowed: admins},
	{procedure: "Cluster/Restore", request: `{"token": "0123456789abcdef"}`, allowed: admins, outcome: "failed_precondition"},
	{procedure: "Cluster/RemoveJobtracker", request: `{"name": "jt9"}`, allowed: admins, outcome: "not_found"},
	{procedure: "Cluster/Transfer", request: `{"to": "LEADER"}`, allowed: admins},

	{procedure: "Users/AddUser", request: `{"name": "new", "role": "admin", "publicKey": "PUBLIC"}`, allowed: admins},
	{procedure: "Users/ListUsers", allowed: admins},
	{procedure: "Users/UpdateUser", request: `{"name": "spare", "account": "spare"}`, allowed: admins},
	{procedure: "Users/GetTaskIdentities", allowed: users},
	{procedure: "Users/RevokeUser", request: `{"name": "spare"}`, allowed: admins},

	{procedure: "Work/Heartbeat", allowed: trackers, outcome: "invalid_argument"},
	{procedure: "Work/GetChunk", allowed: trackers, outcome: "not_found"},
	{procedure: "Work/ListWinners", allowed: trackers},
	{procedure: "Work/ReportEviction", request: `{"tracker": "t1"}`, allowed: trackers},
	{procedure: "Replica/Digest", request: `{"index": 1}`, allowed: jobtrackers, outcome: "failed_precondition"},
	{procedure: "Replica/ListCatalog", allowed: jobtrackers},
	{procedure: "Replica/ReadRecord", allowed: jobtrackers, outcome: "data_loss"},
	{procedure: "Spool/Read", request: `{"attempt": {}}`, allowed: jobtrackers},
	{procedure: "Spool/Measure", allowed: jobtrackers},
	{procedure: "Spool/Append", allowed: trackers},
}

const submitTrue = `{"idempotencyKey": "once", "spec": {"command": ["dHJ1ZQ=="]}}`

// expected returns what a call must come to, and whether it is the caller's to make there.
func (r rule) expected(who string, atTracker bool) (code string, allowed bool) {
	servedHere := atTracker == strings.HasPrefix(r.procedure, "Spool/")
	switch {
	case who == "keyless" || who == "foreign":
		return hungUpOn, false
	case !servedHere && (!atTracker || who == "jobtracker"):
		return noRoute, false
	case !servedHere || !slices.Contains(strings.Fields(r.allowed), who):
		return denied, false
	default:
		return cmp.Or(r.outcome, ok), true
	}
}

func TestEveryCallHasARule(t *testing.T) {
	ruled := map[string]bool{}
	for _, r := range rules {
		ruled[r.procedure] = true
	}
	scenario.ExpectEqual(t, "the calls that have a rule", slices.Sorted(maps.Keys(ruled)), slices.Sorted(maps.Keys(procedures())))
}

func TestEveryCallWithEveryKey(t *testing.T) {
	t.Parallel()
	s := startScene(t, 3, 1)
	foreign := filepath.Join(s.Dir, "foreign")
	s.Run("init", foreign)
	ownerKey := s.AddUser("alice", identity.User)
	callers := map[string]*caller{
		"viewer":      s.caller(s.AddUser("vera", identity.Viewer)),
		"owner":       s.caller(ownerKey),
		"other":       s.caller(s.AddUser("bob", identity.User)),
		"admin":       s.caller(s.AddUser("ada", identity.Admin)),
		"revoked":     s.caller(s.AddUser("rex", identity.Admin)),
		"founder":     s.caller(s.KeyFile(identity.Admin)),
		"tasktracker": s.caller(s.KeyFile(identity.Tasktracker)),
		"jobtracker":  s.caller(s.KeyFile(identity.Jobtracker)),
		"foreign":     s.caller(filepath.Join(foreign, "admin.key")),
		"keyless":     s.caller(""),
	}
	s.AddUser("spare", identity.User)
	s.Run("user", "revoke", "rex")
	job := s.Submit(s.Sweep(1, "--key", ownerKey)...)
	s.Run("schedule", "add", "leap", "--cron", "0 0 29 2 *", "--key", ownerKey, "--", "true")
	s.Ledger.Wait(1)
	s.Check() // so the follower knows of the revocation

	application, err := identity.Apply()
	harness.Must(t, err)
	leader, follower, tracker := s.Leader(), s.Followers()[0], s.Trackers[0]
	fill := strings.NewReplacer("JOB", job, "LEADER", leader.Name, "PUBLIC", base64.StdEncoding.EncodeToString(application.PublicKey))
	try := func(thoseAllowed bool) {
		for _, r := range rules {
			for who, c := range callers {
				for where, n := range map[string]*harness.Node{"the leader": leader, "a follower": follower, "a tracker": tracker} {
					want, allowed := r.expected(who, n == tracker)
					if allowed != thoseAllowed {
						continue
					}
					request := fill.Replace(cmp.Or(r.request, "{}"))
					got := c.call(n, r.procedure, request)
					// A revoked key's connection may be cut before it is told why.
					if got.code != want && (who != "revoked" || got.code != hungUpOn) {
						t.Errorf("%s %s by %s at %s: want %s, got %s: %.300s", r.procedure, request, who, where, want, got.code, got.body)
					}
				}
			}
		}
	}

	before := len(s.acts())
	try(false)
	if acts := s.acts()[before:]; len(acts) > 0 || len(s.Jobs()) > 1 {
		t.Fatalf("calls that were refused left the events %v and the jobs %v", acts, s.Jobs())
	}
	s.ExpectAttempts(job, "RUNNING on t1")
	try(true)
}

// A follower names the caller in a header when it forwards a call.
func TestOnlyAJobtrackerSpeaksForAnother(t *testing.T) {
	t.Parallel()
	s := startScene(t, 3, 0)
	alice := s.AddUser("alice", identity.User)
	claiming := func(keyFile, name, role string) *caller {
		c := s.caller(keyFile)
		c.header.Set("Drover-Caller", url.Values{"name": {name}, "role": {role}}.Encode())
		return c
	}
	leader := s.Leader()
	for i, n := range []*harness.Node{leader, s.Followers()[0]} {
		for _, keyFile := range []string{alice, s.KeyFile(identity.Tasktracker)} {
			claiming(keyFile, "admin", "admin").expect(denied, n, "Users/ListUsers", "{}")
			claiming(keyFile, "jobtracker", "jobtracker").expect(denied, n, "Replica/ListCatalog", "{}")
		}
		claiming(alice, "admin", "admin").expect(ok, n, "Jobs/Submit", strings.Replace(submitTrue, "once", fmt.Sprint(i), 1))
		job, err := s.Client().Job(t.Context(), fmt.Sprint(i+1))
		harness.Must(t, err)
		scenario.ExpectEqual(t, "the user of a job sent to "+n.Name, job.User, "alice")
	}

	claiming(s.KeyFile(identity.Jobtracker), "admin", "admin").expect(ok, leader, "Users/ListUsers", "{}")
	claiming(s.KeyFile(identity.Jobtracker), "unknown", "admin").expect(denied, leader, "Users/ListUsers", "{}")
}
