package model

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	sync "sync"
	"unicode"
	"unicode/utf8"
)

var (
	namePattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*$`) })
	wordPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\w./:-]+$`) })
)

const maxWordBytes = 100

// isWord leaves the length out of its pattern, where it would slow the start of every command.
func isWord(s string) bool { return len(s) <= maxWordBytes && wordPattern().MatchString(s) }

// CheckName reports whether a name can be a daemon's or a host's. what is the
// kind of name, for the error.
func CheckName(what, name string) error {
	if len(name) > MaxTrackerNameBytes || !namePattern().MatchString(name) {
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
	if len(t.Version) > MaxNameBytes || len(t.Account) > MaxNameBytes || len(t.Address) > 2*MaxTrackerNameBytes || len(t.NoCgroups) > MaxCauseBytes {
		return errors.New("the tracker's version, account, address or note on cgroups is too long")
	}
	if t.MemoryBytes > MaxMemoryBytes || len(t.Gpus) > MaxGPUs || len(t.Labels) > MaxLabels {
		return fmt.Errorf("a tracker may have at most 1 PiB of memory, %d GPUs and %d labels", MaxGPUs, MaxLabels)
	}
	for i, gpu := range t.Gpus {
		if !isWord(gpu) || slices.Contains(t.Gpus[:i], gpu) {
			return fmt.Errorf("%.100q is not the id of another GPU: give each once, as in 0,1", gpu)
		}
	}
	for _, label := range t.Labels {
		if err := CheckLabel(label); err != nil {
			return err
		}
	}
	if t.Rack != "" && !isWord(t.Rack) {
		return fmt.Errorf("%.100q is not a usable rack: use up to 100 letters, digits and any of . _ - / : in it", t.Rack)
	}
	return CheckName("host name", t.Host)
}

// CheckLabel reports whether a tracker can have a label, and a job require it.
func CheckLabel(label string) error {
	key, value, ok := strings.Cut(label, "=")
	if !ok || !isWord(key) || len(value) > maxWordBytes || !utf8.ValidString(value) || strings.ContainsFunc(value, unicode.IsControl) {
		return fmt.Errorf("%.200q is not a label: write KEY=VALUE, each of up to 100 bytes, with only letters, digits and any of . _ - / : in the key", label)
	}
	return nil
}

// RackName is the tracker's rack, or Hadoop's default.
func (t *Tracker) RackName() string { return cmp.Or(t.GetRack(), "/default-rack") }

// Process tells the tracker's process from all others that have had its name.
func (t *Tracker) Process() uint64 { return t.GetIncarnation() + uint64(t.GetRestarts()) }
