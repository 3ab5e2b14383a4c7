package apiserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/drover/drover/cluster"
	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/jobtracker/leader"
)

const (
	// statusTimeout is how long a follower waits for the leader's view before it
	// gives its own.
	statusTimeout = time.Second
	// gossipDelay is how long a live tracker may take to appear in gossip.
	gossipDelay = 10 * time.Second
	// keyWarningPeriod is how long before a key expires we begin to warn.
	keyWarningPeriod = 90 * 24 * time.Hour
	// slowWrite is the log write latency from which a disk is reported as slow. It allows for two
	// fsyncs of 50 ms, which an otherwise idle spinning disk easily beats.
	slowWrite    = 100 * time.Millisecond
	maxWarnings  = 20
	maxStuckJobs = 3
)

type clusterService struct{ *Server }

func (s clusterService) Leader(context.Context, *api.LeaderRequest) (*api.LeaderResponse, error) {
	leader := s.Cluster.Leader()
	return &api.LeaderResponse{Name: leader.Name, Address: leader.Address}, nil
}

func (s clusterService) Status(ctx context.Context, req *api.StatusRequest) (*api.StatusResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	from := callerIn(ctx)
	if leader := s.Cluster.Leader(); leader.Name != "" && leader.Name != s.Name && !from.forwarded {
		ctx, call := connect.NewClientContext(ctx)
		call.RequestHeader().Set(callerHeader, from.header())
		res, err := api.NewClusterClient(s.Peers.dial(leader)).Status(ctx, req)
		if refusal, ok := errors.AsType[*connect.Error](err); ok && refusal.Code() == connect.CodePermissionDenied {
			return nil, denied("%s", refusal.Message())
		} else if err == nil {
			return res, nil
		}
	}

	trackers, err := s.trackerStatuses(ctx)
	leading := err == nil
	if err := s.checkIssued(from.Identity); leading && err != nil {
		return nil, err
	}
	r := newReport(s.FSM.View())
	r.Term, r.Healthy = s.Cluster.Term(), leading
	members := s.Cluster.Members()
	if leading {
		r.Leader, r.Tolerates = s.Name, uint32(cluster.Tolerates(members))
	} else {
		r.warn("%s", s.whyNoLeader())
	}
	if len(members) > 0 {
		r.Warnings = append(r.Warnings, s.Cluster.Problems()...)
	}
	for _, m := range members {
		r.addJobtracker(m)
	}
	s.reportHistory(r)
	r.checkKey("your key", from.Expires, from.Identity)
	r.warnOfLosses()
	if stuck, err := s.Server.Leader.Stuck(ctx); err == nil {
		r.warnOfStuckWork(stuck)
	}
	for _, t := range trackers {
		r.addTracker(t)
	}
	r.Shares = slices.SortedFunc(maps.Values(r.shares), func(a, b *api.Share) int { return strings.Compare(a.User, b.User) })
	if leading {
		s.reportOutput(r, trackers)
		r.warnOfUpgrade(members, trackers)
		r.explainAccounts(trackers)
	}
	r.warnOfTCPOnly(s.TCPOnly())
	if more := len(r.Warnings) - maxWarnings; more > 0 {
		r.Warnings = append(r.Warnings[:maxWarnings], fmt.Sprintf("and %d more; see `drover tracker list`", more))
	}
	return r.StatusResponse, nil
}

// A report builds a StatusResponse.
type report struct {
	*api.StatusResponse
	view   *fsm.View
	shares map[string]*api.Share // by user
}

func newReport(view *fsm.View) report {
	totals, settings := view.Totals(), view.Settings()
	r := report{view: view, shares: sharesOf(view), StatusResponse: &api.StatusResponse{
		Trackers: uint32(totals.Trackers), Hosts: uint32(totals.Hosts), Slots: uint32(totals.Slots),
		UnfinishedJobs: uint32(totals.UnfinishedJobs), PendingJobs: uint32(totals.PendingJobs),
		RunningTasks: uint64(totals.RunningTasks), PendingTasks: uint64(totals.PendingTasks),
		StateBytes: totals.Bytes, MaxStateBytes: settings.StateMaxBytes, FinishedJobs: uint32(totals.FinishedJobs), RetiredJobs: uint32(totals.RetiredJobs),
		History:  &api.History{Active: settings.HistoryActive, Dir: settings.HistoryDir, Unstored: uint64(totals.UnstoredJobs)},
		SafeMode: describeSafeMode(view), Format: view.Format(), LostTrackers: uint32(totals.LostTrackers), LastBackupMs: view.LastBackupMS(),
	}}
	for name := range view.Drains() {
		if view.Tracker(name) == nil {
			r.AbsentDrained = append(r.AbsentDrained, name)
		}
	}
	if r.SafeMode.On {
		r.warn("the cluster is in safe mode (%s), and takes no jobs and assigns no tasks; end it with `drover cluster safemode leave`", r.SafeMode.Reason)
	}
	if view.KeysSuspended() {
		r.warn("users' keys are refused until safe mode is left; then every key that `drover user list` shows as active works again, so first revoke any that should not work")
	}
	for id, job := range view.UnfinishedJobs(math.MaxUint64) {
		if view.Overruns(job) {
			r.warn("%s starts no more tasks, since its failed attempts have filled state.max-bytes; kill it, or raise that with `drover cluster config set`", id)
		}
	}
	if view.NearBudget() {
		r.warn("jobs hold or have reserved %s of the %s of state.max-bytes, past which submits are refused", humanize.IBytes(totals.Bytes), humanize.IBytes(settings.StateMaxBytes))
	}
	return r
}

func (r report) warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

// checkKey warns of a key that has expired or soon will, and reports whether it is still valid.
func (r report) checkKey(whose string, expires time.Time, holder identity.Identity) bool {
	left, verb := time.Until(expires), "expires"
	if expires.Unix() <= 0 || left > keyWarningPeriod {
		return true
	} else if left <= 0 {
		verb = "expired"
	}
	r.warn("%s %s on %s; %s", whose, verb, expires.UTC().Format(time.DateOnly), holder.HowToRenew())
	return left > 0
}

// initIdentity returns the identity of the key that `drover init` writes for a role.
func initIdentity(role identity.Role) identity.Identity {
	return identity.Identity{Name: string(role), Role: role}
}

func (r report) addJobtracker(m cluster.Member) {
	j := &api.Jobtracker{
		Name: m.Name, Id: m.ID, Address: m.Address, Role: "non-voter", Up: m.Up, CaughtUp: m.CaughtUp, Lag: m.Lag, Version: m.Version, Format: m.Format,
	}
	if m.Name == r.Leader {
		j.Role = "leader"
	} else if m.Voter {
		j.Role = "voter"
	}
	if !m.Heard.IsZero() {
		j.SilentMs = new(time.Since(m.Heard).Milliseconds())
	}
	j.KeyExpiresMs = max(0, m.KeyExpires.UnixMilli())
	r.Jobtrackers = append(r.Jobtrackers, j)

	keyIsGood := r.checkKey("the key of jobtracker "+m.Name, m.KeyExpires, initIdentity(identity.Jobtracker))
	r.Healthy = r.Healthy && (m.CaughtUp && keyIsGood || !m.Voter)
	if m.WriteLatency >= slowWrite && m.Up {
		r.warn("jobtracker %s has a slow disk: a write to its log takes %s, so commits and elections that wait for it are slow; give its --data a disk that is faster or less busy",
			m.Name, m.WriteLatency.Round(10*time.Millisecond))
	}
	switch {
	case r.Leader == "": // only the leader knows the state of the others
	case !m.Up:
		r.warn("jobtracker %s is down, or cannot be reached at %s; start or reconnect it or, if it has lost its data, run `drover cluster remove %[1]s`", m.Name, m.Address)
	case m.Replaying:
		r.warn("jobtracker %s has just started, and is applying its log; wait for it with `drover cluster wait`", m.Name)
	case !m.CaughtUp:
		r.warn("jobtracker %s is %d log entries behind; if that lasts, read its log", m.Name, m.Lag)
	}
}

func (r report) addTracker(status leader.TrackerStatus) {
	use := slotUseOf(r.view, status)
	var used uint32
	for _, a := range use.running {
		slots := uint32(a.Need().Slots)
		r.shareOf(a.id).UsedSlots += slots
		used += slots
	}
	for _, a := range use.queued {
		r.shareOf(a.id).QueuedTasks++
	}
	r.UsedSlots, r.QueuedTasks = r.UsedSlots+used, r.QueuedTasks+uint64(len(use.queued))
	switch t := describeTracker(r.view, status, use); t.State {
	case "silent":
		r.warn("tracker %s has been silent for %s, and will count as lost unless it returns; see its machine", t.Name, status.Liveness.Silent.Truncate(time.Second))
	case "unhealthy":
		r.warn("tracker %s takes no work: %s", t.Name, t.Fault)
	case "active":
		r.UsableSlots += t.Slots
		r.FreeSlots += t.Slots - used
		if !t.InGossip && status.OutOfGossip > gossipDelay {
			r.warn("tracker %s sends heartbeats but is not in gossip; open UDP to and from %s", t.Name, t.Address)
		}
	}
	r.checkKey("the key of tracker "+status.Name, time.UnixMilli(status.KeyExpiresMs), initIdentity(identity.Tasktracker))
}

func (r report) warnOfTCPOnly(daemons []string) {
	for _, name := range daemons {
		r.warn("%s gets no UDP packets, and stays in gossip only over TCP; open UDP to and from its port", name)
	}
}

func (r report) shareOf(running model.AttemptID) *api.Share {
	job, _ := r.view.Job(running.Task.Job)
	return r.shares[job.User]
}

// warnOfLosses gives one warning for all lost trackers, so that a lost rack does not hide every other.
func (r report) warnOfLosses() {
	const named = 5
	var names []string
	for name := range r.view.Losses() {
		if len(names) == named {
			names = append(names, fmt.Sprint(r.LostTrackers-named, " more"))
			break
		}
		names = append(names, name)
	}
	if len(names) == 1 {
		loss := r.view.Loss(names[0])
		r.warn("tracker %s was lost at %s (%s); start it again or, if it is gone for good, run `drover tracker forget %[1]s`", names[0], utc(loss.AtMs), loss.Reason)
	} else if len(names) > 1 {
		r.warn("trackers %s are lost; start them again or, for each that is gone for good, run `drover tracker forget NAME`", english.WordSeries(names, "and"))
	}
}

func (r report) warnOfStuckWork(stuck []fsm.Stuck) {
	if settings := r.view.Settings(); r.Trackers == 0 && len(settings.IncludedHosts)+len(settings.ExcludedHosts) > 0 {
		r.warn("there is no tracker, and hosts.include or hosts.exclude may be refusing them; see `drover cluster config list`")
	}
	for _, s := range stuck[:min(len(stuck), maxStuckJobs)] {
		r.warn("no tracker can run %s: %s", s.Job, s.Reason)
	}
}

func (s *Server) reportHistory(r report) {
	stored, err := s.History.Totals()
	r.History.Jobs, r.History.Bytes = stored.Jobs, stored.Bytes
	if fault := cmp.Or(err, s.Leader.HistoryFault()); fault != nil {
		r.History.Fault = errorText(fault)
		r.warn("the history cannot be stored, so finished jobs stay in memory (%d now): %s", r.History.Unstored, r.History.Fault)
	}
	faults := s.Leader.FollowerFaults()
	for _, j := range r.Jobtrackers {
		if fault := faults[j.Name]; fault != "" {
			j.CaughtUp, r.Healthy = false, r.Healthy && j.Role == "non-voter"
			r.warn("jobtracker %s cannot keep up with the history: %s", j.Name, fault)
		}
	}
}

func (s *Server) reportOutput(r report, trackers []leader.TrackerStatus) {
	r.Output = &api.OutputStatus{Dir: r.view.Settings().OutputDir}
	hosts, copies := map[string]bool{}, 0
	for _, t := range trackers {
		if t.TakesCopies {
			hosts[model.CanonicalHost(t.Host)], copies = true, copies+1
		}
		if t.SoleHolder {
			r.Output.SoleHolders = append(r.Output.SoleHolders, t.Name)
		}
		if t.StaysSoleHolder && r.view.TrackerCount() > 1 {
			r.warn("tracker %s has the only copy of some output, since the others have no room for it; raise output.max-bytes, or add a tracker", t.Name)
		}
		if t.CopyFault != "" {
			r.warn("tracker %s: %s", t.Name, t.CopyFault)
		}
	}
	if r.Format < 2 {
		copies = 1
	}
	r.Output.Copies = uint32(min(max(copies, 1), 2))
	r.Output.Hosts = min(uint32(max(len(hosts), 1)), r.Output.Copies)
	if fault := s.outputFault.Load(); fault != nil {
		r.warn("the leader cannot use output.dir: %s", errorText(*fault))
	}
}

func sharesOf(view *fsm.View) map[string]*api.Share {
	shares := map[string]*api.Share{}
	for _, job := range view.UnfinishedJobs(math.MaxUint64) {
		if shares[job.User] == nil {
			shares[job.User] = &api.Share{User: job.User, Slots: uint32(view.SlotsOf(job.User)), Weight: view.Settings().UserWeights.Of(job.User)}
		}
		shares[job.User].UnfinishedJobs++
		shares[job.User].PendingTasks += uint64(job.Counts.Pending)
	}
	return shares
}
