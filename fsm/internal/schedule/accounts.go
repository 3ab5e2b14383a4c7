package schedule

import (
	"fmt"

	"github.com/drover/drover/fsm/model"
)

// refusals returns a function that says why a tracker may not run a user's tasks, or "" if it may.
func (r *round) refusals(user string) func(*model.Tracker) string {
	account := r.state.Account(user)
	key := account.Key()
	return func(t *model.Tracker) string {
		switch {
		case !r.state.MayRunOn(user, t):
			return "the tracker is not root, so it runs only the jobs of admins and of the user whose account it has; start it as root, or give it --run-as"
		case t.Isolation != model.Tracker_PER_USER:
			return ""
		case account.GetName() != "" || account.GetPrivateUid() != 0:
			return r.AccountFault(t.Name, key)
		case r.state.Format() < 2:
			return "users get uids only when every jobtracker is upgraded; finish the upgrade"
		default:
			return fmt.Sprintf("users.private-uids has no uid left; widen it, or run `drover user update %s --account NAME`", user)
		}
	}
}

// whyRefused lists the trackers that have what a job needs, and yet may not run its user's tasks.
func (r *round) whyRefused(c *candidate) (reasons []string) {
	var order []string
	hosts := map[string][]string{}
	for _, t := range r.state.Trackers() {
		if why := c.refusal(t); why != "" && t.SuitsJob(c.need, c.Spec) {
			if hosts[why] = append(hosts[why], t.Host); len(hosts[why]) == 1 {
				order = append(order, why)
			}
		}
	}
	for _, why := range order {
		reasons = append(reasons, fmt.Sprintf("the tasks of %s cannot run on %s: %s", c.User, hostList(hosts[why]), why))
	}
	return reasons
}
