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
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/mapreduce/extsort"
)

// A Store holds files in one folder, which the caller makes and empties. It is safe
// for concurrent use.
type Store struct {
	root   *os.Root
	folder string

	mu      sync.Mutex
	outputs map[model.AttemptID]*File
}

// NewStore returns a store for a folder of root.
func NewStore(root *os.Root, folder string) *Store {
	return &Store{root: root, folder: folder, outputs: map[model.AttemptID]*File{}}
}

// A File is one that tasks can read and write.
type File struct {
	root *os.Root
	name string
}

// Path is the file's absolute path.
func (f *File) Path() string { return filepath.Join(f.root.Name(), f.name) }

// Remove deletes the file. One that stays is in nobody's way, since no name is used twice.
func (f *File) Remove() { _ = f.root.Remove(f.name) }

// Create makes an empty file, which the caller must Keep or Remove. Only its owner can use it.
// A nil owner means this process's user.
func (s *Store) Create(owner *syscall.Credential) (*File, error) {
	file, open, err := s.create(owner)
	if err != nil {
		return nil, err
	}
	return file, open.Close()
}

func (s *Store) create(owner *syscall.Credential) (*File, *os.File, error) {
	file := &File{s.root, filepath.Join(s.folder, rand.Text())}
	open, err := s.root.OpenFile(file.name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, nil, err
	}
	if owner != nil {
		if err := open.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
			file.Remove()
			return nil, nil, errors.Join(err, open.Close())
		}
	}
	return file, open, nil
}

// Keep serves a file as the output of a map, until drop is called.
func (s *Store) Keep(attempt model.AttemptID, file *File) (drop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.outputs[attempt] = file
	return func() {
		file.Remove()
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.outputs[attempt] == file {
			delete(s.outputs, attempt)
		}
	}
}

// open finds one partition of a map's output. The caller must close the file.
func (s *Store) open(attempt model.AttemptID, partition uint32) (*os.File, extsort.Run, error) {
	s.mu.Lock()
	file := s.outputs[attempt]
	s.mu.Unlock()
	if file == nil {
		return nil, extsort.Run{}, fmt.Errorf("the output of %s: %w", attempt, fs.ErrNotExist)
	}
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
