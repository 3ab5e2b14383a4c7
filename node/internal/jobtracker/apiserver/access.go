package apiserver

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/node/api"
)

// callerHeader names the original caller of a call that a follower forwards. It is trusted only
// on a connection from a jobtracker.
const callerHeader = "Drover-Caller"

// The sets of roles that may make a call. Each lists its least privileged role first, which is
// the one that a refusal suggests.
var (
	admins      = []identity.Role{identity.Admin}
	submitters  = []identity.Role{identity.User, identity.Admin}
	readers     = []identity.Role{identity.Viewer, identity.User, identity.Admin}
	everyone    = append(slices.Clone(readers), identity.Tasktracker, identity.Jobtracker)
	trackers    = []identity.Role{identity.Tasktracker}
	jobtrackers = []identity.Role{identity.Jobtracker}
)

// allowed says who may call each procedure. Nobody may call one that is not here.
// Those that read a job's output or end its work also call requireOwner.
var allowed = map[string][]identity.Role{
	api.JobsGetJobProcedure:         readers,
	api.JobsListJobsProcedure:       readers,
	api.JobsSurveyJobsProcedure:     readers,
	api.JobsListTasksProcedure:      readers,
	api.JobsListJobEventsProcedure:  readers,
	api.JobsExplainJobProcedure:     readers,
	api.JobsUpdateJobProcedure:      submitters,
	api.JobsRetryJobProcedure:       submitters,
	api.JobsPlanRetryProcedure:      submitters,
	api.JobsSignalJobProcedure:      submitters,
	api.JobsRequeueJobProcedure:     submitters,
	api.JobsPutChunkProcedure:       submitters,
	api.JobsSubmitProcedure:         submitters,
	api.JobsKillJobProcedure:        submitters,
	api.JobsKillTaskProcedure:       submitters,
	api.JobsGetTaskProcedure:        submitters,
	api.JobsReadOutputProcedure:     submitters,
	api.JobsReportDeliveryProcedure: submitters,

	api.ClusterLeaderProcedure:           everyone,
	api.ClusterStatusProcedure:           readers,
	api.ClusterListTrackersProcedure:     readers,
	api.ClusterGetTrackerProcedure:       readers,
	api.ClusterGetSafeModeProcedure:      readers,
	api.ClusterOkToStopProcedure:         readers,
	api.ClusterListSettingsProcedure:     readers,
	api.ClusterListEventsProcedure:       readers,
	api.ClusterDrainTrackersProcedure:    admins,
	api.ClusterResumeTrackersProcedure:   admins,
	api.ClusterForgetTrackerProcedure:    admins,
	api.ClusterSetSafeModeProcedure:      admins,
	api.ClusterTransferProcedure:         admins,
	api.ClusterCheckProcedure:            admins,
	api.ClusterRemoveJobtrackerProcedure: admins,
	api.ClusterSetSettingProcedure:       admins,
	api.ClusterBackupProcedure:           admins,
	api.ClusterRestoreProcedure:          admins,

	api.UsersAddUserProcedure:           admins,
	api.UsersListUsersProcedure:         admins,
	api.UsersRevokeUserProcedure:        admins,
	api.UsersUpdateUserProcedure:        admins,
	api.UsersGetTaskIdentitiesProcedure: submitters,

	api.SchedulesGetScheduleProcedure:    readers,
	api.SchedulesListSchedulesProcedure:  readers,
	api.SchedulesPreviewTicksProcedure:   readers,
	api.SchedulesAddScheduleProcedure:    submitters,
	api.SchedulesPauseScheduleProcedure:  submitters,
	api.SchedulesResumeScheduleProcedure: submitters,
	api.SchedulesRemoveScheduleProcedure: submitters,
	api.SchedulesRunScheduleProcedure:    submitters,

	api.UsageGetUsageProcedure: readers,

	api.WorkHeartbeatProcedure:      trackers,
	api.WorkGetChunkProcedure:       trackers,
	api.WorkListWinnersProcedure:    trackers,
	api.WorkReportEvictionProcedure: trackers,

	api.ReplicaDigestProcedure:      jobtrackers,
	api.ReplicaListCatalogProcedure: jobtrackers,
	api.ReplicaReadRecordProcedure:  jobtrackers,
}

// A caller is the identity behind a call, whether it called us directly or a follower forwarded
// it.
type caller struct {
	identity.Identity
	forwarded bool
}

type callerKey struct{}

func callerIn(ctx context.Context) caller {
	c, _ := ctx.Value(callerKey{}).(caller)
	return c
}

func callerOf(r *http.Request) caller {
	peer, claim := identity.OfPeer(r.TLS), r.Header.Get(callerHeader)
	if peer.Role != identity.Jobtracker || claim == "" {
		return caller{Identity: peer}
	}
	fields, _ := url.ParseQuery(claim) // what does not parse has no role
	expires, _ := strconv.ParseInt(fields.Get("expires"), 10, 64)
	return caller{identity.Identity{
		Name: fields.Get("name"), Role: identity.Role(fields.Get("role")), Fingerprint: fields.Get("key"), Expires: time.Unix(expires, 0),
	}, true}
}

func (c caller) header() string {
	return url.Values{
		"name": {c.Name}, "role": {string(c.Role)}, "key": {c.Fingerprint}, "expires": {strconv.FormatInt(c.Expires.Unix(), 10)},
	}.Encode()
}

func denied(format string, args ...any) error {
	return connect.Errorf(connect.CodePermissionDenied, format, args...)
}

// authorise checks the caller's role, and that its key is not known to be revoked. Any
// jobtracker can do this, even one whose state is out of date. The leader also calls
// checkIssued.
func (s *Server) authorise(who caller, procedure string) error {
	if err := s.checkNotRevoked(who.Identity); err != nil {
		return err
	}
	roles := allowed[procedure]
	if len(roles) == 0 {
		return connect.Errorf(connect.CodeUnimplemented, "jobtracker %s has no call %.100q; it may need an upgrade", s.Name, procedure)
	} else if !slices.Contains(roles, who.Role) {
		return denied("permission denied: %s has the role %s, and this needs the role %s; use a key that has it", who.Name, who.Role, roles[0])
	}
	return nil
}

func (s *Server) checkNotRevoked(who identity.Identity) error {
	if who.IsFounding() {
		return nil
	}
	if by := s.FSM.View().User(who.Fingerprint).GetRevokedBy(); by != "" {
		return denied("this key of %s was revoked by %s; ask an admin for a new one", who.Name, by)
	}
	return nil
}

// checkIssued refuses a key that the cluster has no record of, such as one issued after the
// backup that was restored: nobody could revoke such a key. It also refuses suspended and
// revoked keys. Only the leader may call it, since a follower may not have heard of a new key
// yet.
func (s *Server) checkIssued(who identity.Identity) error {
	if who.IsFounding() {
		return nil
	}
	if user := s.FSM.View().User(who.Fingerprint); user == nil || user.Name != who.Name || user.Role != string(who.Role) {
		return denied("this cluster has no record of this key of %s; ask an admin to run `drover user add %[1]s`", who.Name)
	}
	if view := s.FSM.View(); view.KeySuspended(who.Fingerprint) && view.User(who.Fingerprint).RevokedBy == "" {
		return denied("the cluster was %s, and refuses users' keys until an admin has checked them and run `drover cluster safemode leave`; an admin can use admin.key", view.SafeMode())
	}
	return s.checkNotRevoked(who)
}

// requireOwner refuses every caller but the job's user and admins. action completes the error
// message, as in "kill it".
func requireOwner(ctx context.Context, j job, action string) error {
	switch who := callerIn(ctx); {
	case who.Role == identity.Admin, who.Role == identity.User && who.Name == j.User:
		return nil
	case who.Role == identity.User:
		return denied("permission denied: %s belongs to %s, and only they or an admin may %s", j.ID(), j.User, action)
	default:
		return denied("permission denied: %s has the role %s, and may not %s", who.Name, who.Role, action)
	}
}
