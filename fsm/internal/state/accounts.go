package state

import (
	"cmp"
	"fmt"
	"iter"
	"math"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

// lostUIDs is a generous guess at how many uids a cluster assigns between a backup and its loss.
const lostUIDs = 1000

// Account returns who a user's tasks run as, or nil if they have neither a Unix account nor a
// private uid yet.
func (s *State) Account(user string) *model.Account { return s.accounts.At(user) }

// MayRunOn reports whether a tracker's Isolation lets it run a user's tasks. Only one that is not root is
// choosy, since it runs them as itself.
func (s *State) MayRunOn(user string, t *model.Tracker) bool {
	if t.Isolation != model.Tracker_OWNER_ONLY || user == model.FoundingAdmin || s.Account(user).GetName() == t.Account {
		return true
	}
	key := s.goodKeyOf(user)
	return key.GetName() == user && key.GetRole() == "admin"
}

// UsersWithoutUID yields the users who have yet to be given a private uid.
func (s *State) UsersWithoutUID() iter.Seq2[string, struct{}] { return s.withoutUID.All() }

// NextUID returns the uid to assign next from a range, or false if none is left. It is above all
// that were ever assigned from there, and skips those that a lost log may have assigned.
func (s *State) NextUID(from model.UIDRange) (uint32, bool) {
	next := from.First
	if last, _, ok := s.uidToUser.Floor(from.Last); ok && last >= from.First {
		next = last + 1
	} else if s.copied && from.Last-from.First >= 2*lostUIDs {
		next += lostUIDs
	}
	return next, next <= from.Last
}

// noteUser lists a user as needing a private uid, unless they have one.
func (s *State) noteUser(user string) {
	if s.accounts.At(user).GetPrivateUid() == 0 {
		s.withoutUID.Set(user, struct{}{})
	}
}

// putAccount stores a user's account, and indexes it.
func (s *State) putAccount(a *model.Account) {
	s.accountToUser.Delete(strings.ToLower(s.accounts.At(a.User).GetName()))
	s.accounts.Set(a.User, a)
	if a.Name != "" {
		s.accountToUser.Set(strings.ToLower(a.Name), a.User)
	}
	if a.PrivateUid != 0 {
		s.uidToUser.Set(a.PrivateUid, a.User)
		s.withoutUID.Delete(a.User)
	}
}

// editAccount returns a copy of a user's account, or a new one, for putAccount.
func (s *State) editAccount(user string) *model.Account {
	return proto.CloneOf(cmp.Or(s.accounts.At(user), &model.Account{User: user}))
}

func (s *State) assignUID(c *model.AssignUID) error {
	if !s.withoutUID.Has(c.User) || c.Uid < model.FirstUserUID || s.uidToUser.Has(c.Uid) {
		return fmt.Errorf("%w: user %q needs no uid, or cannot have %d", ErrInvalid, c.User, c.Uid)
	}
	a := s.editAccount(c.User)
	a.PrivateUid = c.Uid
	s.putAccount(a)
	return nil
}

// checkAccountChange keeps two users' tasks from running as one Unix account. Directory services
// may ignore letter case, so this does too.
func (s *State) checkAccountChange(user, name string) error {
	if holder, taken := s.accountToUser.Get(strings.ToLower(name)); taken && holder != user {
		return fmt.Errorf("%w: user %s has the account %s, and two users cannot share one; first run `drover user update %[2]s --account none`", ErrConflict, holder, name)
	}
	// Once the old account is free another user may get it, so nothing must still run as it.
	if old := s.Account(user).GetName(); old != "" && old != name && s.SlotsOf(user) > 0 {
		return fmt.Errorf("%w: tasks of %s are running as %s; let them end, or kill them, and then change the account", ErrConflict, user, old)
	}
	return nil
}

func (s *State) setAccount(c *model.SetAccount) error {
	if !s.accounts.Has(c.User) && !s.withoutUID.Has(c.User) {
		return fmt.Errorf("user %.80q: %w; `drover user list` shows the users", c.User, ErrNotFound)
	} else if err := s.checkAccountChange(c.User, c.Name); err != nil {
		return err
	}
	if a := s.editAccount(c.User); a.Name != c.Name {
		s.denyReclaimsIf(func(job model.JobID, _ string) bool { return s.jobs.At(job).User == c.User }) // they run as the old one
		a.Name = c.Name
		s.putAccount(a)
		s.emit(model.Event{Kind: model.Notice_ACCOUNT_CHANGED, Subject: c.User, Reason: c.Name, By: c.By})
	}
	return nil
}

// skipLostUIDs is for a restored or recovered state. The original cluster may have assigned more
// uids, whose files are still on the trackers. So a gap is left after the highest, which an
// account that is no user's marks.
func (s *State) skipLostUIDs() {
	if last, _, ok := s.uidToUser.Floor(math.MaxInt32 - lostUIDs); ok {
		s.putAccount(&model.Account{User: fmt.Sprint("#", last+lostUIDs), PrivateUid: last + lostUIDs})
	}
}
