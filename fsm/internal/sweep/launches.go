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

// ExpireLaunchingTasks returns the launches to give up on. listening is for how
// long this leader could have heard that one was accepted.
func ExpireLaunchingTasks(s *state.State, listening time.Duration, liveness func(*model.Tracker) Liveness) []*model.ExpireLaunches {
	timeout := s.Settings().LaunchTimeout
	if listening < timeout {
		return nil
	}
	overdue, count := map[string][]*model.AttemptRef{}, 0
	for launch := range s.Launches() {
		// A lapsed tracker is still here only because most vanished with it. It may
		// well be running the attempt.
		if s.Now()-launch.AssignedAt < timeout || liveness(s.Tracker(launch.Tracker)).lapsed(s.Settings()) {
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
