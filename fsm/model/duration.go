package model

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	sync "sync"
	"time"
)

var weeksAndDays = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:([\d.]+)w)?(?:([\d.]+)d)?(.*)$`) })

// ParseDuration is time.ParseDuration with weeks and days too, which come first, as in 1w2d12h. It ignores
// spaces and letter case. A day is 24 hours.
func ParseDuration(text string) (time.Duration, error) {
	parts := weeksAndDays().FindStringSubmatch(strings.ToLower(strings.Join(strings.Fields(text), "")))
	if parts[1]+parts[2] == "" {
		return time.ParseDuration(parts[3])
	}
	weeks, weeksErr := strconv.ParseFloat(cmp.Or(parts[1], "0"), 64)
	days, daysErr := strconv.ParseFloat(cmp.Or(parts[2], "0"), 64)
	if err := errors.Join(weeksErr, daysErr); err != nil {
		return 0, err
	}
	return time.ParseDuration(fmt.Sprintf("%fh%s", 24*(7*weeks+days), parts[3]))
}

var zeroUnits = strings.NewReplacer("h0m0s", "h", "m0s", "m")

// FormatDuration writes a duration as one would type it: 2h for 2h0m0s, and 3d12h for 84h.
func FormatDuration(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < 2*day:
		return zeroUnits.Replace(d.String())
	case d%day == 0:
		return fmt.Sprintf("%dd", d/day)
	default:
		return fmt.Sprintf("%dd%s", d/day, FormatDuration(d%day))
	}
}
