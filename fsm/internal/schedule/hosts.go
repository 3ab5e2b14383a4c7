package schedule

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

// A hostRank says how a job has fared on a host; lower is better. A job uses only the hosts of the best
// rank that it can find. So it avoids a broken host, yet a job that fails everywhere still runs to its
// end.
type hostRank int

const (
	trusted     hostRank = iota
	blacklisted          // the job's last four attempts there failed, but an earlier one succeeded
	onlyFailed           // it is blacklisted, and no attempt of the job has succeeded there
)

func (r *round) rank(c *candidate, t *model.Tracker) hostRank {
	switch record := r.state.HostRecord(c.ID(), t.Host); {
	case !record.Blacklisted():
		return trusted
	case record.Succeeded:
		return blacklisted
	default:
		return onlyFailed
	}
}

// avoidsHost reports whether a job stays off a tracker's host, because a host of a better rank could run
// it.
func (r *round) avoidsHost(c *candidate, t *model.Tracker) bool {
	own := r.rank(c, t)
	if own == trusted {
		return false
	}
	if c.bestRank == nil {
		c.bestRank = new(trusted)
		for *c.bestRank < onlyFailed && !r.anyUsable(c, func(t *model.Tracker) bool { return r.rank(c, t) == *c.bestRank }) {
			*c.bestRank++
		}
	}
	return own > *c.bestRank
}

// failedOn returns the hosts on which a task has failed.
func (r *round) failedOn(task *model.Task) (hosts []string) {
	for _, a := range task.Attempts {
		if t := r.state.Tracker(a.Tracker); t != nil && a.Result.GetOutcome() == model.Result_FAILED {
			hosts = append(hosts, t.Host)
		}
	}
	return hosts
}

// hostFilter returns a test of whether a task may run on a given tracker. The task stays off the hosts
// that its job avoids. It also stays off those where it has failed itself, unless it has failed on all
// that are left.
func (r *round) hostFilter(c *candidate, task *model.Task) func(*model.Tracker) bool {
	failed := r.failedOn(task)
	allowed := func(t *model.Tracker) bool { return !slices.Contains(failed, t.Host) && !r.avoidsHost(c, t) }
	if len(failed) > 0 && !r.anyUsable(c, allowed) {
		failed = nil
	}
	return allowed
}

// graylistFaults is the fewest faults that put a host on the graylist.
const graylistFaults = 4

// Faults counts each host's faults within the last graylist.window. A host gets a fault when a job ends
// that had blacklisted it, although the job's tasks worked elsewhere. now is cluster time.
func Faults(s *state.State, now time.Duration) map[string]int {
	faults := map[string]int{}
	for host, record := range s.HostFaults() {
		for _, at := range record.At {
			if now-time.Duration(at) <= s.Settings().GraylistWindow && s.Node(host) != (state.Node{}) {
				faults[host]++
			}
		}
	}
	return faults
}

// Graylist returns the hosts that get work only when all others are full, with their faults. As in Hadoop,
// a host is graylisted if it has over 1.5 times the average number of faults, and no more than half of the
// hosts are.
func Graylist(s *state.State, now time.Duration) map[string]int {
	faults, total := Faults(s, now), 0
	for _, n := range faults {
		total += n
	}
	worst := slices.SortedFunc(maps.Keys(faults), func(a, b string) int { return cmp.Or(faults[b]-faults[a], cmp.Compare(a, b)) })
	for i, host := range worst {
		if faults[host] < graylistFaults || 2*faults[host]*s.Hosts() <= 3*total || i >= s.Hosts()/2 {
			delete(faults, host)
		}
	}
	return faults
}
