package cron

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/drover/drover/fsm/model"
)

const layout = "2006-01-02T15:04:05Z07:00"

func instant(t *testing.T, text string) time.Time {
	t.Helper()
	at, err := time.Parse(layout, text)
	if err != nil {
		t.Fatal(err)
	}
	return at
}

func calendar(t *testing.T, line, zone string) Calendar {
	t.Helper()
	c, err := Parse(line, zone)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestNext(t *testing.T) {
	for _, c := range []struct{ about, line, zone, after, want string }{
		{"a tick is after the time, never at it", "0 2 * * *", "", "2027-01-01T02:00:00Z", "2027-01-02T02:00:00Z 2027-01-03T02:00:00Z"},
		{"a skipped time ticks at the change", "30 2 * * *", "Europe/Paris", "2027-03-27T00:00:00Z",
			"2027-03-27T02:30:00+01:00 2027-03-28T03:00:00+02:00 2027-03-29T02:30:00+02:00"},
		{"several skipped times tick once", "*/20 2 * * *", "Europe/Paris", "2027-03-28T00:00:00Z", "2027-03-28T03:00:00+02:00 2027-03-29T02:00:00+02:00"},
		{"a repeated time ticks the first time", "30 2 * * *", "Europe/Paris", "2027-10-30T00:00:00Z",
			"2027-10-30T02:30:00+02:00 2027-10-31T02:30:00+02:00 2027-11-01T02:30:00+01:00"},
		{"nor does it tick for a schedule added between the two", "30 2 * * *", "Europe/Paris", "2027-10-31T02:10:00+01:00", "2027-11-01T02:30:00+01:00"},
		{"an hourly line goes on through the spring change", "30 * * * *", "Europe/Paris", "2027-03-28T01:00:00+01:00",
			"2027-03-28T01:30:00+01:00 2027-03-28T03:30:00+02:00 2027-03-28T04:30:00+02:00"},
		{"and through the autumn change", "@hourly", "Europe/Paris", "2027-10-31T01:30:00+02:00",
			"2027-10-31T02:00:00+02:00 2027-10-31T02:00:00+01:00 2027-10-31T03:00:00+01:00"},
		{"half an hour is skipped", "15 2 * * *", "Australia/Lord_Howe", "2027-10-02T12:00:00+10:30", "2027-10-03T02:30:00+11:00 2027-10-04T02:15:00+11:00"},
		{"half an hour is repeated", "45 1 * * *", "Australia/Lord_Howe", "2027-04-03T12:00:00+11:00", "2027-04-04T01:45:00+11:00 2027-04-05T01:45:00+10:30"},
		{"an hourly line loses no tick to that half hour", "15 * * * *", "Australia/Lord_Howe", "2027-10-03T01:00:00+10:30",
			"2027-10-03T01:15:00+10:30 2027-10-03T02:45:00+11:00 2027-10-03T03:15:00+11:00"},
		{"midnight is skipped", "@daily", "America/Sao_Paulo", "2018-11-03T12:00:00-03:00", "2018-11-04T01:00:00-02:00 2018-11-05T00:00:00-02:00"},
		{"the hour before midnight is repeated", "30 23 * * *", "America/Sao_Paulo", "2019-02-16T12:00:00-02:00", "2019-02-16T23:30:00-02:00 2019-02-17T23:30:00-03:00"},
		{"a whole day is skipped", "0 12 * * *", "Pacific/Apia", "2011-12-29T13:00:00-10:00", "2011-12-31T00:00:00+14:00 2011-12-31T12:00:00+14:00"},
		{"a day and a weekday tick on either", "0 0 13 * fri", "", "2027-01-05T00:00:00Z", "2027-01-08T00:00:00Z 2027-01-13T00:00:00Z 2027-01-15T00:00:00Z"},
		{"but on both if one begins with *", "0 0 */2 * fri", "", "2027-01-05T00:00:00Z", "2027-01-15T00:00:00Z 2027-01-29T00:00:00Z 2027-02-05T00:00:00Z"},
		{"a day that no month has leaves the weekday", "0 0 30 2 mon", "", "2027-01-01T00:00:00Z", "2027-02-01T00:00:00Z 2027-02-08T00:00:00Z"},
		{"short months have no 31st", "0 0 31 * *", "", "2027-01-31T00:00:00Z", "2027-03-31T00:00:00Z 2027-05-31T00:00:00Z"},
		{"2100 is no leap year", "0 0 29 2 *", "Europe/Paris", "2095-01-01T00:00:00Z", "2096-02-29T00:00:00+01:00 2104-02-29T00:00:00+01:00"},
		{"the longest wait", "0 0 29 2 */7", "", "2088-03-01T00:00:00Z", "2128-02-29T00:00:00Z"},
		{"Sunday is 7 too", "0 0 * * 6-7", "", "2027-01-01T00:00:00Z", "2027-01-02T00:00:00Z 2027-01-03T00:00:00Z 2027-01-09T00:00:00Z"},
		{"a range may wrap", "0 23-1 * * *", "", "2027-01-01T12:00:00Z", "2027-01-01T23:00:00Z 2027-01-02T00:00:00Z 2027-01-02T01:00:00Z 2027-01-02T23:00:00Z"},
		{"capitals, zeros and white space", " 05\t09  ? JUL Mon-WED\r\n", "utc", "2027-01-01T00:00:00Z", "2027-07-05T09:05:00Z 2027-07-06T09:05:00Z"},
		{"@weekly is on Sunday", "@Weekly", "", "2027-01-01T00:00:00Z", "2027-01-03T00:00:00Z"},
		{"@every counts from a whole second", "@every 90s", "", "2027-01-01T00:00:07.9Z", "2027-01-01T00:01:37Z 2027-01-01T00:03:07Z"},
		{"@every ignores the clocks", "@EVERY 1d", "Europe/Paris", "2027-03-27T12:00:00+01:00", "2027-03-28T13:00:00+02:00"},
	} {
		cal, want := calendar(t, c.line, c.zone), strings.Fields(c.want)
		var got []string
		for at := instant(t, c.after); len(got) < len(want); got = append(got, at.In(cal.zone).Format(layout)) {
			at = cal.Next(at)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: %q in %q (-want +got):\n%s", c.about, c.line, c.zone, diff)
		}
	}
}

// Whatever the clocks do, a daily line ticks once on each date, and Next agrees with itself from any time between.
func TestDailyLinesTickOnceADay(t *testing.T) {
	for _, zone := range []string{"Europe/Paris", "Australia/Lord_Howe", "America/Santiago", "America/Havana", "Africa/Casablanca", "Antarctica/Troll"} {
		for _, line := range []string{"0 0 * * *", "30 0 * * *", "45 1 * * *", "0 2 * * *", "15 2 * * *", "0 3 * * *", "59 23 * * *"} {
			c := calendar(t, line, zone)
			for _, year := range []int{2027, 2044} { // the second is past the changes that the zones' files list
				last := c.Next(time.Date(year, 1, 0, 0, 0, 0, -1, c.zone))
				for day := 1; day <= 366; day++ {
					tick := c.Next(last)
					if got, want := tick.In(c.zone).Format(time.DateOnly), time.Date(year, 1, day, 0, 0, 0, 0, time.UTC).Format(time.DateOnly); got != want {
						t.Fatalf("%q in %s: the tick after %s is %s, want one on %s", line, zone, last.In(c.zone), tick.In(c.zone), want)
					}
					for _, from := range []time.Time{last.Add(20 * time.Minute), last.Add(50 * time.Minute), tick.Add(-time.Millisecond)} {
						if again := c.Next(from); !again.Equal(tick) {
							t.Fatalf("%q in %s: the tick after %s is %s, want %s", line, zone, from.In(c.zone), again.In(c.zone), tick.In(c.zone))
						}
					}
					last = tick
				}
			}
		}
	}
}

func TestTicks(t *testing.T) {
	for _, c := range []struct{ about, line, zone, due, now, last, next string }{
		{"on time", "0 2 * * *", "UTC", "2027-01-01T02:00:00Z", "2027-01-01T02:00:00Z", "2027-01-01T02:00:00Z", "2027-01-02T02:00:00Z"},
		{"late, so @every does not drift", "@every 10s", "UTC", "2027-01-01T00:00:03Z", "2027-01-01T00:00:09Z", "2027-01-01T00:00:03Z", "2027-01-01T00:00:13Z"},
		{"years of periods", "@every 10s", "UTC", "2027-01-01T00:00:03Z", "2047-01-01T00:00:09Z", "2047-01-01T00:00:03Z", "2047-01-01T00:00:13Z"},
		{"years of minutes", "* * * * *", "Europe/Paris", "2027-01-01T00:00:00Z", "2127-06-01T10:20:30Z", "2127-06-01T10:20:00Z", "2127-06-01T10:21:00Z"},
		{"years of one busy month", "* * * jan *", "UTC", "2027-01-01T00:00:00Z", "2037-12-01T00:00:00Z", "2037-01-31T23:59:00Z", "2038-01-01T00:00:00Z"},
		{"years of leap days", "0 0 29 2 *", "UTC", "2028-02-29T00:00:00Z", "2039-01-01T00:00:00Z", "2036-02-29T00:00:00Z", "2040-02-29T00:00:00Z"},
		{"back in a repeated hour", "30 2 * * *", "Europe/Paris", "2027-10-20T00:30:00Z", "2027-10-31T01:45:00Z", "2027-10-31T00:30:00Z", "2027-11-01T01:30:00Z"},
		{"after a clock that was far ahead", "0 2 * * *", "UTC", "2037-01-01T02:00:00Z", "2027-01-01T00:00:00Z", "1970-01-01T00:00:00Z", "2027-01-01T02:00:00Z"},
	} {
		last, next, err := Ticks(&model.Schedule{Cron: c.line, Zone: c.zone, NextMs: instant(t, c.due).UnixMilli()}, instant(t, c.now))
		if err != nil || last != instant(t, c.last).UnixMilli() || next != instant(t, c.next).UnixMilli() {
			t.Errorf("%s: got %s, %s and %v, want %s and %s", c.about, time.UnixMilli(last).UTC(), time.UnixMilli(next).UTC(), err, c.last, c.next)
		}
	}
}

func TestRefusals(t *testing.T) {
	for line, want := range map[string]string{
		"":                                      "it has 0 fields",
		"daily":                                 "it has 1 field;",
		"0 2 * *":                               "it has 4 fields",
		"0 0 2 * * *":                           "it has 6 fields",
		"0 2 * * * ./backup.sh --all":           "it has 7 fields",
		"60 * * * *":                            `its minute cannot be "60"; give 0 to 59`,
		"0 24 * * *":                            `its hour cannot be "24"`,
		"0 2am * * *":                           `its hour cannot be "2am"`,
		"0 0 0 * *":                             `its day cannot be "0"`,
		"0 0 L * *":                             `its day cannot be "l"`,
		"0 0 1 13 *":                            `its month cannot be "13"`,
		"0 0 * mon *":                           `its month cannot be "mon"`,
		"0 0 * * monday":                        "sun to sat",
		"0 0 * * fri#3":                         "its weekday",
		"0 9 * * 1–5":                           "its weekday",
		", * * * *":                             "its minute",
		"1,,2 * * * *":                          "its minute",
		"*-5 * * * *":                           "its minute",
		"+5 * * * *":                            "its minute",
		"'0 2 * * *'":                           "its minute",
		"*/0 * * * *":                           "its minute",
		"*/90 * * * *":                          "@every 90m",
		"0 0 30 2 *":                            "never tick",
		"0 0 31 apr,jun */2":                    "never tick",
		"CRON_TZ=Europe/Paris 0 2 * * *":        "--zone",
		"@reboot":                               "@hourly",
		"@triggered":                            "@hourly",
		"@every_aligned 1h":                     "@hourly",
		"@daily 2":                              "@hourly",
		"@every":                                "with a unit",
		"@every 10":                             "with a unit",
		"@every 0s":                             "with a unit",
		"@every -1h":                            "with a unit",
		"@every 1500ms":                         "whole number of seconds",
		"@every 99999999w":                      "with a unit",
		strings.Repeat("1,", 200) + "1 * * * *": "longer than",
	} {
		if _, err := Parse(line, "UTC"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want an error with %q", line, err, want)
		}
	}
	for _, zone := range []string{"Paris", "Mars/Olympus", "+02:00", "Local", "localtime", "posixrules", "right/UTC", "Europe", "Europe//Paris", "../UTC", "/etc/localtime"} {
		if _, err := Parse("@daily", zone); err == nil || !strings.Contains(err.Error(), "Europe/Paris") {
			t.Errorf("the zone %q: got %v, want an error with an example", zone, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, line := range []string{"0 2 * * *", "*/5 1-3,22 29 feb */7", "@every 1w", "@monthly", "5/15 * ? nov-feb fri-mon/2"} {
		f.Add(line)
	}
	f.Fuzz(func(t *testing.T, line string) {
		now := time.Date(2027, 3, 28, 0, 30, 0, 0, time.UTC)
		if c, err := Parse(line, "Europe/Paris"); err == nil && !c.Next(now).After(now) {
			t.Errorf("%q is accepted, and its next tick is %s", line, c.Next(now))
		}
	})
}
