package spool

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/drover/drover/fsm/model"
)

const kib = 1 << 10

// A shelf is a spool with a budget of 1 MiB.
type shelf struct {
	*Spool
	t   rapid.TB
	dir string
	now time.Time
}

func newShelf(t *testing.T) *shelf {
	s := &shelf{t: t, dir: t.TempDir(), now: time.Now()}
	s.Spool = open(t, s.dir)
	s.SetRetention(Retention{Retain: time.Hour, MaxBytes: 1 << 20})
	return s
}

func attemptOf(job model.JobID, task uint32) model.AttemptID {
	return model.AttemptID{Task: model.TaskID{Job: job, Index: task}}
}

func jobNumber(n uint32) model.JobID { return model.NewJobID(time.Unix(1e9, 0), uint64(n)) }

// run has an attempt print so many KiB.
func (s *shelf) run(id model.AttemptID, stdout, stderr int) error {
	w := s.NewWriter(id, Options{})
	s.unpace()
	_ = w.Stderr(stream[:stderr*kib]) // Close tells
	s.unpace()
	_ = w.Stdout(stream[:stdout*kib])
	_, err := w.Close()
	return err
}

func (s *shelf) unpace() {
	s.budget.evictions, s.budget.replacements, s.budget.recounts, s.budget.sweeps = pacer{}, pacer{}, pacer{}, pacer{}
}

func (s *shelf) begin(n uint32, user string) model.JobID {
	s.Learn(&model.JobNote{Job: uint64(jobNumber(n)), User: user}, true)
	return jobNumber(n)
}

func (s *shelf) end(job model.JobID) {
	s.now = s.now.Add(time.Second)
	s.Learn(&model.JobNote{Job: uint64(job), EndedMs: s.now.UnixMilli()}, true)
}

// finished runs a job of one task to its end.
func (s *shelf) finished(n uint32, user string, stdout, stderr int) model.AttemptID {
	id := attemptOf(s.begin(n, user), 0)
	check(s.t, s.run(id, stdout, stderr))
	s.end(id.Task.Job)
	return id
}

func (s *shelf) sweep() Usage {
	s.unpace()
	usage := s.Sweep(s.t.(*testing.T).Context(), s.now)
	check(s.t, usage.Err)
	return usage
}

func (s *shelf) holds(id model.AttemptID, stdout, stderr uint64) {
	s.t.Helper()
	if out, log := s.Size(Key{Own, id, model.Stream_STDOUT}), s.Size(Key{Own, id, model.Stream_STDERR}); out != stdout*kib || log != stderr*kib {
		s.t.Fatalf("%s has %d KiB of stdout and %d of stderr, want %d and %d", id, out/kib, log/kib, stdout, stderr)
	}
}

func TestDeliveredResultsGoFirstThenLogsThenTheOldestOfTheLargestUser(t *testing.T) {
	s := newShelf(t)
	bob, old, newer := s.finished(1, "bob", 100, 0), s.finished(2, "ann", 200, 100), s.finished(3, "ann", 200, 0)
	printed := s.finished(4, "ann", 300, 0)
	s.Learn(&model.JobNote{Job: uint64(printed.Task.Job), Delivered: 1, EndedMs: 1}, true)

	running := s.begin(5, "ann")
	check(t, s.run(attemptOf(running, 0), 200, 0))
	s.holds(printed, 0, 0)
	s.holds(old, 200, 100)
	check(t, s.run(attemptOf(running, 1), 200, 0))
	s.holds(old, 200, 0)
	check(t, s.run(attemptOf(running, 2), 200, 0))
	s.holds(old, 0, 0)
	s.holds(newer, 200, 0)
	if got := s.sweep().EvictedJobs; !slices.Equal(got, []model.JobID{old.Task.Job}) {
		t.Errorf("the evictions on record are %v", got)
	}

	if err := s.run(attemptOf(running, 3), 400, 0); !errors.As(err, new(NoRoomError)) {
		t.Errorf("a job that cannot fit got %v", err)
	}
	s.holds(bob, 100, 0)
	s.holds(attemptOf(running, 0), 200, 0)
	check(t, s.run(attemptOf(running, 4), 150, 0))
	check(t, s.run(attemptOf(s.begin(6, "ann"), 0), 200, 0)) // a smaller job goes on
}

func TestRetentionCountsFromTheJobsEndAcrossRestarts(t *testing.T) {
	s := newShelf(t)
	ended, inherited, running := s.finished(1, "ann", 8, 8), s.finished(2, "ann", 8, 8), attemptOf(s.begin(3, "ann"), 0)
	check(t, s.run(running, 8, 8))
	s.Learn(&model.JobNote{Job: uint64(inherited.Task.Job), EndedMs: s.now.Add(time.Hour).UnixMilli()}, true)
	// Format 1 has no notes.
	old := filepath.Join(s.dir, "spool", jobNumber(4).String())
	check(t, errors.Join(os.Mkdir(old, 0o700), os.WriteFile(old+"/0.0.stdout", stream[:8*kib], 0o600), os.Chtimes(old, s.now, s.now)))

	s.Spool = open(t, s.dir)
	s.SetRetention(Retention{Retain: time.Hour, MaxBytes: 1 << 20})
	s.now = s.now.Add(59 * time.Minute)
	s.sweep()
	s.holds(ended, 8, 8)
	s.holds(attemptOf(jobNumber(4), 0), 8, 0)
	if open := s.OpenJobs(10); !slices.Equal(open, []uint64{uint64(running.Task.Job)}) {
		t.Errorf("it asks about %v", open)
	}

	s.now = s.now.Add(2 * time.Minute)
	s.sweep()
	s.holds(ended, 0, 0)
	s.holds(attemptOf(jobNumber(4), 0), 0, 0)
	s.holds(inherited, 8, 8)
	s.holds(running, 8, 8)
}

func TestFilesThatOthersDeleteCostNobodyAResult(t *testing.T) {
	s := newShelf(t)
	kept, deleted := s.finished(1, "ann", 300, 0), s.finished(2, "ann", 600, 0)
	check(t, os.RemoveAll(filepath.Join(s.dir, "spool", deleted.Task.Job.String())))
	s.finished(3, "ann", 600, 0)
	s.holds(kept, 300, 0)
}

func TestAnyHistoryIsCountedRightAndKeepsRunningJobsResults(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		s, results := newShelf(t), map[model.AttemptID]uint64{}
		jobs := []model.JobID{s.begin(1, "ann"), s.begin(2, "ann"), s.begin(3, "bob")}
		for task := range uint32(20) {
			i, size := rapid.IntRange(0, 2).Draw(rt, "job"), rapid.IntRange(0, 400).Draw(rt, "stdout")
			if id := attemptOf(jobs[i], task); s.run(id, size, rapid.IntRange(0, 90).Draw(rt, "stderr")) == nil {
				results[id] = uint64(size) * kib
			}
			if rapid.IntRange(0, 3).Draw(rt, "end") == 0 {
				s.end(jobs[i])
				jobs[i] = s.begin(10+task, s.Note(jobs[i]).User)
			}
			for id, size := range results {
				if slices.Contains(jobs, id.Task.Job) && s.Size(Key{Own, id, model.Stream_STDOUT}) != size {
					rt.Fatalf("%s has lost its stdout", id)
				}
			}
		}
		var onDisk int64
		kept := s.sweep().Kept
		check(rt, filepath.WalkDir(s.dir, func(_ string, entry fs.DirEntry, err error) error {
			if info, _ := entry.Info(); entry.Name() == "note" {
				onDisk += folderCost
			} else if !entry.IsDir() {
				onDisk += blocks(uint64(info.Size()))
			}
			return err
		}))
		if kept != onDisk || kept > 2<<20 {
			rt.Fatalf("it counts %d bytes, and has %d", kept, onDisk)
		}
	})
}

func TestCopyReadsLikeItsOriginalHoweverFarItLags(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		from, to := open(t, t.TempDir()), open(t, t.TempDir())
		own := Key{Own, id, rapid.SampledFrom([]model.Stream{model.Stream_STDOUT, model.Stream_STDERR}).Draw(rt, "stream")}
		copied := Key{"t1", id, own.Stream}
		w, size := from.NewWriter(id, Options{}), 0
		send := func(offset uint64) uint64 {
			data, at, err := from.Read(own, offset)
			check(rt, err)
			offset, err = to.Append(copied, at, data)
			check(rt, err)
			return offset
		}
		for _, n := range rapid.SliceOfN(near(segmentSize, 2), 0, 4).Draw(rt, "writes") {
			check(rt, w.WriteAt(own.Stream, uint64(size), stream[size:size+n]))
			size += n
			send(rapid.SampledFrom([]uint64{0, to.Size(copied), to.Size(copied) + 7}).Draw(rt, "offset"))
		}
		_, err := w.Close()
		check(rt, err)
		for range 12 {
			send(to.Size(copied))
		}
		for offset := uint64(0); offset < uint64(size); {
			want, at, _ := from.Read(own, offset)
			if got, gotAt, err := to.Read(copied, offset); !bytes.Equal(got, want) || gotAt != at || err != nil {
				rt.Fatalf("at %d of %d the copy has %d bytes from %d (%v), and the original %d from %d", offset, size, len(got), gotAt, err, len(want), at)
			}
			offset = at + uint64(len(want))
		}
	})
}

func TestReplacementTakesThePlaceOfLogsButOfNoResult(t *testing.T) {
	s := newShelf(t)
	result, logged := s.finished(1, "ann", 500, 0), s.finished(2, "ann", 0, 300)
	replace := func(task uint32, size int) error {
		s.unpace()
		_, err := s.Replace(Key{"t2", attemptOf(jobNumber(1), task), model.Stream_STDOUT}, 0, stream[:size*kib], uint64(size*kib))
		return err
	}
	if err := replace(1, 500); !errors.Is(err, ErrDeclined) {
		t.Errorf("a copy that does not fit gave %v", err)
	}
	s.holds(logged, 0, 300)
	check(t, replace(2, 300))
	s.holds(logged, 0, 0)
	s.holds(result, 500, 0)
}

func TestRetryFailsRatherThanDeleteWhatItHasInherited(t *testing.T) {
	s := newShelf(t)
	inherited, retry := s.finished(1, "ann", 700, 0), s.begin(2, "ann")
	s.Learn(&model.JobNote{Job: uint64(jobNumber(1)), EndedMs: s.now.Add(time.Hour).UnixMilli(), InheritedBy: uint64(retry)}, true)
	if err := s.run(attemptOf(retry, 1), 500, 0); !errors.As(err, new(NoRoomError)) {
		t.Errorf("the retry's attempt gave %v", err)
	}
	s.holds(inherited, 700, 0)
}
