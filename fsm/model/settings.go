package model

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/dustin/go-humanize"
)

// Settings are the cluster's replicated settings. AllSettings explains each.
type Settings struct {
	GraylistWindow    time.Duration
	HistoryActive     bool
	HistoryDir        string
	HistoryMaxBytes   uint64
	HistoryRetain     time.Duration
	ExcludedHosts     Hosts
	IncludedHosts     Hosts
	KeysPerUser       int
	DefaultTimeLimit  time.Duration
	MaxTimeLimit      time.Duration
	MaxUnfinishedJobs int
	LaunchTimeout     time.Duration
	NearWait          time.Duration
	OutputDir         string
	OutputMaxBytes    uint64
	OutputRetain      time.Duration
	RetireAfter       time.Duration
	RetireCache       int
	RetireCheck       time.Duration
	RetirePerUser     int
	SpeculateAfter    time.Duration
	StateMaxBytes     uint64
	TrackerExpiry     time.Duration
	TrackerGrace      time.Duration
	TrackerPatience   time.Duration
	UserMaxGPUs       Caps
	UserMaxSlots      Caps
	PrivateUIDs       UIDRange
	UserWeights       Weights
}

// A Setting describes one field of Settings, as users see it.
type Setting struct {
	Key, Default, Type, Range, Help string

	assign func(s *Settings, text string) error
}

// AllSettings yields every setting, by key.
func AllSettings() iter.Seq[Setting] { return slices.Values(settings) }

const tenYears = "87600h"

var settings = []Setting{
	define("graylist.window", "3h", duration, "1s", "720h", func(s *Settings) *time.Duration { return &s.GraylistWindow },
		"a host gets work last once four jobs within this time have found it broken"),
	define("history.active", "true", boolean, "", "", func(s *Settings) *bool { return &s.HistoryActive },
		"keep a record of each finished job, and retire none before it is stored"),
	define("history.dir", "", location, "", "", func(s *Settings) *string { return &s.HistoryDir },
		"a file://, hdfs:// or s3:// folder for new records; unset, each jobtracker's own disk"),
	define("history.max-bytes", "10GiB", size, "1MiB", "1PiB", func(s *Settings) *uint64 { return &s.HistoryMaxBytes },
		"delete the oldest records past this size"),
	define("history.retain", "720h", duration, "1s", tenYears, func(s *Settings) *time.Duration { return &s.HistoryRetain },
		"delete a record this long after its job's end"),
	define("hosts.exclude", "", hosts, "", "", func(s *Settings) *Hosts { return &s.ExcludedHosts },
		"refuse the trackers on these hosts, and end their attempts at once"),
	define("hosts.include", "", hosts, "", "", func(s *Settings) *Hosts { return &s.IncludedHosts },
		"admit only the trackers on these hosts; unset, on any"),
	define("idempotency.per-user", "100000", count, "1", "10000000", func(s *Settings) *int { return &s.KeysPerUser },
		"how many idempotency keys of a user's own choosing are remembered; past it, submits with a new one are refused"),
	define("jobs.default-time-limit", "none", limit, "0s", tenYears, func(s *Settings) *time.Duration { return &s.DefaultTimeLimit },
		"the --time-limit of a new job that has none"),
	define("jobs.max-time-limit", "none", limit, "0s", tenYears, func(s *Settings) *time.Duration { return &s.MaxTimeLimit },
		"the longest --time-limit that a new job may have, or that its user may change to"),
	define("jobs.max-unfinished", "100000", count, "1", "1000000", func(s *Settings) *int { return &s.MaxUnfinishedJobs },
		"refuse submits while this many jobs are pending or running"),
	define("launch.timeout", "60s", duration, "1s", "24h", func(s *Settings) *time.Duration { return &s.LaunchTimeout },
		"fail an attempt that its tracker has not accepted in this time"),
	define("near.wait", "3s", duration, "0s", "1h", func(s *Settings) *time.Duration { return &s.NearWait },
		"how long a job with --near waits for its hosts, and then again for their racks"),
	define("output.dir", "", location, "", "", func(s *Settings) *string { return &s.OutputDir },
		"a file://, hdfs:// or s3:// folder for new jobs' long stdout, files and logs; unset, two trackers keep them"),
	define("output.max-bytes", "10GiB", size, "1MiB", "1PiB", func(s *Settings) *uint64 { return &s.OutputMaxBytes },
		"what each tracker keeps of stdout, files and logs, copies included; past it logs go first, and then the oldest results of the user who holds most"),
	define("output.retain", "168h", duration, "1s", tenYears, func(s *Settings) *time.Duration { return &s.OutputRetain },
		"how long the long stdout, files and logs of a job are kept after its end"),
	define("retire.after", "24h", duration, "1s", tenYears, func(s *Settings) *time.Duration { return &s.RetireAfter },
		"retire a job from memory this long after its end"),
	define("retire.cache", "1000", count, "0", "100000", func(s *Settings) *int { return &s.RetireCache },
		"how many retired jobs keep their status in memory"),
	define("retire.check", "1m", duration, "1s", "24h", func(s *Settings) *time.Duration { return &s.RetireCheck },
		"how often to look for jobs to retire"),
	define("retire.per-user", "100", count, "1", "1000000", func(s *Settings) *int { return &s.RetirePerUser },
		"how many finished jobs each user keeps in memory"),
	define("speculate.after", "10s", duration, "1s", "720h", func(s *Settings) *time.Duration { return &s.SpeculateAfter },
		"no attempt counts as a straggler before it has run this long"),
	define("state.max-bytes", "2GiB", size, "1MiB", "1TiB", func(s *Settings) *uint64 { return &s.StateMaxBytes },
		"retire jobs as the state nears this size; refuse a job whose tasks would not fit in it"),
	define("tracker.expiry", "60s", duration, "1s", "24h", func(s *Settings) *time.Duration { return &s.TrackerExpiry },
		"give up any tracker that has been silent this long, except for attempts that tracker.patience protects"),
	define(GraceKey, DefaultGrace(0), duration, "1s", "24h", func(s *Settings) *time.Duration { return &s.TrackerGrace },
		"give up a tracker that gossip has lost and that has been silent this long; by default 20s above 3,000 trackers, and 30s above 6,000"),
	define("tracker.patience", "10m", duration, "0s", "24h", func(s *Settings) *time.Duration { return &s.TrackerPatience },
		"an attempt on a silent tracker is waited for a tenth of the time that it has run, but at most this long"),
	define("users.max-gpus", "", caps, "", "", func(s *Settings) *Caps { return &s.UserMaxGPUs },
		"how many GPUs each user's tasks may hold at once, as NAME=N,...; * is anyone else, and --preemptible jobs do not count"),
	define("users.max-slots", "", caps, "", "", func(s *Settings) *Caps { return &s.UserMaxSlots },
		"how many slots each user's tasks may hold at once, as NAME=N,...; * is anyone else, and --preemptible jobs do not count"),
	// The default is clear of the ranges that systemd, containers and SSSD use.
	define("users.private-uids", "2100000000-2100999999", uids, "", "", func(s *Settings) *UIDRange { return &s.PrivateUIDs },
		"the range from which a user without a Unix account gets a uid; a change affects only new users"),
	define("users.weights", "", weights, "", "", func(s *Settings) *Weights { return &s.UserWeights },
		"users' shares of the slots, as NAME=N,...; anyone else has 1"),
}

// NewSettings returns the defaults, overridden by values. It passes over what it
// does not understand, which a later release must have set.
func NewSettings(values iter.Seq2[string, string]) *Settings {
	s := new(Settings)
	for _, setting := range settings {
		if err := setting.assign(s, setting.Default); err != nil {
			panic(fmt.Sprintf("the default of %s: %v", setting.Key, err))
		}
	}
	for key, value := range values {
		if setting, err := LookupSetting(key); err == nil {
			_ = setting.assign(s, value)
		}
	}
	return s
}

// LookupSetting finds a setting by its key, in any letter case.
func LookupSetting(key string) (Setting, error) {
	const longest = 64 // bounds the search for the nearest
	wanted := strings.ToLower(strings.TrimSpace(key))
	wanted = wanted[:min(len(wanted), longest)]
	distance := func(s Setting) int {
		if _, last, _ := strings.Cut(s.Key, "."); last == wanted {
			return 1
		}
		return levenshtein.ComputeDistance(s.Key, wanted)
	}
	nearest := slices.MinFunc(settings, func(a, b Setting) int { return cmp.Compare(distance(a), distance(b)) })
	if nearest.Key != wanted {
		return Setting{}, fmt.Errorf("there is no setting %.*q; did you mean %s? `drover cluster config list` shows them all", longest, key, nearest.Key)
	}
	return nearest, nil
}

// Check reports whether the setting can take a value.
func (s Setting) Check(value string) error {
	if err := s.assign(new(Settings), value); err != nil {
		return fmt.Errorf("%s cannot be %.100q: %w", s.Key, value, err)
	}
	return nil
}

// A valueType reads the values of some settings.
type valueType[T any] struct {
	name    string
	example string
	parse   func(string) (T, error)
	compare func(a, b T) int // if they have a range
}

var (
	boolean  = valueType[bool]{"boolean", "true or false", func(s string) (bool, error) { return strconv.ParseBool(strings.ToLower(s)) }, nil}
	count    = valueType[int]{"count", "a whole number", strconv.Atoi, cmp.Compare[int]}
	duration = valueType[time.Duration]{"duration", "a duration in s, m, h, d or w, such as 90s or 30d", ParseDuration, cmp.Compare[time.Duration]}
	limit    = valueType[time.Duration]{"duration", "a duration in s, m, h, d or w, such as 90s or 30d, or none", parseLimit, cmp.Compare[time.Duration]}
	caps     = valueType[Caps]{"caps", "each user once, with a whole number or none, and * for all others, as in ann=8,*=16", parseCaps, nil}
	size     = valueType[uint64]{"size", "a size with its unit, such as 512MiB or 2GiB", parseSize, cmp.Compare[uint64]}
	hosts    = valueType[Hosts]{"hosts", "host names or IP addresses with commas between them, and no ports or patterns", parseHosts, nil}
	weights  = valueType[Weights]{"weights", "each user once, with a number from 0.001 to 1000000, as in ann=2,bob=0.5", parseWeights, nil}
	uids     = valueType[UIDRange]{"range", "two uids from 1000 to 2147483647, the lower first, as in 70000-79999", parseUIDRange, nil}
	// The jobtrackers check that a location is a URL that they can use.
	location = valueType[string]{"url", "", func(s string) (string, error) { return s, nil }, nil}
)

// parseLimit reads a duration, where none is 0.
func parseLimit(text string) (time.Duration, error) {
	if strings.EqualFold(text, "none") {
		return 0, nil
	}
	return ParseDuration(text)
}

func parseSize(text string) (uint64, error) {
	if strings.TrimRight(text, "0123456789.") != text || strings.Contains(text, ",") {
		return 0, errors.New("no unit, or a comma that may mean either a fraction or thousands")
	}
	return humanize.ParseBytes(text)
}

func define[T any](key, initial string, t valueType[T], least, most string, field func(*Settings) *T, help string) Setting {
	s := Setting{Key: key, Default: initial, Type: t.name, Help: help}
	if t.compare != nil {
		s.Range = least + " to " + most
	}
	low, _ := t.parse(least) // a test sets each bound
	high, _ := t.parse(most)
	s.assign = func(settings *Settings, text string) error {
		value, err := t.parse(text)
		if err != nil {
			return fmt.Errorf("give %s", t.example)
		}
		if t.compare != nil && (t.compare(value, low) < 0 || t.compare(value, high) > 0) {
			return fmt.Errorf("its range is %s", s.Range)
		}
		*field(settings) = value
		return nil
	}
	return s
}

// GraceKey names the one setting whose default depends on the cluster.
const GraceKey = "tracker.grace"

// DefaultGrace is the default of tracker.grace for a number of trackers. An idle tracker sends three heartbeats in
// each grace, so this keeps them under about a thousand a second.
func DefaultGrace(trackers int) string {
	switch {
	case trackers <= 3000:
		return "10s"
	case trackers <= 6000:
		return "20s"
	default:
		return "30s"
	}
}

// DefaultFor is the setting's default in a cluster with so many trackers.
func (s Setting) DefaultFor(trackers int) string {
	if s.Key == GraceKey {
		return DefaultGrace(trackers)
	}
	return s.Default
}

// MinExpiry is the shortest silence after which a tracker can be declared lost: the lesser of tracker.grace
// and tracker.expiry.
func (s *Settings) MinExpiry() time.Duration { return min(s.TrackerGrace, s.TrackerExpiry) }

// TimeLimitFor returns the time limit of a new job that has these controls, in milliseconds. It may be past
// MaxTimeLimit only if they ask for that.
func (s *Settings) TimeLimitFor(c *Controls) int64 {
	switch {
	case c != nil && c.TimeLimitMs != nil:
		return *c.TimeLimitMs
	case PastLimit(s.DefaultTimeLimit, s.MaxTimeLimit):
		return s.MaxTimeLimit.Milliseconds()
	default:
		return s.DefaultTimeLimit.Milliseconds()
	}
}
