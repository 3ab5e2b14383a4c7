package spool

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/fsm/model"
)

// The write that takes a spool past its budget makes room, in this order:
//
//  1. It deletes spare files: results that are somewhere else too, and then logs.
//  2. It deletes the results of ended jobs, oldest first, from the user who holds most. A user who holds no
//     more than an equal share of the budget loses none. What a running retry has inherited counts as its own.
//  3. If that is not enough, the jobs that hold more than their share of what is left are refused.
//
// The other jobs may go on writing. So for a moment the spool can be over its budget, by at most as much again.
// Output that is on its way to a store or to its submitter is not refused either: its job waits instead.

// Retention says how much output is kept.
type Retention struct {
	// Retain is how long a job's output outlives the job.
	Retain   time.Duration
	MaxBytes int64
}

var forever = Retention{Retain: math.MaxInt64, MaxBytes: math.MaxInt64}

// SetRetention takes effect with the next write or Sweep. Until the first call nothing is deleted.
func (s *Spool) SetRetention(r Retention) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retention = r
}

// A NoRoomError means that a job's results do not fit in the budget.
type NoRoomError struct {
	budget int64
	// single means that one result alone is too large. Even with an output.dir it would pass through the spool.
	single bool
}

func (e NoRoomError) Error() string {
	if e.single {
		return fmt.Sprintf("one result is larger than output.max-bytes (%s for each tracker); give the job an --output folder, or have an admin raise that", humanize.IBytes(uint64(e.budget)))
	}
	return fmt.Sprintf("the job's results do not fit in output.max-bytes (%s for each tracker); give it an --output folder, or have an admin raise that or set output.dir",
		humanize.IBytes(uint64(e.budget)))
}

// A spareKind is a kind of file that goes before any result does.
type spareKind int

const (
	duplicates spareKind = iota // stored, published or delivered
	logs
	spareKinds
)

// A pacer spaces out a piece of work whose cost grows with the spool, so that it takes a bounded share of the time.
type pacer struct{ next time.Time }

func (p *pacer) run(share time.Duration, work func()) {
	if began := time.Now(); !began.Before(p.next) {
		work()
		p.next = began.Add(share * time.Since(began))
	}
}

// budget is the state of evictions, which take place one at a time.
type budget struct {
	sync.Mutex
	evictions, replacements, recounts, sweeps pacer
}

// Over reports whether the spool holds more than its budget.
func (s *Spool) Over() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.total > s.retention.MaxBytes
}

// admit is called after a write that has brought a stream to the given size. It makes room, or else
// fails with a NoRoomError.
func (s *Spool) admit(j *job, stream model.Stream, size uint64) error {
	if !s.Over() {
		return nil
	}
	s.mu.Lock()
	evictions, maxBytes := j.evictions, s.retention.MaxBytes
	s.mu.Unlock()
	if stream != model.Stream_STDERR && size > uint64(maxBytes) {
		return NoRoomError{budget: maxBytes, single: true}
	}
	s.makeRoom()

	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case stream == model.Stream_STDERR: // a log is short
	case j.evictions != evictions:
		return NoRoomError{budget: maxBytes}
	case j.note.OutputDir != "", j.note.Followed && stream == model.Stream_STDOUT: // it is on its way elsewhere, and the job waits for that
	case s.total > maxBytes && j.overShare:
		return NoRoomError{budget: maxBytes}
	}
	return nil
}

func (s *Spool) makeRoom() {
	s.budget.Lock()
	defer s.budget.Unlock()
	if !s.Over() {
		return
	}
	s.budget.evictions.run(5, func() {
		for kind := range spareKinds {
			if s.Over() {
				s.dropSpares(kind, 0)
			}
		}
		if s.Over() {
			s.budget.recounts.run(100, s.recount)
		}
		for victim := s.nextVictim(); victim != nil; victim = s.nextVictim() {
			if !s.evict(victim) {
				break
			}
		}
	})
}

// findSpareRoom reports whether so many more bytes of a stream fit in nine tenths of the budget. It deletes spare
// files for that, but logs only for the sake of a result, and only if that is enough.
func (s *Spool) findSpareRoom(stream model.Stream, need int64) (found bool) {
	fits := func(without int64) bool {
		s.locked(func() { found = s.total-without+need <= s.lowWater() })
		return found
	}
	if fits(0) {
		return true
	}
	s.budget.Lock()
	defer s.budget.Unlock()
	s.budget.replacements.run(5, func() {
		var logBytes, margin int64
		s.locked(func() {
			margin = s.retention.MaxBytes / 20
			for _, j := range s.jobs {
				logBytes += j.bytes[model.Stream_STDERR]
			}
		})
		if s.dropSpares(duplicates, need+margin); !fits(0) && stream != model.Stream_STDERR && fits(logBytes) {
			s.dropSpares(logs, need+margin)
		}
	})
	return fits(0)
}

// lowWater is what spare files are deleted down to. That is more than must go, since finding them takes long.
// The caller holds s.mu.
func (s *Spool) lowWater() int64 { return s.retention.MaxBytes / 10 * 9 }

// dropSpares deletes files until the spool is so many bytes below lowWater.
func (s *Spool) dropSpares(kind spareKind, below int64) {
	for _, j := range s.jobsWhere(func(j *job) bool { return j.mayHaveSpares(kind) }) {
		if !s.dropSparesOf(j, kind, below) {
			return
		}
	}
}

func (j *job) mayHaveSpares(kind spareKind) bool {
	if n := j.note; kind == duplicates {
		return !j.cleared[kind] && j.size() > folderCost && (n.OutputDir != "" || n.Publishes || n.Delivered > 0)
	}
	return !j.cleared[kind] && j.bytes[model.Stream_STDERR] > 0
}

func (j *job) isSpare(k Key, kind spareKind) bool {
	switch n := j.note; {
	case j.pins[k.Attempt] > 0:
		return false
	case kind == logs:
		return k.Stream == model.Stream_STDERR
	default:
		return n.OutputDir != "" || k.Stream == model.Stream_STDOUT && (k.Attempt.Task.Index < n.Delivered || n.Publishes && !n.Followed)
	}
}

// dropSparesOf reports whether more must go.
func (s *Spool) dropSparesOf(j *job, kind spareKind, below int64) bool {
	j.files.Lock()
	defer j.files.Unlock()
	s.locked(func() { j.cleared[kind] = true })
	for f := range s.files(j.id, nil) {
		var enough, spare bool
		s.locked(func() {
			enough, spare = s.total+below <= s.lowWater(), j.isSpare(f.Key, kind)
			j.cleared[kind] = j.cleared[kind] && !enough
		})
		if enough {
			return false
		} else if spare {
			freed := s.remove(j, f)
			s.locked(func() { s.usage.Evicted += freed })
		}
	}
	return true
}

// nextVictim returns the ended job to delete next, or nil if the spool is within its budget or there is
// none. It also finds the jobs that are over their share.
func (s *Spool) nextVictim() *job {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.total <= s.retention.MaxBytes {
		return nil
	}
	held, running, oldest := map[string]int64{}, map[string]int64{}, map[string]*job{}
	inherited, now := map[uint64]int64{}, time.Now()
	for _, j := range s.jobs {
		if user := j.note.User; j.hasFolder {
			// The leader keeps moving the end of an inherited job ahead, for as long as its retry goes on.
			if held[user] += j.size(); j.note.InheritedBy != 0 && j.note.EndedMs > now.UnixMilli() {
				inherited[j.note.InheritedBy] += j.size()
			} else if !j.ended() {
				running[user]++
			} else if other := oldest[user]; other == nil || cmp.Or(cmp.Compare(j.note.EndedMs, other.note.EndedMs), cmp.Compare(j.id, other.id)) < 0 {
				oldest[user] = j
			}
		}
	}
	share := s.retention.MaxBytes / int64(max(len(held), 1))
	for _, user := range slices.SortedFunc(maps.Keys(oldest), func(a, b string) int { return cmp.Compare(held[b], held[a]) }) {
		if held[user] > share {
			return oldest[user]
		}
	}
	for _, j := range s.jobs {
		size := j.size() + inherited[uint64(j.id)]
		if j.note.Followed {
			size -= j.bytes[model.Stream_STDOUT]
		}
		j.overShare = held[j.note.User] > share && size > share/max(running[j.note.User], 1)
	}
	return nil
}

// evict deletes an ended job's folder, and reports whether it could.
func (s *Spool) evict(j *job) bool {
	var hadResults bool
	s.locked(func() { hadResults = j.size() > folderCost+j.bytes[model.Stream_STDERR] })
	freed := s.removeFolder(j)
	s.locked(func() {
		if s.usage.Evicted += freed; hadResults {
			s.usage.EvictedJobs = append(s.usage.EvictedJobs, j.id)
		}
	})
	return freed > 0
}

// removeFolder returns the bytes that it has freed.
func (s *Spool) removeFolder(j *job) (freed int64) {
	j.files.Lock()
	defer j.files.Unlock()
	if err := s.root.RemoveAll(s.folderName(j.id, Own)); err != nil {
		s.noteError(err)
		return 0
	}
	s.locked(func() {
		freed, j.evictions = j.size(), j.evictions+1
		s.change(j, func() { j.hasFolder, j.bytes, j.origins = false, [Streams]int64{}, nil })
	})
	return freed
}

func (s *Spool) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}
