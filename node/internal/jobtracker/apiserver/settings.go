package apiserver

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"connectrpc.com/connect/v2"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/storage"
)

const (
	maxSettingBytes = 1 << 10
	maxHostsBytes   = 256 << 10
)

func (s clusterService) ListSettings(ctx context.Context, req *api.ListSettingsRequest) (*api.ListSettingsResponse, error) {
	settings := slices.Collect(model.AllSettings())
	if req.Key != "" {
		setting, err := lookUpSetting(req.Key)
		if err != nil {
			return nil, err
		}
		settings = []model.Setting{setting}
	}
	if err := s.Server.Leader.Verify(ctx); err != nil {
		return nil, err
	}
	view, res := s.FSM.View(), new(api.ListSettingsResponse)
	for _, setting := range settings {
		res.Settings = append(res.Settings, describeSetting(view, setting))
	}
	return res, nil
}

func (s clusterService) SetSetting(ctx context.Context, req *api.SetSettingRequest) (*api.SetSettingResponse, error) {
	setting, err := lookUpSetting(req.Key)
	if err != nil {
		return nil, err
	}
	change := &model.ChangeSetting{Key: setting.Key, User: callerIn(ctx).Name}
	if value := strings.TrimSpace(req.GetValue()); req.Value != nil && (value != "" || setting.Default != "") {
		if err := checkSetting(setting, value); err != nil {
			return nil, invalid(err)
		}
		if setting.Key == "output.dir" {
			if err := s.checkOutputDir(ctx, value); err != nil {
				return nil, err
			}
		}
		change.Value = &value
	}
	if _, err := s.propose(ctx, &model.Command{Kind: &model.Command_ChangeSetting{ChangeSetting: change}}); err != nil {
		return nil, err
	}
	return &api.SetSettingResponse{Setting: describeSetting(s.FSM.View(), setting)}, nil
}

func lookUpSetting(key string) (model.Setting, error) {
	setting, err := model.LookupSetting(key)
	if err != nil {
		return setting, connect.NewError(connect.CodeNotFound, err.Error())
	}
	return setting, nil
}

// checkSetting validates a value. It does not contact the store behind a URL: an outage may be
// temporary, and `cluster status` reports it.
func checkSetting(setting model.Setting, value string) error {
	limit := maxSettingBytes
	if setting.Type == "hosts" {
		limit = maxHostsBytes
	}
	if len(value) > limit {
		return fmt.Errorf("%s cannot be longer than %d bytes", setting.Key, limit)
	}
	if setting.Type != "url" {
		return setting.Check(value)
	}
	folder, err := storage.Open(value)
	if err != nil {
		return fmt.Errorf("%s: %w (to clear it, run `drover cluster config unset %[1]s`)", setting.Key, err)
	}
	return folder.Close()
}

func describeSetting(view *fsm.View, s model.Setting) *api.Setting {
	return &api.Setting{Key: s.Key, Value: view.Setting(s), Default: s.Default, Type: s.Type, Range: s.Range, Help: s.Help}
}
