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
	// maxListBytes is for the settings that list hosts or users.
	maxListBytes = 256 << 10
)

// policies are the settings that users must not be able to get round. A leader of format 1 would ignore them.
var policies = []string{"jobs.default-time-limit", "jobs.max-time-limit", "users.max-gpus", "users.max-slots"}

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
		if tooOld := s.requireFormat(2); tooOld != nil {
			if slices.Contains(policies, setting.Key) {
				return nil, tooOld
			}
			value = forFirstFormat(setting, value)
		}
		change.Value = &value
	}
	if _, err := s.propose(ctx, &model.Command{Kind: &model.Command_ChangeSetting{ChangeSetting: change}}); err != nil {
		return nil, err
	}
	return &api.SetSettingResponse{Setting: describeSetting(s.FSM.View(), setting)}, nil
}

// forFirstFormat spells a valid value so that a jobtracker of format 1 can read it, and does not fall back on the
// default. Its durations have neither weeks nor fractions of days.
func forFirstFormat(setting model.Setting, value string) string {
	if d, err := model.ParseDuration(value); err == nil && setting.Type == "duration" && strings.ContainsAny(value, "wW.") {
		return model.FormatDuration(d)
	}
	return value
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
	if slices.Contains([]string{"hosts", "caps", "weights"}, setting.Type) {
		limit = maxListBytes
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
	return &api.Setting{Key: s.Key, Value: view.Setting(s), Default: s.DefaultFor(view.TrackerCount()), Type: s.Type, Range: s.Range, Help: s.Help}
}
