package apiserver

import (
	"context"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

func (s clusterService) GetSafeMode(ctx context.Context, _ *api.GetSafeModeRequest) (*api.SafeMode, error) {
	err := s.Server.Leader.Verify(ctx)
	return describeSafeMode(s.FSM.View()), err
}

func (s clusterService) SetSafeMode(ctx context.Context, req *api.SetSafeModeRequest) (*api.SafeMode, error) {
	_, err := s.propose(ctx, &model.Command{Kind: &model.Command_SetSafeMode{SetSafeMode: &model.SetSafeMode{On: req.On, By: callerIn(ctx).Name}}})
	return describeSafeMode(s.FSM.View()), err
}

func describeSafeMode(view *fsm.View) *api.SafeMode {
	return &api.SafeMode{On: view.SafeMode() != "", Reason: view.SafeMode()}
}
