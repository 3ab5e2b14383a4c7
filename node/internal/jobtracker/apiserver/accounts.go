package apiserver

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/jobtracker/leader"
)

// checkAccount accepts the name of a Unix account, or none.
func checkAccount(name string) error {
	if name == "" {
		return nil
	}
	return model.CheckAccountName(name)
}

func (s usersService) UpdateUser(ctx context.Context, req *api.UpdateUserRequest) (*api.UpdateUserResponse, error) {
	if err := checkAccount(req.Account); err != nil {
		return nil, invalid(err)
	}
	change := &model.SetAccount{User: req.Name, Name: req.Account, By: callerIn(ctx).Name}
	if _, err := s.propose(ctx, &model.Command{Kind: &model.Command_SetAccount{SetAccount: change}}); err != nil {
		return nil, err
	}
	return &api.UpdateUserResponse{PrivateUid: s.FSM.View().Account(req.Name).GetPrivateUid()}, nil
}

func (s usersService) GetTaskIdentities(ctx context.Context, req *api.GetTaskIdentitiesRequest) (*api.GetTaskIdentitiesResponse, error) {
	if err := s.Leader.Verify(ctx); err != nil {
		return nil, err
	}
	view, user := s.FSM.View(), cmp.Or(req.User, callerIn(ctx).Name)
	account := view.Account(user)
	res, uids := new(api.GetTaskIdentitiesResponse), map[uint32]bool{}
	perUser := view.TrackerCount() == 0 // as any that come are likely to be
	for _, t := range view.Trackers() {
		if t.Isolation == model.Tracker_PER_USER {
			perUser = true
		} else if t.Isolation != model.Tracker_NONE && !uids[t.Uid] && view.MayRunOn(user, t) {
			uids[t.Uid] = true
		}
	}
	if perUser && account.GetName() != "" {
		res.Account = account.Name
	} else if perUser && account.GetPrivateUid() != 0 {
		uids[account.PrivateUid] = true
	}
	res.Uids = slices.Sorted(maps.Keys(uids))
	return res, nil
}

// isolationName is how the API spells an isolation: "per-user" for PER_USER.
func isolationName(i model.Tracker_Isolation) string {
	return strings.ReplaceAll(strings.ToLower(i.String()), "_", "-")
}

// explainAccounts warns where users are not kept apart, or cannot be.
func (r report) explainAccounts(trackers []leader.TrackerStatus) {
	shared := slices.DeleteFunc(slices.Clone(trackers), func(t leader.TrackerStatus) bool { return t.Isolation != model.Tracker_SHARED })
	if len(shared) > 0 && hasJobsOfSeveralUsers(r.view) {
		r.warn("all users' tasks share the account %s on tracker %s (and on %d in all), so they can read each other's secrets and files; start the trackers as root, without --run-as",
			shared[0].Account, shared[0].Name, len(shared))
	}
	for user := range r.view.UsersWithoutUID() {
		if r.Format >= 2 {
			r.warn("users.private-uids has no uid left for %s; widen it with `drover cluster config set`", user)
		}
		break
	}
}

func hasJobsOfSeveralUsers(view *fsm.View) bool {
	var first string
	for _, job := range view.Jobs(math.MaxUint64) {
		if first = cmp.Or(first, job.User); job.User != first {
			return true
		}
	}
	return false
}
