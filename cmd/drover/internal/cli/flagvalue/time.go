package flagvalue

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// A Time is a flag for a point in time.
type Time struct{ time.Time }

// Set implements pflag.Value.
func (t *Time) Set(text string) (err error) {
	t.Time, err = parseTime(text, time.Now())
	return err
}

func (t *Time) String() string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.DateTime)
}

// Type implements pflag.Value.
func (*Time) Type() string { return "TIME" }

var (
	// Text is upper-cased and has its commas removed before it is matched with these.
	dateLayouts  = []string{"2006-1-2", "2006/1/2", "2006.1.2", "2 Jan 2006", "2 January 2006", "Jan 2 2006", "January 2 2006"}
	clockLayouts = []string{"15:04", "15:04:05", "3PM", "3 PM", "3:04PM", "3:04 PM"}
	zoneLayouts  = []string{"Z07:00", "Z0700", " Z07:00", " Z0700", " UTC"}

	yearLast = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^\d\d?[-/.]\d\d?([-/.]|$| )`) })
)

// parseTime reads a duration ago, a date, a time today, or a date and a time.
// A date alone means its start. Without an offset, the zone is that of now.
func parseTime(text string, now time.Time) (time.Time, error) {
	text = strings.Join(strings.Fields(strings.ReplaceAll(text, ", ", " ")), " ")
	if ago, ok := parseAgo(text); ok {
		return now.Add(-ago), nil
	}
	text = strings.ToUpper(text)
	if text == "NOW" {
		return now, nil
	}
	today := now.Format(time.DateOnly)
	dated := strings.NewReplacer("TODAY", today, "YESTERDAY", now.AddDate(0, 0, -1).Format(time.DateOnly)).Replace(text)
	for _, candidate := range []string{dated, today + " " + text} {
		if t, zoned, ok := parseDated(candidate); ok && zoned {
			return t, nil
		} else if ok {
			return inZone(t, now.Location())
		}
	}
	if yearLast().MatchString(text) {
		return time.Time{}, errors.New("the day and the month could be either way round; give the year first, as in 2026-12-25")
	}
	return time.Time{}, errors.New(`give a duration ago, such as 2h or 7d, or a date or time, such as 2026-12-25, 14:30 or "2026-12-25 14:30"`)
}

func parseAgo(text string) (time.Duration, bool) {
	ago, err := parseDuration(strings.TrimSuffix(text, " ago"))
	return ago, err == nil && ago > 0
}

// parseDated reads a date with an optional time and zone. If the text names no zone, zoned is
// false and t is in UTC.
func parseDated(text string) (t time.Time, zoned, ok bool) {
	matches := func(layout string) bool {
		var err error
		t, err = time.Parse(layout, text)
		return err == nil && t.Year() > 1 // the zero time means none
	}
	for _, date := range dateLayouts {
		if matches(date) {
			return t, false, true
		}
		for _, clock := range clockLayouts {
			for _, layout := range []string{date + " " + clock, date + "T" + clock} {
				zoned = slices.ContainsFunc(zoneLayouts, func(zone string) bool { return matches(layout + zone) })
				if zoned || matches(layout) {
					return t, zoned, true
				}
			}
		}
	}
	return t, false, false
}

// inZone returns the instant at which clocks in zone show wall's date and time. It fails if a
// change of the clocks skipped or repeated that time.
func inZone(wall time.Time, zone *time.Location) (time.Time, error) {
	var found []time.Time
	for _, days := range []int{-1, 1} {
		_, offset := wall.AddDate(0, 0, days).In(zone).Zone()
		t := wall.Add(-time.Duration(offset) * time.Second).In(zone)
		if _, actual := t.Zone(); actual == offset && !slices.ContainsFunc(found, t.Equal) {
			found = append(found, t)
		}
	}
	if len(found) != 1 {
		return time.Time{}, errors.New("the clocks changed then, so that time came twice or never; add its offset, as in 2026-10-25T02:30+02:00")
	}
	return found[0], nil
}
