package sweep

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

const maxLaunches = 2000

// ExpireLaunchingTasks returns the attempts that their trackers have not accepted within launch.timeout.
// listening is how long this leader has been receiving heartbeats; nothing expires before that is a whole
// timeout.
func ExpireLaunchingTasks(s *state.State, listening time.Duration, liveness func(*model.Tracker) Liveness) []*model.ExpireLaunches {
	timeout := s.Settings().LaunchTimeout
	if listening < timeout {
		return nil
	}
	overdue, count := map[string][]*model.AttemptRef{}, 0
	for launch := range s.Launches() {
		// A tracker that looks dead is still registered only because most others vanished with it: see
		// ExpireTrackers. It may well be running the attempt.
		if s.Now()-launch.AssignedAt < timeout || liveness(s.Tracker(launch.Tracker)).looksDead(s.Settings()) {
			continue
		}
		overdue[launch.Tracker] = append(overdue[launch.Tracker], launch.Attempt.Ref())
		if count++; count == maxLaunches || len(overdue) == maxTrackers {
			break
		}
	}

	var expired []*model.ExpireLaunches
	for _, tracker := range slices.Sorted(maps.Keys(overdue)) {
		reason := fmt.Sprintf("tracker %s did not accept it in %s (launch.timeout)", tracker, timeout)
		expired = append(expired, &model.ExpireLaunches{Tracker: tracker, Attempts: overdue[tracker], Reason: reason})
	}
	return expired
}
