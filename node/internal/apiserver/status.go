package apiserver

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/dustin/go-humanize"

	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/leader"
	"github.com/drover/drover/node/internal/route"
)

const (
	// statusTimeout is how long a follower waits for the leader's view before it
	// gives its own.
	statusTimeout = time.Second
	// gossipSettles is how long the news of a tracker may take to arrive.
	gossipSettles = 10 * time.Second
	maxWarnings   = 20
)

type clusterService struct{ *Server }

func (s clusterService) Leader(context.Context, *api.LeaderRequest) (*api.LeaderResponse, error) {
	leader := s.Cluster.Leader()
	return &api.LeaderResponse{Name: leader.Name, Address: leader.Address}, nil
}

func (s clusterService) Status(ctx context.Context, req *api.StatusRequest) (*api.StatusResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, statusTimeout)
	defer cancel()
	if from, leader := callerIn(ctx), s.Cluster.Leader(); leader.Name != "" && leader.Name != s.Name && !from.forwarded {
		ctx, call := connect.NewClientContext(ctx)
		call.RequestHeader().Set(callerHeader, from.header())
		if res, err := api.NewClusterClient(route.Dial(s.Peers.http, leader.Address)).Status(ctx, req); err == nil {
			return res, nil
		}
	}

	trackers, err := s.trackerStatuses(ctx)
	res := s.ownStatus(err == nil)
	for _, t := range trackers {
		if state := trackerState(t); state == "unhealthy" {
			res.Warnings = append(res.Warnings, fmt.Sprintf("tracker %s takes no work: %s", t.Name, t.Fault))
		} else if state == "active" && !t.Liveness.InGossip && t.Known > gossipSettles {
			res.Warnings = append(res.Warnings, fmt.Sprintf("tracker %s sends heartbeats but is not in gossip; open UDP to and from %s", t.Name, t.Address))
		}
	}
	if more := len(res.Warnings) - maxWarnings; more > 0 {
		res.Warnings = append(res.Warnings[:maxWarnings], fmt.Sprintf("and %d more; see `drover tracker list`", more))
	}
	return res, nil
}

func (s *Server) ownStatus(leading bool) *api.StatusResponse {
	view := s.FSM.View()
	totals, settings := view.Totals(), view.Settings()
	res := &api.StatusResponse{
		Term: s.Cluster.Term(), Healthy: leading,
		Trackers: uint32(totals.Trackers), Hosts: uint32(totals.Hosts), Slots: uint32(totals.Slots),
		UnfinishedJobs: uint32(totals.UnfinishedJobs), RunningTasks: uint64(totals.RunningTasks), PendingTasks: uint64(totals.PendingTasks),
		StateBytes: totals.Bytes, MaxStateBytes: settings.StateMaxBytes, FinishedJobs: uint32(totals.FinishedJobs), RetiredJobs: uint32(totals.RetiredJobs),
		History: &api.History{Active: settings.HistoryActive, Dir: settings.HistoryDir, Unstored: uint64(totals.UnstoredJobs)},
	}
	members := s.Cluster.Members()
	if leading {
		res.Leader = s.Name
	} else {
		res.Warnings = []string{s.whyNoLeader()}
	}
	if len(members) > 0 {
		res.Warnings = append(res.Warnings, s.Cluster.Trouble()...)
	}

	stored, err := s.History.Totals()
	res.History.Jobs, res.History.Bytes = stored.Jobs, stored.Bytes
	if fault := cmp.Or(err, s.Leader.HistoryFault()); fault != nil {
		res.History.Fault = text(fault)
		res.Warnings = append(res.Warnings, fmt.Sprintf("the history cannot be stored, so finished jobs stay in memory (%d now): %s", totals.UnstoredJobs, res.History.Fault))
	}
	if view.Crowded() {
		res.Warnings = append(res.Warnings, fmt.Sprintf("the state holds %s of the %s of state.max-bytes, past which submits are refused",
			humanize.IBytes(totals.Bytes), humanize.IBytes(settings.StateMaxBytes)))
	}

	for _, m := range members {
		role := "non-voter"
		if m.Name == res.Leader {
			role = "leader"
		} else if m.Voter {
			role = "voter"
		}
		res.Jobtrackers = append(res.Jobtrackers, &api.Jobtracker{
			Name: m.Name, Address: m.Address, Role: role, Up: m.Up, CaughtUp: m.CaughtUp, Lag: m.Lag, Version: m.Version, Format: m.Format,
		})
		res.Healthy = res.Healthy && (m.CaughtUp || !m.Voter)
		if leading && !m.Up {
			res.Warnings = append(res.Warnings, fmt.Sprintf("jobtracker %s is down, or cannot be reached at %s; start or reconnect it", m.Name, m.Address))
		} else if leading && !m.CaughtUp {
			res.Warnings = append(res.Warnings, fmt.Sprintf("jobtracker %s is %d log entries behind; if that lasts, read its log", m.Name, m.Lag))
		}
	}
	return res
}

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
	view, res := s.FSM.View(), new(api.ListTrackersResponse)
	for _, t := range trackers {
		res.Trackers = append(res.Trackers, &api.Tracker{
			Name: t.Name, State: trackerState(t), Fault: t.Fault, Address: t.Address, Host: t.Host, Rack: view.Rack(t.Host),
			Slots: t.Slots, Attempts: uint32(len(slices.Collect(view.Attempts(t.Name)))),
			SilentMs: t.Liveness.Silent.Milliseconds(), InGossip: t.Liveness.InGossip,
		})
	}
	return res, nil
}

func trackerState(t leader.TrackerStatus) string {
	switch {
	case t.Overdue:
		return "silent"
	case t.Stopping:
		return "stopping"
	case t.Fault != "":
		return "unhealthy"
	default:
		return "active"
	}
}
