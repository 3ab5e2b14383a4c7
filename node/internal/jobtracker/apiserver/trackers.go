package apiserver

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/jobtracker/leader"
)

const maxNamedJobs = 10

func (s *Server) trackerStatuses(ctx context.Context) ([]leader.TrackerStatus, error) {
	if err := s.Leader.Verify(ctx); err != nil {
		return nil, err
	}
	return s.Leader.Trackers(ctx)
}

func (s clusterService) ListTrackers(ctx context.Context, _ *api.ListTrackersRequest) (*api.ListTrackersResponse, error) {
	trackers, err := s.trackerStatuses(ctx)
	if err != nil {
		return nil, err
	}
	view := s.FSM.View()
	// The view may be a little newer than the statuses.
	all := describeTrackers(view, slices.DeleteFunc(trackers, func(t leader.TrackerStatus) bool { return view.Loss(t.Name) != nil })...)
	for _, loss := range view.Losses() {
		all = append(all, describeLoss(view, loss))
	}
	slices.SortFunc(all, func(a, b *api.Tracker) int { return strings.Compare(a.Name, b.Name) })
	return &api.ListTrackersResponse{Trackers: all}, nil
}

// describeTrackers is describeTracker, plus the jobs that have blacklisted each tracker's host.
// Finding those takes a pass over all jobs, so it is done once for the whole list.
func describeTrackers(view *fsm.View, trackers ...leader.TrackerStatus) (all []*api.Tracker) {
	blacklists := map[string][]string{}
	for job, host := range view.Blacklists() {
		if len(blacklists[host]) < maxNamedJobs {
			blacklists[host] = append(blacklists[host], job.String())
		}
	}
	for _, status := range trackers {
		t := describeTracker(view, status, slotUseOf(view, status))
		t.BlacklistedBy = blacklists[t.Host]
		all = append(all, t)
	}
	return all
}

func (s clusterService) GetTracker(ctx context.Context, req *api.GetTrackerRequest) (*api.GetTrackerResponse, error) {
	trackers, err := s.trackerStatuses(ctx)
	if err != nil {
		return nil, err
	}
	view := s.FSM.View()
	if loss := view.Loss(req.Name); loss != nil {
		return &api.GetTrackerResponse{Tracker: describeLoss(view, loss)}, nil
	}
	i := slices.IndexFunc(trackers, func(t leader.TrackerStatus) bool { return t.Name == req.Name })
	if i < 0 {
		return nil, noTracker(req.Name, false)
	}
	res := &api.GetTrackerResponse{Tracker: describeTrackers(view, trackers[i])[0]}
	queued := map[model.AttemptID]bool{}
	for _, a := range slotUseOf(view, trackers[i]).queued {
		queued[a.id] = true
	}
	for id := range view.Attempts(req.Name) {
		job, _ := view.Job(id.Task.Job)
		res.Attempts = append(res.Attempts, &api.RunningAttempt{
			Job: job.ID().String(), User: job.User, Task: job.Spec.TaskNumber(id.Task.Index), Attempt: id.Number,
			AssignedMs: view.Running(id).AssignedMs, TaskName: job.Spec.TaskName(id.Task.Index), Queued: queued[id],
		})
	}
	return res, nil
}

func noTracker(name string, orHost bool) error {
	kind := "tracker"
	if orHost {
		kind = "host or tracker"
	}
	return connect.Errorf(connect.CodeNotFound, "there is no %s %.300q; `drover tracker list` shows them", kind, name)
}

// describeLoss gives a lost tracker no capacity, so that a sum over all trackers is what the cluster has.
func describeLoss(view *fsm.View, loss *model.Loss) *api.Tracker {
	t, drain := loss.Tracker, view.Drain(loss.Tracker.Name)
	return &api.Tracker{
		Name: t.Name, State: "lost", LostMs: loss.AtMs, LostReason: loss.Reason, SilentMs: max(0, time.Now().UnixMilli()-loss.AtMs),
		Address: t.Address, Host: t.Host, Rack: t.RackName(), Labels: t.Labels, Version: t.Version, Format: t.NewestFormat(), KeyExpiresMs: t.KeyExpiresMs,
		DrainedBy: drain.GetBy(), DrainedMs: drain.GetSinceMs(), Isolation: isolationName(t.Isolation), Account: t.Account,
	}
}

// A slotUse divides a tracker's attempts into those that have a slot and those that are queued for one. Those
// that it has said have ended are neither.
type slotUse struct {
	running, queued []heldAttempt
	attempts        uint32
}

type heldAttempt struct {
	id model.AttemptID
	*model.Attempt
}

// slotUseOf relies on a tracker starting attempts in the order in which they were assigned. It looks up each only
// once, since the status calls it for every tracker.
func slotUseOf(view *fsm.View, status leader.TrackerStatus) (use slotUse) {
	ended := map[model.AttemptID]bool{}
	for _, ref := range status.Ended {
		ended[ref.ID()] = true
	}
	for id := range view.Attempts(status.Name) {
		if use.attempts++; !ended[id] {
			use.running = append(use.running, heldAttempt{id, view.Running(id)})
		}
	}
	slices.SortStableFunc(use.running, func(a, b heldAttempt) int { return cmp.Compare(a.AssignedMs, b.AssignedMs) })
	free := int(status.Slots)
	for i, a := range use.running {
		if free -= a.Need().Slots; free < 0 {
			return slotUse{use.running[:i], use.running[i:], use.attempts}
		}
	}
	return use
}

func describeTracker(view *fsm.View, status leader.TrackerStatus, use slotUse) *api.Tracker {
	drain := view.Drain(status.Name)
	t := &api.Tracker{
		Name: status.Name, Fault: status.Fault, Address: status.Address, Host: status.Host, Rack: view.Rack(status.Host),
		Slots: status.Slots, Attempts: use.attempts,
		SilentMs: status.Liveness.Silent.Milliseconds(), InGossip: status.Liveness.InGossip,
		Version: status.Version, Format: status.NewestFormat(), KeyExpiresMs: status.KeyExpiresMs, DrainedBy: drain.GetBy(), DrainedMs: drain.GetSinceMs(),
		Labels: status.Labels, MemoryBytes: status.MemoryBytes, Gpus: status.Gpus,
		Graylisted: status.Graylisted, Faults: uint32(status.Faults), Isolation: isolationName(status.Isolation), Account: status.Account,
		SoleHolder: status.SoleHolder, StaysSoleHolder: status.StaysSoleHolder,
	}
	if t.Limits, t.LimitsReason = "sampling", status.NoCgroups; status.Cgroups {
		t.Limits = "cgroups"
	}
	var used model.Amount
	for _, a := range slices.Concat(use.running, use.queued) {
		used = used.Plus(a.Need())
	}
	t.Used, t.QueuedAttempts = used.Message(), uint32(len(use.queued))
	t.Busy = t.Attempts > 0 || !status.Idle
	if drain != nil {
		feeds := map[model.JobID]bool{}
		for attempt := range view.MapOutputs(t.Name) {
			feeds[attempt.Task.Job] = true
		}
		uncopied := status.SoleHolder || status.NewestFormat() < 2 || view.Format() < 2
		for id := range view.JobsOn(t.Name) {
			if job, _ := view.Job(id); (job.Tally.Spooled > 0 && uncopied || feeds[id]) && len(t.HoldsOutputOf) < maxNamedJobs {
				t.HoldsOutputOf = append(t.HoldsOutputOf, id.String())
			}
		}
	}

	switch {
	case status.Overdue:
		t.State = "silent"
	case status.Stopping:
		t.State = "stopping"
	case drain != nil && t.Busy:
		t.State = "draining"
	case drain != nil:
		t.State = "drained"
	case t.Fault != "":
		t.State = "unhealthy"
	default:
		t.State = "active"
	}
	return t
}

func (s clusterService) DrainTrackers(ctx context.Context, req *api.DrainTrackersRequest) (*api.TrackerNames, error) {
	names, err := s.findTrackers(ctx, req.Name, req.Host)
	if err == nil {
		drain := &model.DrainTrackers{Trackers: names, Now: req.Now, By: callerIn(ctx).Name}
		_, err = s.propose(ctx, &model.Command{Kind: &model.Command_DrainTrackers{DrainTrackers: drain}})
	}
	return &api.TrackerNames{Names: names}, err
}

func (s clusterService) ResumeTrackers(ctx context.Context, req *api.ResumeTrackersRequest) (*api.TrackerNames, error) {
	names, err := s.findTrackers(ctx, req.Name, req.Host)
	if err == nil {
		resume := &model.ResumeTrackers{Trackers: names, By: callerIn(ctx).Name}
		_, err = s.propose(ctx, &model.Command{Kind: &model.Command_ResumeTrackers{ResumeTrackers: resume}})
	}
	return &api.TrackerNames{Names: names}, err
}

func (s clusterService) ForgetTracker(ctx context.Context, req *api.ForgetTrackerRequest) (*api.TrackerNames, error) {
	if err := model.CheckName("tracker", req.Name); err != nil {
		return nil, invalid(err)
	}
	trackers, err := s.trackerStatuses(ctx)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(trackers, func(t leader.TrackerStatus) bool { return t.Name == req.Name && !t.Overdue && t.Liveness.InGossip }) {
		return nil, connect.Errorf(connect.CodeFailedPrecondition,
			"tracker %s is not silent; if it has only just died, try again in a few seconds; to end the tasks of a live one, run `drover tracker drain %[1]s --now`", req.Name)
	}
	forget := &model.ForgetTracker{Tracker: req.Name, By: callerIn(ctx).Name}
	_, err = s.propose(ctx, &model.Command{Kind: &model.Command_ForgetTracker{ForgetTracker: forget}})
	return &api.TrackerNames{Names: []string{req.Name}}, err
}

// findTrackers returns the tracker with the given name. With wholeHost it returns all trackers
// on a host, and name may be the host's or that of one of its trackers. A drained or lost
// tracker is found even if it is no longer registered.
func (s *Server) findTrackers(ctx context.Context, name string, wholeHost bool) ([]string, error) {
	if err := s.Leader.Verify(ctx); err != nil {
		return nil, err
	}
	view, hostOf := s.FSM.View(), map[string]string{}
	for tracker, drain := range view.Drains() {
		hostOf[tracker] = drain.Host
	}
	for tracker, loss := range view.Losses() {
		hostOf[tracker] = loss.Tracker.Host
	}
	for tracker, t := range view.Trackers() {
		hostOf[tracker] = t.Host
	}
	on := func(host string) (names []string) {
		for tracker := range hostOf {
			if strings.EqualFold(hostOf[tracker], host) {
				names = append(names, tracker)
			}
		}
		slices.Sort(names)
		return names
	}

	switch host, known := hostOf[name]; {
	case wholeHost && len(on(name)) > 0:
		return on(name), nil
	case wholeHost && known:
		return on(host), nil
	case known:
		return []string{name}, nil
	case len(on(name)) > 0:
		return nil, connect.Errorf(connect.CodeNotFound, "%s is a host and not a tracker; give --host to mean all of its trackers", name)
	default:
		return nil, noTracker(name, wholeHost)
	}
}
