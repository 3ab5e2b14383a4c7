package state

import (
	"fmt"
	"iter"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
)

// User returns the key that has a fingerprint, or nil if none was issued.
func (s *State) User(fingerprint string) *model.User { return s.users.At(fingerprint) }

// Users yields every key that was issued, by fingerprint.
func (s *State) Users() iter.Seq2[string, *model.User] { return s.users.All() }

// KeysSuspended reports whether KeySuspended is true of users' keys.
func (s *State) KeysSuspended() bool { return s.keysSuspended }

// KeySuspended reports whether a key is refused until safe mode is left. A state that was
// restored or recovered may lack revocations, which an admin must first make again.
func (s *State) KeySuspended(fingerprint string) bool {
	return s.keysSuspended && fingerprint != s.restoringKey
}

// keepKeysOf is called on a state from a backup. It copies from the state that this replaces the revoked
// keys, and the key of the admin who is restoring. If the backup has another key of that admin's name,
// that one is revoked.
func (s *State) keepKeysOf(replaced *State, restoringKey string) {
	if restorer := replaced.users.At(restoringKey); restorer != nil {
		if other := s.goodKeyOf(restorer.Name); other != nil && string(other.Fingerprint) != restoringKey {
			s.revoke(other, restorer.Name)
		}
	}
	for fingerprint, user := range replaced.users.All() {
		if user.RevokedBy != "" || fingerprint == restoringKey {
			s.users.Set(fingerprint, user)
			s.noteUser(user.Name)
		}
	}
	s.restoringKey = restoringKey
}

// goodKeyOf returns the key of a name that is not revoked, or nil.
func (s *State) goodKeyOf(name string) *model.User {
	for _, user := range s.users.All() {
		if user.RevokedBy == "" && strings.EqualFold(user.Name, name) {
			return user
		}
	}
	return nil
}

func (s *State) addUser(c *model.User) error {
	if c.Name == "" || len(c.Fingerprint) == 0 {
		return fmt.Errorf("%w: a user needs a name and a key", ErrInvalid)
	}
	if known := s.users.At(string(c.Fingerprint)); known != nil {
		if known.Name != c.Name || known.Role != c.Role || known.RevokedBy != "" {
			return fmt.Errorf("%w: that public key has been used, for %s; make another", ErrConflict, known.Name)
		}
		return nil
	}
	if other := s.goodKeyOf(c.Name); other != nil {
		return fmt.Errorf("%w: user %s has a key; to replace it, first run `drover user revoke %[2]s`", ErrConflict, other.Name)
	}
	if err := s.checkAccountChange(c.Name, c.Account); c.Account != "" && err != nil {
		return err
	}

	user := proto.CloneOf(c)
	user.AddedMs, user.Account = s.wallMS, ""
	s.noteUser(c.Name)
	s.users.Set(string(c.Fingerprint), user)
	s.emit(model.Event{Kind: model.Notice_USER_ADDED, Subject: c.Name, Reason: c.Role, By: c.AddedBy})
	if c.Account == "" {
		return nil
	}
	return s.setAccount(&model.SetAccount{User: c.Name, Name: c.Account, By: c.AddedBy})
}

func (s *State) revokeUser(c *model.RevokeUser) error {
	switch user := s.users.At(string(c.Fingerprint)); {
	case user == nil:
		return fmt.Errorf("revoke key %.6x: %w", c.Fingerprint, ErrNotFound)
	case c.By == "":
		return fmt.Errorf("%w: a revocation needs an author", ErrInvalid)
	case user.RevokedBy == "":
		s.revoke(user, c.By)
	}
	return nil
}

func (s *State) revoke(user *model.User, by string) {
	user = proto.CloneOf(user)
	user.RevokedBy, user.RevokedMs = by, s.wallMS
	s.users.Set(string(user.Fingerprint), user)
	s.emit(model.Event{Kind: model.Notice_USER_REVOKED, Subject: user.Name, By: by})
	s.pauseSchedules(user.Name, by, "the key of "+user.Name+" was revoked")
}
