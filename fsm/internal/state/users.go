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
	for _, other := range s.users.All() {
		if other.RevokedBy == "" && strings.EqualFold(other.Name, c.Name) {
			return fmt.Errorf("%w: user %s has a key; to replace it, first run `drover user revoke %[2]s`", ErrConflict, other.Name)
		}
	}

	user := proto.CloneOf(c)
	user.AddedMs = s.wallMS
	s.users.Set(string(c.Fingerprint), user)
	s.emit(model.Event{Kind: model.Notice_USER_ADDED, Subject: c.Name, Reason: c.Role, By: c.AddedBy})
	return nil
}

func (s *State) revokeUser(c *model.RevokeUser) error {
	user := proto.CloneOf(s.users.At(string(c.Fingerprint)))
	switch {
	case user == nil:
		return fmt.Errorf("revoke key %.6x: %w", c.Fingerprint, ErrNotFound)
	case c.By == "":
		return fmt.Errorf("%w: a revocation needs an author", ErrInvalid)
	case user.RevokedBy != "":
		return nil
	}
	user.RevokedBy, user.RevokedMs = c.By, s.wallMS
	s.users.Set(string(c.Fingerprint), user)
	s.emit(model.Event{Kind: model.Notice_USER_REVOKED, Subject: user.Name, By: c.By})
	return nil
}
