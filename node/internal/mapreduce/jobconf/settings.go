package jobconf

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// maxSettingBytes is just below Linux's limit on one environment variable, which leaves room to
// export the setting under its other name, which may be longer.
const maxSettingBytes = 127 << 10

// Settings are a job's settings, under their new names.
//
// Reading a malformed value gives the default and is remembered, so that a caller
// reads all it needs and then checks Err.
type Settings struct {
	values map[string]string
	err    error
}

// Parse reads KEY=VALUE pairs. Of two that name one setting, the last counts.
func Parse(pairs [][]byte) *Settings {
	s := &Settings{values: make(map[string]string, len(pairs))}
	for i, pair := range pairs {
		key, value, ok := strings.Cut(string(pair), "=")
		switch {
		case !ok || key == "":
			s.fail("setting %d of the job lacks a name or an equals sign: write KEY=VALUE", i+1)
		case slices.Contains(pair, 0):
			s.fail("the setting %.100q has a NUL byte, which no process can be given: remove it", key)
		case len(pair) > maxSettingBytes:
			s.fail("the setting %.100q is longer than the limit of %d KiB: ship large text with -files", key, maxSettingBytes>>10)
		default:
			s.Set(key, value)
		}
	}
	return s
}

// Pairs is the inverse of Parse, in the order of the keys.
func (s *Settings) Pairs() [][]byte {
	var pairs [][]byte
	for _, key := range s.Keys() {
		pairs = append(pairs, []byte(key+"="+s.values[key]))
	}
	return pairs
}

// Keys returns the names of all that is set, in order.
func (s *Settings) Keys() []string { return slices.Sorted(maps.Keys(s.values)) }

// Err reports the first thing that was wrong with the settings read so far.
func (s *Settings) Err() error { return s.err }

// Set takes either name of a setting. As in Hadoop, an empty value unsets it.
func (s *Settings) Set(key, value string) {
	if value == "" {
		delete(s.values, newName(key))
		return
	}
	s.values[newName(key)] = value
}

// Get returns a setting by either name, or "" if it is unset.
func (s *Settings) Get(key string) string { return s.values[newName(key)] }

// Int returns a whole number from least to most. Like Hadoop, it takes 0x for hexadecimal.
func (s *Settings) Int(key string, initial, least, most int64) int64 {
	text := s.trimmed(key)
	if text == "" {
		return initial
	}
	base := 10
	if strings.HasPrefix(strings.ToLower(text), "0x") {
		text, base = text[2:], 16
	}
	n, err := strconv.ParseInt(text, base, 64)
	if err != nil || n < least || n > most {
		s.refuse(key, fmt.Sprintf("give a whole number from %d to %d", least, most))
		return initial
	}
	return n
}

// Bool returns a setting that is true or false.
func (s *Settings) Bool(key string, initial bool) bool {
	switch s.lower(key) {
	case "true":
		return true
	case "false":
		return false
	case "":
	default:
		s.refuse(key, "give true or false")
	}
	return initial
}

func (s *Settings) trimmed(key string) string { return strings.TrimSpace(s.Get(key)) }

func (s *Settings) lower(key string) string { return strings.ToLower(s.trimmed(key)) }

func (s *Settings) separator(key string) []byte { return []byte(cmp.Or(s.Get(key), "\t")) }

func (s *Settings) refuse(key, advice string) {
	s.fail("%s cannot be %.200q: %s", describe(key), s.Get(key), advice)
}

func (s *Settings) fail(format string, args ...any) {
	if s.err == nil {
		s.err = fmt.Errorf(format, args...)
	}
}
