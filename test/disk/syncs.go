package disk

import (
	"sync"
	"sync/atomic"
	"time"
)

// Syncs decides how long the fsync and fdatasync calls of some processes take. At first
// it adds no delay. Any goroutine may call its methods.
//
// The kernel holds each call until we let it go on (see seccomp_unotify(2)), so this
// works on any file system, and without root. As with a real disk, only SIGKILL
// interrupts the wait.
type Syncs struct {
	// Launcher goes before a command whose syncs are to be controlled, and becomes that
	// command, as a [harness.Node]'s Launcher must.
	Launcher []string

	delay atomic.Int64
	// stalls is locked during a stall, and each sync must lock it to read.
	stalls sync.RWMutex
}

// SetDelay adds d to every sync that begins from now on.
func (s *Syncs) SetDelay(d time.Duration) { s.delay.Store(int64(d)) }

// Stall keeps every sync from returning until resume is called. Stalls cannot overlap.
func (s *Syncs) Stall() (resume func()) {
	s.stalls.Lock()
	return s.stalls.Unlock
}

// wait returns when a sync that has just begun may go on.
func (s *Syncs) wait() {
	time.Sleep(time.Duration(s.delay.Load()))
	s.stalls.RLock()
	defer s.stalls.RUnlock()
}
