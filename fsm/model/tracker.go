package model

import (
	"errors"
	"fmt"
	"regexp"
)

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`)

// CheckName reports whether a name can be a daemon's or a host's. what is the
// kind of name, for the error.
func CheckName(what, name string) error {
	if len(name) > MaxTrackerNameBytes || !namePattern.MatchString(name) {
		return fmt.Errorf("%.300q is not a usable %s: use up to %d letters, digits, '.', '_' and '-', starting with a letter or digit",
			name, what, MaxTrackerNameBytes)
	}
	return nil
}

// Validate reports whether a tracker may register.
func (t *Tracker) Validate() error {
	if err := CheckName("name", t.GetName()); err != nil {
		return err
	}
	if t.Slots < 1 || t.Slots > MaxSlots {
		return fmt.Errorf("a tracker cannot have %d slots: give 1 to %d", t.Slots, MaxSlots)
	}
	if len(t.Version) > MaxNameBytes || len(t.Address) > 2*MaxTrackerNameBytes {
		return errors.New("the tracker's version or address is too long")
	}
	return CheckName("host name", t.Host)
}
