package spool

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"path/filepath"
	"time"

	"github.com/drover/drover/fsm/model"
)

// blockSize is what the smallest file or folder is taken to cost.
const blockSize = 4096

// Files with these suffixes are a task's results, which are deleted only after all logs.
const stdoutSuffix, filesSuffix = "stdout", "files"

var logSuffixes = []string{"stderr", "stderr.0", "stderr.1"}

// A file is one file of an attempt's output.
type file struct {
	id       model.AttemptID
	suffix   string
	bytes    int64 // in whole blocks
	modified time.Time
}

func (s *Spool) stat(id model.AttemptID, suffix string) (file, bool) {
	info, err := s.root.Lstat(s.fileName(id, suffix))
	if err != nil {
		return file{}, false
	}
	return file{id, suffix, blocks(info), info.ModTime()}, true
}

func blocks(info fs.FileInfo) int64 {
	return max(1, (info.Size()+blockSize-1)/blockSize) * blockSize
}

// list yields a folder's entries, a few at a time. A missing folder has none.
func (s *Spool) list(ctx context.Context, folder string) iter.Seq2[fs.DirEntry, error] {
	return func(yield func(fs.DirEntry, error) bool) {
		dir, err := s.root.Open(folder)
		if err == nil {
			defer dir.Close()
		}
		for err == nil {
			var batch []fs.DirEntry
			batch, err = dir.ReadDir(256)
			for _, entry := range batch {
				if !yield(entry, nil) {
					return
				}
			}
			if err == nil {
				err = ctx.Err()
			}
		}
		if !errors.Is(err, io.EOF) && !errors.Is(err, fs.ErrNotExist) {
			yield(nil, err)
		}
	}
}

// countedFiles yields a job's files, except those of attempts that countRecent has yet to
// count.
func (s *Spool) countedFiles(ctx context.Context, job model.JobID) iter.Seq2[file, error] {
	return func(yield func(file, error) bool) {
		for entry, err := range s.list(ctx, s.folderName(job)) {
			if err != nil {
				yield(file{}, err)
				return
			}
			f := file{id: model.AttemptID{Task: model.TaskID{Job: job}}}
			if _, err := fmt.Sscanf(entry.Name(), "%d.%d.%s", &f.id.Task.Index, &f.id.Number, &f.suffix); err != nil || s.isUncounted(f.id) {
				continue
			}
			if info, err := entry.Info(); err == nil {
				if f.bytes, f.modified = blocks(info), info.ModTime(); !yield(f, nil) {
					return
				}
			}
		}
	}
}

func (s *Spool) folderName(job model.JobID) string { return filepath.Join(s.dir, job.String()) }

// recount reads the whole spool, to learn its size and to refill the queues.
func (w *Cleaner) recount(ctx context.Context) error {
	began := time.Now()
	var countedBytes int64
	logs, ended := queue{limit: w.logs.limit}, queue{limit: w.ended.limit}
	for folder, err := range w.spool.list(ctx, w.spool.dir) {
		if err != nil {
			return err
		}
		job, err := model.ParseJobID(folder.Name())
		if err != nil || !folder.IsDir() {
			continue
		}
		info, err := folder.Info()
		if err != nil {
			continue
		}
		countedBytes += blockSize
		end := info.ModTime()
		for f, err := range w.spool.countedFiles(ctx, job) {
			if err != nil {
				return err
			}
			countedBytes += f.bytes
			if f.suffix != stdoutSuffix && f.suffix != filesSuffix {
				logs.collect(entry{f.modified.UnixNano(), f.id})
			}
			if f.modified.After(end) {
				end = f.modified
			}
		}
		if w.spool.isKept(job) {
			continue
		}
		if end.After(info.ModTime()) {
			w.spool.setEndTime(job, end)
		}
		ended.collect(jobEntry(job, end))
	}
	logs.trim()
	ended.trim()
	w.spool.newFolders.Store(0)
	w.countedBytes, w.logs, w.ended = countedBytes, logs, ended
	w.countedAt, w.countTook = time.Now(), time.Since(began)
	return nil
}

func jobEntry(job model.JobID, end time.Time) entry {
	return entry{end.UnixNano(), model.AttemptID{Task: model.TaskID{Job: job}}}
}

// setEndTime stores when a job ended as its folder's modification time. It reports whether the
// folder exists.
func (s *Spool) setEndTime(job model.JobID, end time.Time) bool {
	return s.root.Chtimes(s.folderName(job), end, end) == nil
}

// countRecent adds the attempts and jobs that have ended since the last sweep to the totals and
// queues, and measures the running attempts. It lists no folders.
func (w *Cleaner) countRecent() {
	s := w.spool
	ends := map[model.JobID]time.Time{}
	s.mu.Lock()
	attempts := maps.Clone(s.uncounted)
	maps.DeleteFunc(s.uncounted, func(_ model.AttemptID, running bool) bool { return !running })
	for job, k := range s.kept {
		if k.claims == 0 {
			ends[job] = k.released
			delete(s.kept, job)
		}
	}
	s.mu.Unlock()

	var logs, ended []entry
	w.countedBytes += s.newFolders.Swap(0) * blockSize
	w.runningResults, w.runningLogs = 0, 0
	for id, running := range attempts {
		stdout, _ := s.stat(id, stdoutSuffix)
		files, _ := s.stat(id, filesSuffix)
		var logBytes, written int64
		for _, f := range s.logFiles(id) {
			logBytes, written = logBytes+f.bytes, max(written, f.modified.UnixNano())
		}
		if running {
			w.runningResults += stdout.bytes + files.bytes
			w.runningLogs += logBytes
			continue
		}
		if w.countedBytes += stdout.bytes + files.bytes + logBytes; logBytes > 0 {
			logs = append(logs, entry{written, id})
		}
	}
	for job, end := range ends {
		if !w.removeIfEmpty(job) && s.setEndTime(job, end) {
			ended = append(ended, jobEntry(job, end))
		}
	}
	w.logs.push(logs)
	w.ended.push(ended)
}

func (s *Spool) logFiles(id model.AttemptID) []file {
	var files []file
	for _, suffix := range logSuffixes {
		if f, ok := s.stat(id, suffix); ok {
			files = append(files, f)
		}
	}
	return files
}
