// Package shuffle keeps the output of a tracker's finished maps, serves it to other
// trackers, and fetches what a reduce needs.
//
// It copies partitions without looking into them. Their checksums are those of package
// extsort, and so cover all the way from a map's memory to a reduce's.
//
// Tasks read and write its files by path. They own those files but not the folder, so
// they cannot put a link in the place of one.
package shuffle

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/mapreduce/extsort"
)

// A Store holds files in one folder, which the caller makes and empties. The name of each file begins
// with its job's id and a dot. A Store has no other state, so it serves what an earlier process has left.
// It is safe for concurrent use.
type Store struct {
	root   *os.Root
	folder string
}

// NewStore returns a store for a folder of root.
func NewStore(root *os.Root, folder string) *Store {
	return &Store{root: root, folder: folder}
}

// A File is one that tasks can read and write.
type File struct {
	root *os.Root
	name string
}

// Path is the file's absolute path.
func (f *File) Path() string { return filepath.Join(f.root.Name(), f.name) }

// Remove deletes the file. One that stays is in nobody's way.
func (f *File) Remove() { _ = f.root.Remove(f.name) }

func (s *Store) output(attempt model.AttemptID) *File {
	return &File{s.root, fmt.Sprintf("%s/%s.%d.%d", s.folder, attempt.Task.Job, attempt.Task.Index, attempt.Number)}
}

// input returns a new name for what a reduce fetches.
func (s *Store) input(job model.JobID) *File {
	return &File{s.root, fmt.Sprintf("%s/%s.%s", s.folder, job, rand.Text())}
}

// Create makes an empty file for the output of a map, which is served until the caller removes it. Only
// its owner can use it. A nil owner means this process's user.
func (s *Store) Create(attempt model.AttemptID, owner *syscall.Credential) (*File, error) {
	file := s.output(attempt)
	file.Remove() // an attempt that is handed back may come again
	open, err := file.create(owner)
	if err != nil {
		return nil, err
	}
	return file, open.Close()
}

func (f *File) create(owner *syscall.Credential) (*os.File, error) {
	open, err := f.root.OpenFile(f.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	if owner != nil {
		if err := open.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
			f.Remove()
			return nil, errors.Join(err, open.Close())
		}
	}
	return open, nil
}

// open finds one partition of a map's output. The caller must close the file.
func (s *Store) open(attempt model.AttemptID, partition uint32) (*os.File, extsort.Run, error) {
	file := s.output(attempt)
	open, err := s.root.Open(file.name)
	if err != nil {
		return nil, extsort.Run{}, err
	}
	run := extsort.Run{Path: file.Path()}
	if run.Offset, run.Length, err = extsort.Locate(open, int(partition)); err != nil {
		return nil, extsort.Run{}, errors.Join(err, open.Close())
	}
	return open, run, nil
}
