package dist

import (
	"slices"
	"strings"
	"testing"
)

// A daemon leaves it to its supervisor to outlast an error that may pass.
func TestSupervisorsNeverGiveUp(t *testing.T) {
	unit := []string{"StartLimitIntervalSec=0", "Restart=on-failure", "RestartPreventExitStatus=2"}
	for file, settings := range map[string][]string{
		"deploy/systemd/drover-jobtracker.service":  unit,
		"deploy/systemd/drover-tasktracker.service": unit,
		"deploy/compose.yaml":                       {"  restart: unless-stopped"},
	} {
		lines := strings.Split(read(t, source(t, file)), "\n")
		for _, setting := range settings {
			if !slices.Contains(lines, setting) {
				t.Errorf("%s lacks %q", file, setting)
			}
		}
	}
}
