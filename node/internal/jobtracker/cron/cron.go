// Package cron works out the ticks of schedules.
//
// A change of the clocks neither skips nor doubles a tick. A line that names hours follows the clock on the
// wall: a time that comes twice ticks the first time, and one that is skipped ticks when the clocks change. A
// line with * for its hours, and @every, follow the time that passes.
package cron

import (
	"time"

	gocron "github.com/netresearch/go-cron"

	"github.com/drover/drover/fsm/model"
)

// A Calendar holds the ticks of one cron line in one time zone.
type Calendar struct {
	line   string
	zone   *time.Location
	fields *gocron.SpecSchedule // nil for @every
	every  time.Duration
}

// Line returns the cron line, with one space between its words.
func (c Calendar) Line() string { return c.line }

// Zone returns the name of the time zone.
func (c Calendar) Zone() string { return c.zone.String() }

// Next returns the first tick after a time. @every counts from that time.
func (c Calendar) Next(after time.Time) time.Time {
	const allHours = 1<<24 - 1
	switch {
	case c.fields == nil:
		return after.Truncate(time.Second).Add(c.every)
	case c.fields.Hour&allHours == allHours:
		return c.fields.Next(after.In(c.zone))
	}
	for wall := c.fields.Next(after.Add(c.offsetAt(after)).UTC()); !wall.IsZero(); wall = c.fields.Next(wall) {
		if tick := c.firstShowing(wall); tick.After(after) {
			return tick
		}
	}
	return time.Time{}
}

func (c Calendar) offsetAt(t time.Time) time.Duration {
	_, seconds := t.In(c.zone).Zone()
	return time.Duration(seconds) * time.Second
}

// firstShowing returns the first instant at which the zone's clocks show a time that is given in UTC, or have
// jumped past it.
func (c Calendar) firstShowing(wall time.Time) time.Time {
	before, after := c.offsetAt(wall.AddDate(0, 0, -1)), c.offsetAt(wall.AddDate(0, 0, 1))
	for _, offset := range []time.Duration{before, after} {
		if c.offsetAt(wall.Add(-offset)) == offset {
			return wall.Add(-offset)
		}
	}
	change, _ := wall.Add(-before).In(c.zone).ZoneBounds()
	return change
}

// last returns the last tick at or before now, given one that is.
func (c Calendar) last(tick, now time.Time) time.Time {
	if c.fields == nil {
		return tick.Add(now.Sub(tick).Truncate(c.every))
	}
	// After a long outage there may be millions of ticks, so begin with a recent one.
	for back := time.Minute; back > 0 && back < now.Sub(tick); back *= 2 {
		if recent := c.Next(now.Add(-back)); !recent.IsZero() && !recent.After(now) {
			tick = recent
		}
	}
	for next := c.Next(tick); !next.IsZero() && !next.After(now); next = c.Next(tick) {
		tick = next
	}
	return tick
}

// Ticks implements fsm.Calendar.
func Ticks(s *model.Schedule, now time.Time) (lastMS, nextMS int64, err error) {
	c, err := Parse(s.Cron, s.Zone)
	if err != nil {
		return 0, 0, err
	}
	if due := time.UnixMilli(s.NextMs); s.NextMs != 0 && !due.After(now) {
		now = c.last(due, now)
		lastMS = now.UnixMilli()
	}
	if next := c.Next(now); !next.IsZero() {
		nextMS = next.UnixMilli()
	}
	return lastMS, nextMS, nil
}
