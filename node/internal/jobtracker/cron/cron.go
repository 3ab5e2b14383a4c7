// Package cron works out the ticks of schedules.
//
// A change of the clocks neither skips nor doubles a tick. A line that names hours follows the clock on the
// wall: a time that comes twice ticks the first time, and one that is skipped ticks when the clocks change. A
// line with * for its hours, and @every, follow the time that passes.
package cron

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // for jobtrackers on machines that have no zones

	gocron "github.com/netresearch/go-cron"

	"github.com/drover/drover/fsm/model"
)

const maxLineBytes = 256

// As in Unix cron, a line that gives both a day of the month and a day of the week ticks on either. The 29th of
// February may be eight years away.
var parser = gocron.NewParser(gocron.Minute | gocron.Hour | gocron.Dom | gocron.Month | gocron.Dow | gocron.Descriptor |
	gocron.DowOrDom | gocron.StepWildcard | gocron.StrictDays).WithMaxSearchYears(9)

// A Calendar holds the ticks of one cron line in one time zone.
type Calendar struct {
	zone   *time.Location
	fields *gocron.SpecSchedule // nil for @every
	every  time.Duration
}

// Parse reads a cron line and the name of a time zone. Its error says what is wrong, and what would be right.
func Parse(line, zone string) (Calendar, error) {
	location, err := loadZone(zone)
	if err != nil {
		return Calendar{}, fmt.Errorf("the time zone %.60q is unknown; give one such as UTC, Europe/Paris or America/New_York", zone)
	}
	c := Calendar{zone: location}
	if err := c.parse(strings.ToLower(strings.Join(strings.Fields(line), " "))); err != nil {
		return Calendar{}, fmt.Errorf(`the cron line %.100q is wrong: %w; give minute, hour, day, month and weekday, as in "0 2 * * *", or one such as @daily or "@every 10m"`, line, err)
	}
	return c, nil
}

func (c *Calendar) parse(line string) (err error) {
	switch period, isPeriod := strings.CutPrefix(line, "@every "); {
	case len(line) > maxLineBytes:
		return fmt.Errorf("it is longer than %d bytes", maxLineBytes)
	case strings.Contains(line, "tz="):
		return errors.New("its time zone belongs in --zone")
	case isPeriod:
		if c.every, err = model.ParseDuration(period); err != nil || c.every < time.Second || c.every%time.Second != 0 {
			return errors.New("@every takes a duration of whole seconds")
		}
		return nil
	}
	parsed, err := parser.Parse(line)
	if err != nil {
		return err
	}
	fields, ok := parsed.(*gocron.SpecSchedule)
	if !ok {
		return errors.New("it names no times")
	}
	c.fields = fields
	return nil
}

// zones caches what has been loaded, which is at most one location for each zone that exists.
var zones sync.Map

func loadZone(name string) (*time.Location, error) {
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	} else if name == "Local" || strings.ContainsRune(name, '.') || strings.Contains(name, "//") {
		return nil, errors.New("not the name of a zone") // the first would differ between jobtrackers
	}
	zone, err := time.LoadLocation(name)
	if err == nil {
		zones.Store(name, zone)
	}
	return zone, err
}

// Next returns the first tick after a time, or zero if there is none. @every counts from that time.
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
