package cron

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
	_ "time/tzdata" // for jobtrackers on machines that have no zones

	"github.com/dustin/go-humanize/english"
	gocron "github.com/netresearch/go-cron"

	"github.com/drover/drover/fsm/model"
)

const (
	maxLineBytes = 256
	// maxGapYears is the longest wait for a tick: that for a 29th of February that is a Sunday.
	maxGapYears = 40
)

// As in Unix cron, a line that gives both a day of the month and a day of the week ticks on either, unless one
// of them begins with *.
var parser = gocron.MustNewParser(gocron.Minute | gocron.Hour | gocron.Dom | gocron.Month | gocron.Dow | gocron.Descriptor |
	gocron.DowOrDom | gocron.StepWildcard | gocron.StrictDays).WithMaxSearchYears(maxGapYears)

var shorthands = []string{"@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually"}

var fields = []struct{ name, values string }{
	{"minute", "0 to 59"}, {"hour", "0 to 23"}, {"day", "1 to 31"}, {"month", "1 to 12 or jan to dec"}, {"weekday", "0 to 7 or sun to sat"},
}

// listItem is stricter than the library, which reads *-5 as *, and a lone comma as a field that never matches.
var listItem = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(\*|\?|(\d+|[a-z]{3})(-(\d+|[a-z]{3}))?)(/\d+)?$`) })

// Parse reads a cron line and the name of a time zone, where "" is UTC. It refuses a line that would never tick.
// Its error says what is wrong, and what would be right.
func Parse(line, zone string) (Calendar, error) {
	location, err := loadZone(zone)
	if err != nil {
		return Calendar{}, fmt.Errorf("the time zone %.60q is unknown; give one such as UTC, Europe/Paris or America/New_York, with its capitals", zone)
	}
	c := Calendar{line: strings.Join(strings.Fields(line), " "), zone: location}
	if err := c.parse(strings.ToLower(c.line)); err != nil {
		return Calendar{}, fmt.Errorf("the cron line %.100q is wrong: %w", line, err)
	}
	return c, nil
}

func (c *Calendar) parse(line string) (err error) {
	switch period, isPeriod := strings.CutPrefix(line+" ", "@every "); {
	case len(line) > maxLineBytes:
		return fmt.Errorf("it is longer than %d bytes; use ranges and steps, or two schedules", maxLineBytes)
	case strings.Contains(line, "tz="):
		return errors.New("it names a time zone; give that with --zone")
	case isPeriod:
		if c.every, err = model.ParseDuration(period); err != nil || c.every < time.Second || c.every%time.Second != 0 {
			return errors.New(`@every takes a whole number of seconds with a unit, as in "@every 90s", "@every 10m" or "@every 2d"`)
		}
		return nil
	case strings.HasPrefix(line, "@"):
		if !slices.Contains(shorthands, line) {
			return fmt.Errorf(`with an @, give %s, or one such as "@every 10m"`, strings.Join(shorthands, ", "))
		}
	default:
		if err := checkFields(strings.Fields(line)); err != nil {
			return err
		}
	}
	parsed, err := parser.Parse(line)
	if err != nil { // each field is good by itself
		return errors.New("none of its months has such a day, so it would never tick; give another day or month")
	}
	c.fields = parsed.(*gocron.SpecSchedule) // as for all five-field lines and shorthands
	return nil
}

// checkFields tries each field by itself, so as to name the one that is wrong.
func checkFields(words []string) error {
	if len(words) != len(fields) {
		return fmt.Errorf(`it has %s; give five, for minute, hour, day, month and weekday, as in "0 2 * * *", or one such as @daily or "@every 10s"`,
			english.Plural(len(words), "field", ""))
	}
	for i, word := range words {
		alone := slices.Repeat([]string{"*"}, len(fields))
		alone[i] = word
		if _, err := parser.Parse(strings.Join(alone, " ")); err == nil && !slices.ContainsFunc(strings.Split(word, ","), isNoListItem) {
			continue
		}
		advice := "a list such as 1,3, a range such as 1-5, or * for all"
		if strings.Contains(word, "/") {
			advice = `with a step that is less than its range; for a longer period, give a line such as "@every 90m"`
		}
		return fmt.Errorf("its %s cannot be %q; give %s, %s", fields[i].name, word, fields[i].values, advice)
	}
	return nil
}

func isNoListItem(text string) bool { return !listItem().MatchString(text) }

// zoneName leaves out the files that only some machines have beside the zones, such as localtime and right/UTC.
var zoneName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Z][\w+-]*(/[\w+-]+)*$`) })

// zones caches what has been loaded, which is at most one location for each zone that exists.
var zones sync.Map

func loadZone(name string) (*time.Location, error) {
	if zone, ok := zones.Load(name); ok {
		return zone.(*time.Location), nil
	} else if name == "" || strings.EqualFold(name, "UTC") {
		return time.UTC, nil
	} else if name == "Local" || !zoneName().MatchString(name) {
		return nil, errors.New("not a zone that is the same on every jobtracker")
	}
	zone, err := time.LoadLocation(name)
	if err == nil {
		zones.Store(name, zone)
	}
	return zone, err
}
