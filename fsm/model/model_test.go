package model

import (
	"maps"
	"math"
	"strings"
	"testing"
	"time"
)

func TestJobIDs(t *testing.T) {
	id := NewJobID(time.Date(2026, 12, 25, 12, 0, 59, 0, time.UTC), 7)
	if got := id.String(); got != "job_202612251200_0007" {
		t.Errorf("String() = %q", got)
	}
	for text, want := range map[string]JobID{"job_202612251200_0007": id, "JOB_202612251200_7": id, "7": 7, "0007": 7} {
		if got, err := ParseJobID(text); got != want || err != nil {
			t.Errorf("ParseJobID(%q) = %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "job", "job_7", "job_202613251200_1", "job_999912251200_1", "-1", "99999999999999"} {
		if _, err := ParseJobID(text); err == nil {
			t.Errorf("ParseJobID(%q) succeeded", text)
		}
	}
}

func TestTaskNumbers(t *testing.T) {
	spec := &JobSpec{Ranges: []*Range{{First: 10, Last: 25, Step: 10}, {First: 0, Last: 1, Step: 1}}}
	for index, number := range []uint64{10, 20, 0, 1} {
		if back, ok := spec.TaskIndex(number); spec.TaskNumber(uint32(index)) != number || !ok || back != uint32(index) {
			t.Errorf("index %d and number %d do not match", index, number)
		}
	}
	if _, ok := spec.TaskIndex(15); ok || spec.TaskCount() != 4 {
		t.Errorf("15 is a task, or the count %d is wrong", spec.TaskCount())
	}
	whole := &Range{Last: math.MaxUint64, Step: 1}
	if got := (&JobSpec{Ranges: []*Range{whole, whole}}).TaskCount(); got != math.MaxUint64 {
		t.Errorf("the count wrapped to %d", got)
	}
}

func TestBareNumberNamesTheNewestJob(t *testing.T) {
	older, newer := time.Unix(6000, 0), time.Unix(12000, 0)
	ids := []JobID{NewJobID(older, 1), NewJobID(older, 2), NewJobID(newer, 1), NewJobID(newer, 3)}
	floor := func(at JobID) (found JobID) {
		for _, id := range ids {
			if id <= at {
				found = id
			}
		}
		return found
	}
	for number, want := range map[JobID]JobID{1: ids[2], 2: ids[1], 3: ids[3], 4: 0, 0: 0} {
		if got := number.Resolve(floor); got != want {
			t.Errorf("%s is %s, want %s", number, got, want)
		}
	}
}

func TestSettingsTakeTheirBounds(t *testing.T) {
	for setting := range AllSettings() {
		if least, most, ok := strings.Cut(setting.Range, " to "); ok {
			for _, value := range []string{least, most, setting.Default} {
				if err := setting.Check(value); err != nil {
					t.Error(err)
				}
			}
			for _, value := range []string{"-1" + strings.TrimLeft(least, "0123456789"), "9" + most, "", "soon"} {
				if setting.Check(value) == nil {
					t.Errorf("%s took %q", setting.Key, value)
				}
			}
		}
	}
}

func TestSettingsAsPeopleTypeThem(t *testing.T) {
	for _, c := range []struct{ key, value, wantErr string }{
		{" Tracker.Grace ", "1m30s", ""},
		{"history.active", "FALSE", ""},
		{"state.max-bytes", "1.5 gib", ""},
		{"state.max-bytes", "1,5GiB", "give a size with its unit"},
		{"state.max-bytes", "2000000", "give a size with its unit"},
		{"state.max-bytes", "2000000.", "give a size with its unit"},
		{"history.retain", "30 D", ""},
		{"history.retain", "1.5d", ""},
		{"history.retain", "1w 2d 3h", ""},
		{"history.retain", "2d1w", "give a duration"},
		{"history.retain", "1.2.3d", "give a duration"},
		{"history.retain", "99999999w", "give a duration"},
		{"jobs.max-time-limit", "None", ""},
		{"users.max-slots", "ann = 8; *=16, bob=none", ""},
		{"users.max-slots", "8", "as in ann=8,*=16"},
		{"users.max-gpus", "ann=-1", "as in ann=8,*=16"},
		{"tracker.grace", "1d1s", "its range is 1s to 24h"},
		{"tracker.grace", "10", "give a duration"},
		{"tracker.grace", "500ms", "its range is 1s to 24h"},
		{"retire.peruser", "1", "did you mean retire.per-user?"},
		{"grace", "1s", "did you mean tracker.grace?"},
		{strings.Repeat("x", 1<<20), "", "there is no setting"},
	} {
		setting, err := LookupSetting(c.key)
		if err == nil {
			err = setting.Check(c.value)
		}
		if (err == nil) != (c.wantErr == "") || err != nil && !strings.Contains(err.Error(), c.wantErr) {
			t.Errorf("%.20s=%s: got %v, want %q", c.key, c.value, err, c.wantErr)
		}
	}
	if got := NewSettings(maps.All(map[string]string{"history.retain": "2d 12H"})).HistoryRetain; got != 60*time.Hour {
		t.Errorf("2d 12H is %s", got)
	}
	fromLater := NewSettings(maps.All(map[string]string{"new.thing": "1", "retire.cache": "lots", "retire.per-user": "7"}))
	if fromLater.RetireCache != 1000 || fromLater.RetirePerUser != 7 {
		t.Errorf("got %+v", fromLater)
	}
}

func TestDurationsAreWrittenAsTheyAreTyped(t *testing.T) {
	for _, text := range []string{"1.5s", "1m30s", "5m", "2h", "36h", "2d", "3d12h", "14d30m"} {
		if d, err := ParseDuration(text); err != nil || FormatDuration(d) != text {
			t.Errorf("%s comes back as %s (%v)", text, FormatDuration(d), err)
		}
	}
}
