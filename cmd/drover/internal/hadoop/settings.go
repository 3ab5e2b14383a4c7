package hadoop

import (
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/storage"
)

// A form is how Hadoop writes a setting's value.
type form int

const (
	same form = iota
	milliseconds
	hours
	folder    // a path on the default file system
	hostsFile // a local file that lists hosts
)

// A Setting is one of the cluster's, as Hadoop's JobTracker knew it.
type Setting struct {
	// Key is Drover's name for it.
	Key string

	form  form
	names []string
	// duration reads the setting's value. It is nil unless that is a duration.
	duration func(*model.Settings) time.Duration
}

var oldSettings = []Setting{
	{"tracker.expiry", milliseconds, []string{"mapred.tasktracker.expiry.interval", "mapreduce.jobtracker.expire.trackers.interval"},
		func(s *model.Settings) time.Duration { return s.TrackerExpiry }},
	{"retire.after", milliseconds, []string{"mapred.jobtracker.retirejob.interval"},
		func(s *model.Settings) time.Duration { return s.RetireAfter }},
	{"retire.check", milliseconds, []string{"mapred.jobtracker.retirejob.check"},
		func(s *model.Settings) time.Duration { return s.RetireCheck }},
	{"retire.per-user", same, []string{"mapred.jobtracker.completeuserjobs.maximum"}, nil},
	{"retire.cache", same, []string{"mapred.job.tracker.retiredjobs.cache.size", "mapreduce.jobtracker.retiredjobs.cache.size"}, nil},
	{"history.active", same, []string{"mapred.job.tracker.persist.jobstatus.active", "mapreduce.jobtracker.persist.jobstatus.active"}, nil},
	{"history.retain", hours, []string{"mapred.job.tracker.persist.jobstatus.hours", "mapreduce.jobtracker.persist.jobstatus.hours"},
		func(s *model.Settings) time.Duration { return s.HistoryRetain }},
	{"history.dir", folder, []string{"mapred.job.tracker.persist.jobstatus.dir", "mapreduce.jobtracker.persist.jobstatus.dir"}, nil},
	{"output.retain", hours, []string{"mapred.userlog.retain.hours", "mapreduce.job.userlog.retain.hours"},
		func(s *model.Settings) time.Duration { return s.OutputRetain }},
	{"hosts.include", hostsFile, []string{"mapred.hosts", "mapreduce.jobtracker.hosts.filename"}, nil},
	{"hosts.exclude", hostsFile, []string{"mapred.hosts.exclude", "mapreduce.jobtracker.hosts.exclude.filename"}, nil},
}

// FindSetting returns the setting that has one of Hadoop's keys. For any other key it returns
// a Setting that leaves the key and its values unchanged.
func FindSetting(key string) Setting {
	for _, s := range oldSettings {
		if slices.Contains(s.names, strings.ToLower(strings.TrimSpace(key))) {
			return s
		}
	}
	return Setting{Key: key}
}

func (s Setting) unit() (time.Duration, string) {
	if s.form == hours {
		return time.Hour, "hours"
	}
	return time.Millisecond, "milliseconds"
}

// Parse turns a value as Hadoop writes it into Drover's.
func (s Setting) Parse(value string) (string, error) {
	switch {
	case s.duration != nil:
		unit, units := s.unit()
		n, err := strconv.ParseFloat(strings.TrimSpace(value), 64)
		if n *= float64(unit); err != nil || math.IsNaN(n) || math.Abs(n) >= math.MaxInt64 {
			return "", fmt.Errorf("%s cannot be %.100q: give a number of %s, or set %s with a unit", s.names[0], value, units, s.Key)
		}
		return model.FormatDuration(time.Duration(math.Round(n))), nil
	case s.form == folder && value != "":
		return storage.Resolve(value, "")
	case s.form == hostsFile && strings.Contains(value, "/"):
		return readHosts(value)
	default:
		return value, nil
	}
}

// Format is the inverse of Parse, but leaves a URL or a list of hosts as it is.
func (s Setting) Format(value string) string {
	if s.duration == nil {
		return value
	}
	unit, _ := s.unit()
	d := s.duration(model.NewSettings(maps.All(map[string]string{s.Key: value})))
	return strconv.FormatFloat(float64(d)/float64(unit), 'f', -1, 64)
}

// readHosts returns the words of a file, less its comments, with commas between them.
func readHosts(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	const limit = 1 << 20
	text, err := io.ReadAll(io.LimitReader(file, limit+1))
	if err != nil {
		return "", err
	}
	if len(text) > limit {
		return "", fmt.Errorf("%s is larger than the limit of 1 MiB: give a file with a host on each line", path)
	}
	var hosts []string
	for line := range strings.Lines(strings.ReplaceAll(string(text), "\r", "\n")) {
		line, _, _ = strings.Cut(line, "#")
		hosts = append(hosts, strings.Fields(line)...)
	}
	return strings.Join(hosts, ","), nil
}
