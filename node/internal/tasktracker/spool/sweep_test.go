package spool

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/drover/drover/fsm/model"
)

// A yard is a spool and its cleaner, on a clock that moves at every event.
type yard struct {
	*Cleaner
	t   *testing.T
	dir string
	now time.Time
}

func newYard(t *testing.T, limit int) *yard {
	y := &yard{t: t, dir: t.TempDir(), now: time.Now().Add(time.Hour).Truncate(time.Second)}
	y.restart(limit)
	return y
}

func (y *yard) restart(limit int) {
	y.Cleaner = NewCleaner(open(y.t, y.dir))
	y.logs.limit, y.ended.limit = limit, limit
	y.sweep(Forever)
}

func (y *yard) tick() time.Time {
	y.now = y.now.Add(time.Second)
	return y.now
}

// start leaves an attempt running, with so many bytes printed.
func (y *yard) start(job model.JobID, task uint32, stdout, stderr int) *Writer {
	id := model.AttemptID{Task: model.TaskID{Job: job, Index: task}}
	w, at := y.spool.NewWriter(id, Options{}), y.tick()
	check(y.t, w.Stdout(stream[:stdout]))
	check(y.t, w.Stderr(stream[:stderr]))
	for _, suffix := range append([]string{stdoutSuffix}, logSuffixes...) {
		check(y.t, ignoreMissing(y.spool.root.Chtimes(y.spool.fileName(id, suffix), at, at)))
	}
	return w
}

func (y *yard) run(job model.JobID, task uint32, stdout, stderr int) {
	_, err := y.start(job, task, stdout, stderr).Close()
	check(y.t, err)
}

// runJob runs a job of one task from its start to its end.
func (y *yard) runJob(job model.JobID, stdout, stderr int) {
	y.spool.Keep(job)
	y.run(job, 0, stdout, stderr)
	y.spool.Release(job, y.tick())
}

// sweep checks the cleaner's own count against the disk.
func (y *yard) sweep(r Retention) Usage {
	y.t.Helper()
	y.countTook = time.Hour // a recount would hide a wrong count
	usage, err := y.Sweep(y.t.Context(), y.now, r)
	check(y.t, err)
	if files, bytes := y.disk(); usage.Kept != bytes {
		y.t.Fatalf("%d bytes are counted, but the disk holds %d in %q", usage.Kept, bytes, files)
	}
	return usage
}

func (y *yard) disk() (files []string, bytes int64) {
	top := filepath.Join(y.dir, "spool")
	check(y.t, ignoreMissing(filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
		switch {
		case err != nil || path == top:
		case info.IsDir():
			bytes += blockSize
		default:
			files, bytes = append(files, strings.TrimPrefix(path, top+"/")), bytes+blocks(info)
		}
		return err
	})))
	return files, bytes
}

func (y *yard) holds(want string) {
	y.t.Helper()
	if files, _ := y.disk(); strings.Join(files, " ") != want {
		y.t.Fatalf("the spool holds %q, want %q", files, want)
	}
}

func budget(blocks int64) Retention {
	return Retention{Retain: Forever.Retain, MaxBytes: blocks * blockSize}
}

func TestBudgetTakesLogsFirstAndSparesWhatIsUnread(t *testing.T) {
	for _, limit := range []int{1, 2, queueLimit} {
		y := newYard(t, limit)
		y.runJob(2, 1, 1)
		y.runJob(1, 1, 1)
		y.spool.Keep(3)
		y.run(3, 0, 1, 1)
		running := y.start(3, 1, 1, 1)

		for i, want := range []string{
			"1/0.0.stderr 1/0.0.stdout 2/0.0.stderr 2/0.0.stdout 3/0.0.stderr 3/0.0.stdout 3/1.0.stderr 3/1.0.stdout",
			"1/0.0.stderr 1/0.0.stdout 2/0.0.stdout 3/0.0.stderr 3/0.0.stdout 3/1.0.stderr 3/1.0.stdout",
			"1/0.0.stdout 2/0.0.stdout 3/0.0.stderr 3/0.0.stdout 3/1.0.stderr 3/1.0.stdout",
			"1/0.0.stdout 2/0.0.stdout 3/0.0.stdout 3/1.0.stderr 3/1.0.stdout",
			"1/0.0.stdout 3/0.0.stdout 3/1.0.stderr 3/1.0.stdout",
			"1/0.0.stdout 3/0.0.stdout 3/1.0.stderr 3/1.0.stdout",
			"3/0.0.stdout 3/1.0.stderr 3/1.0.stdout",
			"3/0.0.stdout 3/1.0.stderr 3/1.0.stdout",
			"3/0.0.stdout 3/1.0.stderr 3/1.0.stdout", // past the budget, but only by a log
		} {
			if y.sweep(budget(int64(11 - i))).Full {
				t.Fatalf("full at %d blocks", 11-i)
			}
			y.holds(want)
		}
		if !y.sweep(budget(2)).Full {
			t.Fatal("unread stdout is past the budget, but the spool is not full")
		}

		_, err := running.Close()
		check(t, err)
		y.spool.Release(3, y.tick())
		if usage := y.sweep(budget(2)); usage != (Usage{Kept: 2 * blockSize, Evicted: 2 * blockSize}) {
			t.Fatalf("after the job's end: %+v", usage)
		}
	}
}

func TestRetentionCountsFromTheJobsEndAcrossRestarts(t *testing.T) {
	y, hour := newYard(t, 1), Retention{Retain: time.Hour, MaxBytes: Forever.MaxBytes}
	for job := range model.JobID(3) {
		y.spool.Keep(job + 1)
		y.run(job+1, 0, 1, 1)
	}
	y.spool.Release(3, y.tick())
	y.sweep(hour)
	y.spool.Keep(3) // the tracker was given up, and has joined again

	y.now = y.now.Add(2 * time.Hour)
	y.sweep(hour)
	y.spool.Release(1, y.now)
	y.spool.Release(3, y.now)
	y.sweep(budget(6)) // deleting logs must not pass for a write
	y.holds("1/0.0.stdout 2/0.0.stdout 3/0.0.stdout")

	// Job 2's end was never seen, so its last write counts.
	y.restart(1)
	y.now = y.now.Add(time.Hour - time.Second)
	y.sweep(hour)
	y.holds("1/0.0.stdout 3/0.0.stdout")
	y.tick()
	if usage := y.sweep(hour); usage != (Usage{Expired: 4 * blockSize}) {
		t.Fatalf("an hour after the end: %+v", usage)
	}
}

func TestFilesThatOthersDeleteLeaveTheCount(t *testing.T) {
	y := newYard(t, queueLimit)
	y.spool.Keep(1)
	y.run(1, 0, 10*blockSize, 0)
	y.sweep(Forever)
	check(t, os.RemoveAll(filepath.Join(y.dir, "spool")))
	y.run(1, 1, 1, 1)

	y.countedAt, y.countTook = time.Now().Add(-time.Minute), time.Millisecond
	usage, err := y.Sweep(t.Context(), y.now, budget(3))
	if err != nil || usage != (Usage{Kept: 3 * blockSize}) {
		t.Fatalf("got %+v, %v", usage, err)
	}
}

func TestAnyHistoryStaysWithinTheBudgetAndKeepsUnreadStdout(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		const limit = 3
		y, unread, task := newYard(t, limit), map[model.JobID][]string{}, uint32(0)
		jobs := rapid.Map(rapid.IntRange(1, 8), func(n int) model.JobID { return model.JobID(n) })
		rt.Repeat(map[string]func(*rapid.T){
			"run": func(rt *rapid.T) {
				job, stdout := jobs.Draw(rt, "job"), near(blockSize, 2).Draw(rt, "stdout")
				if _, live := unread[job]; !live {
					y.spool.Keep(job)
					unread[job] = nil
				}
				task++
				y.run(job, task, stdout, near(blockSize, 2).Draw(rt, "stderr"))
				if name := y.spool.fileName(model.AttemptID{Task: model.TaskID{Job: job, Index: task}}, stdoutSuffix); stdout > 0 {
					unread[job] = append(unread[job], strings.TrimPrefix(name, "spool/"))
				}
			},
			"end": func(rt *rapid.T) {
				job := jobs.Draw(rt, "job")
				if _, live := unread[job]; live {
					y.spool.Release(job, y.tick())
					delete(unread, job)
				}
			},
			"sweep": func(rt *rapid.T) {
				r := Retention{Retain: time.Duration(rapid.IntRange(1, 30).Draw(rt, "s")) * time.Second, MaxBytes: rapid.Int64Range(1, 30).Draw(rt, "blocks") * blockSize}
				usage := y.sweep(r)
				files, _ := y.disk()
				if usage.Full != (usage.Kept > r.MaxBytes) || max(len(y.logs.entries), len(y.ended.entries)) > limit {
					rt.Fatalf("%+v under %+v, with queues %v and %v", usage, r, y.logs, y.ended)
				}
				for _, name := range files {
					job, _ := model.ParseJobID(filepath.Dir(name))
					if _, live := unread[job]; usage.Full && (!live || !strings.HasSuffix(name, stdoutSuffix)) {
						rt.Fatalf("the spool is full, though %s could go", name)
					}
				}
				for _, names := range unread {
					if i := slices.IndexFunc(names, func(name string) bool { return !slices.Contains(files, name) }); i >= 0 {
						rt.Fatalf("%s was deleted unread", names[i])
					}
				}
			},
		})
	})
}

func TestFilesAreBudgetedLikeStdout(t *testing.T) {
	y := newYard(t, queueLimit)
	y.spool.Keep(1)
	w := y.start(1, 0, 0, 1)
	check(t, w.Files(stream[:3*blockSize]))
	if !y.sweep(budget(3)).Full {
		t.Error("a running attempt's files do not fill the spool")
	}
	_, err := w.Close()
	check(t, err)
	y.sweep(budget(1))
	y.holds("1/0.0.files")
	y.spool.Release(1, y.tick())
	y.sweep(budget(1))
	y.holds("")
}
