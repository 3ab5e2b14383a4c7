package spool

import (
	"time"

	"github.com/drover/drover/fsm/model"
)

// A keep protects a job's results from deletion. claims counts the calls of Keep that have not
// been released. The first sweep after it reaches zero drops the entry.
type keep struct {
	claims   int
	released time.Time
}

// Keep says that a job has not ended. Each call is undone by one of Release.
func (s *Spool) Keep(job model.JobID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kept[job] = keep{claims: s.kept[job].claims + 1}
}

// Release says when a job ended. Its Writers must have been closed.
func (s *Spool) Release(job model.JobID, at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kept[job] = keep{claims: s.kept[job].claims - 1, released: at}
}

func (s *Spool) isKept(job model.JobID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, ok := s.kept[job]
	return ok
}

func (s *Spool) setRunning(id model.AttemptID, running bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.uncounted[id] = running
}

func (s *Spool) isUncounted(id model.AttemptID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, ok := s.uncounted[id]
	return ok
}
