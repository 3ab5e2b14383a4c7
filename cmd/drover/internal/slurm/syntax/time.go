package syntax

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

const day = 24 * time.Hour

// ParseLimit reads a time limit, and rounds it up to a whole minute. 0 is none.
func ParseLimit(text string) (time.Duration, error) {
	switch strings.ToUpper(text) {
	case "-1", "INFINITE", "UNLIMITED":
		return 0, nil
	}
	invalid := fmt.Errorf("%.40q is not a time limit: write MINUTES, MM:SS, HH:MM:SS, DAYS-HH, DAYS-HH:MM or DAYS-HH:MM:SS", text)
	days, clock, hasDays := strings.Cut(text, "-")
	if !hasDays {
		days, clock = "0", text
	}
	fields, units := append([]string{days}, strings.Split(clock, ":")...), []time.Duration{day, time.Hour, time.Minute, time.Second}
	if len(fields) > len(units) {
		return 0, invalid
	} else if !hasDays && len(fields) < len(units) {
		units = []time.Duration{day, time.Minute, time.Second}
	}
	var total time.Duration
	for i, field := range fields {
		n, err := strconv.ParseUint(field, 10, 32)
		if err != nil || time.Duration(n) > 20_000*day/units[i] {
			return 0, invalid
		}
		total += time.Duration(n) * units[i]
	}
	return (total + time.Minute - 1).Truncate(time.Minute), nil
}

// Clock writes a duration as [DAYS-]HH:MM:SS.
func Clock(d time.Duration) string {
	s := int64(max(d, 0) / time.Second)
	clock := fmt.Sprintf("%02d:%02d:%02d", s/3600%24, s/60%60, s%60)
	if d >= day {
		return fmt.Sprintf("%d-%s", d/day, clock)
	}
	return clock
}

// ShortClock is Clock without leading zeros, down to M:SS.
func ShortClock(d time.Duration) string {
	if d >= day {
		return Clock(d)
	}
	return strings.TrimPrefix(strings.TrimPrefix(Clock(d), "00:"), "0")
}

const momentLayout = "2006-01-02T15:04:05"

// Moment writes a local time, or instead if that is zero.
func Moment(t time.Time, instead string) string {
	if t.IsZero() {
		return instead
	}
	return t.Format(momentLayout)
}

// ParseMoment reads a local time, which may be relative to now.
func ParseMoment(text string, now time.Time) (time.Time, error) {
	today := func(hour, minute, second int) time.Time {
		return time.Date(now.Year(), now.Month(), now.Day(), hour, minute, second, 0, now.Location())
	}
	switch lower := strings.ToLower(text); {
	case lower == "now":
		return now, nil
	case lower == "today", lower == "midnight":
		return today(0, 0, 0), nil
	case lower == "noon":
		return today(12, 0, 0), nil
	case lower == "tomorrow":
		return today(24, 0, 0), nil
	case strings.HasPrefix(lower, "now+"), strings.HasPrefix(lower, "now-"):
		count := strings.TrimRight(lower[3:], "abcdefghijklmnopqrstuvwxyz")
		units := map[string]time.Duration{"": time.Second, "second": time.Second, "minute": time.Minute, "hour": time.Hour, "day": day, "week": 7 * day}
		unit := units[strings.TrimSuffix(lower[3+len(count):], "s")]
		if n, err := strconv.ParseInt(count, 10, 32); err == nil && unit != 0 && time.Duration(max(n, -n)) < 50_000*day/unit {
			return now.Add(time.Duration(n) * unit), nil
		}
	}
	for _, layout := range []string{momentLayout, "2006-01-02T15:04", "2006-01-02T15", time.DateOnly, time.DateTime, "01/02/06", "01/02/06-15:04", "01/02/06-15:04:05", "010206"} {
		if t, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return t, nil
		}
	}
	for _, layout := range []string{"01/02", "0102", "01/02-15:04"} {
		if t, err := time.ParseInLocation(layout, text, now.Location()); err == nil {
			return time.Date(now.Year(), t.Month(), t.Day(), t.Hour(), t.Minute(), 0, 0, now.Location()), nil
		}
	}
	for _, layout := range []string{"15:04", time.TimeOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return today(t.Clock()), nil
		}
	}
	return time.Time{}, fmt.Errorf("%.40q is not a time: write YYYY-MM-DD[THH:MM[:SS]], HH:MM, today, or one such as now-2days", text)
}
