package flagvalue

import (
	"strings"
	"testing"
	"time"
)

func TestParseTime(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	now := time.Date(2026, 12, 25, 18, 0, 0, 0, berlin)
	for want, texts := range map[string][]string{
		"2026-12-25T17:00:00Z": {"now"},
		"2026-12-25T15:00:00Z": {"2h", " 2h ago ", "120m", "16:00", "4pm", "4:00 PM", "today 16:00", "15:00 UTC", "15:00Z"},
		"2026-12-18T17:00:00Z": {"7d", "1w", "6d24h"},
		"2026-12-23T23:00:00Z": {"Yesterday", "2026-12-24", "2026/12/24", "24 dec 2026", "December 24, 2026"},
		"2026-07-01T12:30:00Z": {"2026-7-1 14:30", "2026-07-01T14:30:00", "2026-07-01t12:30:00.250z", "2026-07-01 08:30 -0400", "Jul 1, 2026, 2:30pm"},
		"2026-10-25T00:30:00Z": {"2026-10-25T02:30+02:00"},

		"either way round": {"01/02/2026", "1.2.26", "03-04-05", "1/2"},
		"twice or never":   {"2026-10-25 02:30", "2026-03-29 02:30"},
		"give a duration":  {"", "2", "0", "2026", "1766685600", "-2h", "2M", "9999w9999999h", "2026-02-30", "0001-01-01", "25:00", "14:30 CST", "soon"},
	} {
		for _, text := range texts {
			at, err := parseTime(text, now)
			got := at.UTC().Format(time.RFC3339)
			if err != nil {
				got = err.Error()
			}
			if !strings.Contains(got, want) {
				t.Errorf("%q gives %s, want %s", text, got, want)
			}
		}
	}
}
