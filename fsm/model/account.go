package model

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const (
	// FoundingAdmin is the user whose key `drover init` writes.
	FoundingAdmin = "admin"
	// FirstUserUID is the lowest uid that is not a system account's.
	FirstUserUID = 1000
	// MaxAccountFaults is the most accounts that one heartbeat reports as unusable.
	MaxAccountFaults = 100
	// DefaultUmask is that of a job whose submitter gave none.
	DefaultUmask = 0o022
)

// Key is equal for two accounts that a tracker resolves alike: the Unix account's name, or else
// "#" and the private uid.
func (a *Account) Key() string {
	if a.GetName() != "" {
		return a.Name
	}
	return "#" + strconv.FormatUint(uint64(a.GetPrivateUid()), 10)
}

// CheckAccountName reports whether a user can be given a Unix account of this name. Only a
// tracker can tell whether it exists, and whether it is a system account.
func CheckAccountName(name string) error {
	const letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	switch {
	case name == "root", name == "nobody":
		return errors.New("tasks cannot run as " + name + "; give an account of the user's own")
	case len(name) > 64, strings.HasPrefix(name, "-"), !strings.ContainsAny(name, letters), strings.Trim(name, letters+`0123456789_.-@\$`) != "":
		return fmt.Errorf("%.80q is not the name of a Unix account; give what `id -un` prints for the user", name)
	}
	return nil
}

// A UIDRange holds the uids from First to Last.
type UIDRange struct{ First, Last uint32 }

func parseUIDRange(text string) (UIDRange, error) {
	first, last, _ := strings.Cut(text, "-")
	// Many programs take a uid to be signed, so the highest bit stays clear.
	low, lowErr := strconv.ParseUint(strings.TrimSpace(first), 10, 31)
	high, highErr := strconv.ParseUint(strings.TrimSpace(last), 10, 31)
	if lowErr != nil || highErr != nil || low < FirstUserUID || high < low {
		return UIDRange{}, strconv.ErrRange
	}
	return UIDRange{uint32(low), uint32(high)}, nil
}
