// Package model is the vocabulary that all of Drover shares: ids, the protobuf
// records of jobs and trackers, the commands in the Raft log, and the limits on
// them.
//
// A record handed out by package fsm is shared, and must not be changed.
package model

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// A JobID has two parts, as in job_202612251200_0007. The high bits are the epoch: the minute of the
// cluster's first job, moved forward by a restore. The low bits are the job's number. So ids sort in the
// order of submission.
type JobID uint64

const (
	jobNumberBits = 36
	epochLayout   = "200601021504"
)

// NewJobID returns the id of a job in the epoch that began at the given time.
func NewJobID(epoch time.Time, number uint64) JobID {
	return JobID(uint64(epoch.Unix()/60)<<jobNumberBits | number)
}

// ParseJobID parses an id such as job_202612251200_0007. It also takes a bare
// number, and returns it as an id with no epoch.
func ParseJobID(s string) (JobID, error) {
	invalid := fmt.Errorf("%q is not a job id: give one such as job_202612251200_0007, or its number, 7", s)
	epoch, digits := time.Unix(0, 0), s
	if rest, ok := strings.CutPrefix(strings.ToLower(s), "job_"); ok {
		var stamp string
		stamp, digits, _ = strings.Cut(rest, "_")
		var err error
		epoch, err = time.Parse(epochLayout, stamp)
		if minute := epoch.Unix() / 60; err != nil || minute <= 0 || minute >= 1<<(64-jobNumberBits) {
			return 0, invalid
		}
	}
	number, err := strconv.ParseUint(digits, 10, jobNumberBits)
	if err != nil {
		return 0, invalid
	}
	return NewJobID(epoch, number), nil
}

// Number is the job's position within its epoch, from 1.
func (id JobID) Number() uint64 { return uint64(id) & (1<<jobNumberBits - 1) }

// HasEpoch reports whether id is a whole id rather than a bare number.
func (id JobID) HasEpoch() bool { return id>>jobNumberBits != 0 }

// Epoch is when the job's epoch began.
func (id JobID) Epoch() time.Time { return time.Unix(int64(id>>jobNumberBits)*60, 0).UTC() }

// Resolve returns the newest id with this number in a set, or 0 if there is none.
// floor gives the set's greatest id at or below another, or 0. A whole id resolves
// to itself.
func (id JobID) Resolve(floor func(JobID) JobID) JobID {
	if id.HasEpoch() {
		return id
	}
	for newest := floor(math.MaxUint64); newest != 0; newest = floor(NewJobID(newest.Epoch(), 0)) {
		if wanted := NewJobID(newest.Epoch(), id.Number()); floor(wanted) == wanted {
			return wanted
		}
	}
	return 0
}

func (id JobID) String() string {
	if !id.HasEpoch() {
		return strconv.FormatUint(id.Number(), 10)
	}
	return fmt.Sprintf("job_%s_%04d", id.Epoch().Format(epochLayout), id.Number())
}

// A TaskID names a task by its position in its job, from 0. Users know tasks by
// their numbers instead: see JobSpec.TaskNumber.
type TaskID struct {
	Job   JobID
	Index uint32
}

// Compare orders tasks by job, then by position.
func (t TaskID) Compare(u TaskID) int {
	if t.Job != u.Job {
		return cmp.Compare(t.Job, u.Job)
	}
	return cmp.Compare(t.Index, u.Index)
}

func (t TaskID) String() string { return fmt.Sprintf("%s/%d", t.Job, t.Index) }

// An AttemptID names one try at a task. The first has number 0.
type AttemptID struct {
	Task   TaskID
	Number uint32
}

// Compare orders attempts by task, then by number.
func (a AttemptID) Compare(b AttemptID) int {
	if a.Task != b.Task {
		return a.Task.Compare(b.Task)
	}
	return cmp.Compare(a.Number, b.Number)
}

func (a AttemptID) String() string { return fmt.Sprintf("%s.%d", a.Task, a.Number) }

// Ref returns the id as a message.
func (a AttemptID) Ref() *AttemptRef {
	return &AttemptRef{Job: uint64(a.Task.Job), Task: a.Task.Index, Number: a.Number}
}

// ID returns the id as a comparable value.
func (r *AttemptRef) ID() AttemptID {
	return AttemptID{Task: TaskID{Job: JobID(r.GetJob()), Index: r.GetTask()}, Number: r.GetNumber()}
}

// ID returns the job's id.
func (j *Job) ID() JobID { return JobID(j.GetId()) }
