package model

import (
	"math"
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
