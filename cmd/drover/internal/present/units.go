package present

import (
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// LocalTime gives a date and a time in the local zone.
func LocalTime(unixMs int64) string {
	return When(unixMs != 0, time.UnixMilli(unixMs).Format(time.DateTime))
}

// Elapsed gives the time from fromMs to toMs, or until now if toMs is 0.
func Elapsed(fromMs, toMs int64) string {
	switch {
	case fromMs == 0:
		return ""
	case toMs == 0:
		return Duration(time.Since(time.UnixMilli(fromMs)))
	default:
		return Duration(time.Duration(toMs-fromMs) * time.Millisecond)
	}
}

// Duration gives a rounded duration, for example "42ms", "3.1s" or "2h5m0s". A negative one,
// which comes from clocks that differ, reads as "0s".
func Duration(d time.Duration) string {
	switch {
	case d < time.Second:
		return max(d, 0).Round(time.Millisecond).String() // clocks differ
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	default:
		return d.Round(time.Second).String()
	}
}

// Memory gives, for example, "1.5GiB", as a flag takes it. It gives "" for none.
func Memory(bytes uint64) string {
	return When(bytes > 0, strings.ReplaceAll(Size(bytes), " ", ""))
}

// Milliseconds is Duration for a number of milliseconds.
func Milliseconds(ms int64) string { return Duration(time.Duration(ms) * time.Millisecond) }

// LocalDate gives a date in the local zone.
func LocalDate(unixMs int64) string {
	return When(unixMs != 0, time.UnixMilli(unixMs).Format(time.DateOnly))
}

// Size gives an amount of data, for example "1.5 GiB".
func Size(bytes uint64) string { return humanize.IBytes(bytes) }

// Hours gives seconds as hours, for example "1234.50".
func Hours(seconds float64) string { return fmt.Sprintf("%.2f", seconds/time.Hour.Seconds()) }
