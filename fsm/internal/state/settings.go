package state

import (
	"fmt"
	"maps"
	"strings"

	"github.com/drover/drover/fsm/model"
)

// Settings returns the settings. Only the leader may act on them. If a transition read one, a release with
// another default would replay the log differently.
func (s *State) Settings() *model.Settings { return s.settings }

// Setting returns a setting's value as it was given, if it was.
func (s *State) Setting(key string) (string, bool) { return s.settingValues.Get(key) }

// HasSettings reports whether any setting has been given.
func (s *State) HasSettings() bool { return s.settingValues.Len() > 0 }

func (s *State) deriveSettings() {
	values := map[string]string{model.GraceKey: model.DefaultGrace(s.trackers.Len())}
	maps.Insert(values, s.settingValues.All())
	s.settings = model.NewSettings(maps.All(values))
}

// resizeSettings follows a change in the number of trackers, on which a default depends.
func (s *State) resizeSettings(trackersBefore int) {
	if model.DefaultGrace(trackersBefore) != model.DefaultGrace(s.trackers.Len()) {
		s.deriveSettings()
	}
}

func (s *State) changeSetting(c *model.ChangeSetting) {
	old, wasSet := s.settingValues.Get(c.Key)
	if wasSet == (c.Value != nil) && old == c.GetValue() {
		return
	}
	change := c.Key + " to its default"
	if s.settingValues.Delete(c.Key); c.Value != nil {
		change = fmt.Sprintf("%s to %.*s", c.Key, model.MaxCauseBytes, *c.Value)
		s.settingValues.Set(c.Key, *c.Value)
	}
	s.deriveSettings()
	if c.Value != nil && strings.HasPrefix(c.Key, "hosts.") {
		// The state does not know the hosts of the trackers that it has lost, so any may be the one that is meant.
		s.denyReclaimsIf(func(model.JobID, string) bool { return true })
	}
	s.emit(model.Event{Kind: model.Notice_SETTING_CHANGED, By: c.User, Reason: change})
}
