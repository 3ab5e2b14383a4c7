package spool

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"maps"
	"slices"
	"strings"

	"github.com/drover/drover/fsm/model"
)

const (
	// blockSize is what the smallest file is taken to cost.
	blockSize = 4096
	// originPrefix begins the name of the folder with another tracker's attempts.
	originPrefix = "@"
)

var suffixes = [Streams]string{model.Stream_STDOUT: "stdout", model.Stream_STDERR: "stderr", model.Stream_FILES: "files"}

func blocks(size uint64) int64 { return int64((size + blockSize - 1) / blockSize * blockSize) }

func (s *Spool) folderName(job model.JobID, origin string) string {
	if origin == Own {
		return s.dir + "/" + job.String()
	}
	return s.dir + "/" + job.String() + "/" + originPrefix + origin
}

// fileName returns the name of the file that holds a segment of a stream. Only stderr has any but 0.
func (s *Spool) fileName(k Key, segment uint64) string {
	name := fmt.Sprintf("%s/%d.%d.%s", s.folderName(k.Attempt.Task.Job, k.Origin), k.Attempt.Task.Index, k.Attempt.Number, suffixes[k.Stream])
	if segment > 0 {
		name += fmt.Sprint(".", segment%2)
	}
	return name
}

// A file holds a stream, or a segment of one.
type file struct {
	Key
	name string
	size uint64
}

// entries yields what a folder holds, a few at a time. It passes over what cannot be read.
func (s *Spool) entries(folder string) iter.Seq[fs.DirEntry] {
	return func(yield func(fs.DirEntry) bool) {
		dir, err := s.root.Open(folder)
		if err != nil {
			return
		}
		defer dir.Close()
		for err == nil {
			var batch []fs.DirEntry
			batch, err = dir.ReadDir(256)
			for _, entry := range batch {
				if !yield(entry) {
					return
				}
			}
		}
		if !errors.Is(err, io.EOF) {
			s.noteError(err)
		}
	}
}

// files yields the files of a job that have the given origin or, if that is nil, any.
func (s *Spool) files(job model.JobID, origin *string) iter.Seq[file] {
	return func(yield func(file) bool) {
		origins := []string{Own}
		if origin != nil {
			origins[0] = *origin
		}
		for ; len(origins) > 0; origins = origins[1:] {
			folder := s.folderName(job, origins[0])
			for entry := range s.entries(folder) {
				if other, ok := strings.CutPrefix(entry.Name(), originPrefix); ok && origin == nil && origins[0] == Own && other != Own {
					origins = append(origins, other)
				} else if f, ok := parseFile(entry, job); ok {
					if f.Origin, f.name = origins[0], folder+"/"+entry.Name(); !yield(f) {
						return
					}
				}
			}
		}
	}
}

func parseFile(entry fs.DirEntry, job model.JobID) (f file, ok bool) {
	var suffix string
	if _, err := fmt.Sscanf(entry.Name(), "%d.%d.%s", &f.Attempt.Task.Index, &f.Attempt.Number, &suffix); err != nil {
		return f, false
	}
	suffix, _, _ = strings.Cut(suffix, ".")
	stream := slices.Index(suffixes[:], suffix)
	info, err := entry.Info()
	if stream < 0 || err != nil {
		return f, false
	}
	f.Attempt.Task.Job, f.Stream, f.size = job, model.Stream(stream), uint64(info.Size())
	return f, true
}

// Volumes returns the origins of which the spool has output, leaving out jobs with an output.dir. ok is
// false until the first Sweep has found out.
func (s *Spool) Volumes() (origins []string, ok bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.volumes)), s.counted
}

// Volume yields the streams of one of the Volumes, those of the newest job first.
func (s *Spool) Volume(origin string) iter.Seq[Key] {
	return func(yield func(Key) bool) {
		s.mu.Lock()
		var ids []model.JobID
		for id, j := range s.jobs {
			if j.origins[origin] > 0 && j.note.OutputDir == "" {
				ids = append(ids, id)
			}
		}
		s.mu.Unlock()
		slices.Sort(ids)
		for _, id := range slices.Backward(ids) {
			for f := range s.files(id, &origin) {
				if f.name == s.fileName(f.Key, 0) && !yield(f.Key) {
					return
				}
			}
		}
	}
}

// DropVolume deletes all output of one origin.
func (s *Spool) DropVolume(origin string) {
	for _, j := range s.jobsWhere(func(j *job) bool { return j.origins[origin] > 0 }) {
		j.files.Lock()
		for f := range s.files(j.id, &origin) {
			s.remove(j, f)
		}
		j.files.Unlock()
	}
}

// remove deletes a file, and returns the bytes that this frees. The caller holds j.files.
func (s *Spool) remove(j *job, f file) int64 {
	if err := s.root.Remove(f.name); err != nil {
		s.noteError(ignoreMissing(err))
		return 0
	}
	s.charge(j, f.Key, -blocks(f.size))
	return blocks(f.size)
}
