package model

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	sync "sync"
)

// A Role is what a task does for its job.
type Role int

// The roles. A job with an output has one Publish task, after all that are counted.
const (
	Run Role = iota // a command job's
	Map
	Reduce
	Publish
)

// Maps is the number of maps in a MapReduce job.
func (s *JobSpec) Maps() uint32 { return uint32(s.TaskCount()) - s.GetMapReduce().GetReduces() }

// Role returns the role of the task at an index, and its position among those that have it.
func (s *JobSpec) Role(index uint32) (Role, uint32) {
	switch {
	case s.GetOutput() != nil && uint64(index) == s.TaskCount():
		return Publish, 0
	case s.GetMapReduce() == nil:
		return Run, index
	case index < s.Maps():
		return Map, index
	default:
		return Reduce, index - s.Maps()
	}
}

// TaskName is what users call the task at an index: 12, m12, r3 or publish.
func (s *JobSpec) TaskName(index uint32) string {
	switch role, position := s.Role(index); role {
	case Map:
		return fmt.Sprint("m", position)
	case Reduce:
		return fmt.Sprint("r", position)
	case Publish:
		return "publish"
	default:
		return strconv.FormatUint(s.TaskNumber(index), 10)
	}
}

// HadoopName is Hadoop's name for an attempt at a map or a reduce, such as
// attempt_202612251200_0007_m_000003_0.
func (s *JobSpec) HadoopName(attempt AttemptID) string {
	role, position := s.Role(attempt.Task.Index)
	letter := 'm'
	if role == Reduce {
		letter = 'r'
	}
	return fmt.Sprintf("attempt%s_%c_%06d_%d", strings.TrimPrefix(attempt.Task.Job.String(), "job"), letter, position, attempt.Number)
}

// A Split is the part of a file that one map reads.
type Split struct {
	// URL is escaped as package storage takes it.
	URL           string
	Start, Length int64
}

// String returns the split as an item of its job.
func (s Split) String() string { return fmt.Sprintf("%s:%d+%d", s.URL, s.Start, s.Length) }

var splitPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(.+):(\d+)\+(\d+)$`) })

// ParseSplit is the inverse of Split.String.
func ParseSplit(item []byte) (Split, error) {
	parts := splitPattern().FindStringSubmatch(string(item))
	const maxDigits = 18 // which keep the end of a split within an int64
	if parts == nil || max(len(parts[2]), len(parts[3])) > maxDigits {
		return Split{}, fmt.Errorf("%.200q is not a split: write URL:start+length", item)
	}
	start, _ := strconv.ParseInt(parts[2], 10, 64) // the pattern has checked both
	length, _ := strconv.ParseInt(parts[3], 10, 64)
	return Split{parts[1], start, length}, nil
}

// Without returns the counts less those of a part of the tasks.
func (c *Counts) Without(part *Counts) *Counts {
	return &Counts{
		Pending: c.GetPending() - part.GetPending(), Running: c.GetRunning() - part.GetRunning(),
		Succeeded: c.GetSucceeded() - part.GetSucceeded(), Failed: c.GetFailed() - part.GetFailed(), Killed: c.GetKilled() - part.GetKilled(),
	}
}
