package state

// maxShareChanges bounds the list of changes. A reader that is further behind starts afresh.
const maxShareChanges = 4096

// A ShareChange records that a user's holding or queues have changed. The changes form an immutable list, newest
// first, which lets the scheduler keep its users in order without visiting them all in each round.
type ShareChange struct {
	user     string
	previous *ShareChange
	length   int
}

func (s *State) noteShareChange(user string) {
	switch last := s.lastShareChange; {
	case last == nil || last.length == maxShareChanges:
		s.lastShareChange = &ShareChange{user, nil, 1}
	case last.user != user:
		s.lastShareChange = &ShareChange{user, last, last.length + 1}
	}
}

// SharesChanged returns at least those users whose holdings or queues differ from the state that gave since, and
// what to pass next time. If ok is false, any user's may differ.
func (s *State) SharesChanged(since *ShareChange) (users map[string]bool, next *ShareChange, ok bool) {
	users = map[string]bool{}
	for change := s.lastShareChange; change != nil; change = change.previous {
		// One change stands for a run of them by the same user, so since itself counts too.
		if users[change.user] = true; change == since {
			return users, s.lastShareChange, true
		}
	}
	return nil, s.lastShareChange, false
}
