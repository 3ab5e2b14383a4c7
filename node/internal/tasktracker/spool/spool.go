// Package spool keeps attempts' output on a tracker's disk.
//
// Each job has a folder, with files for the attempts that need them:
//
//	job_202612251200_0007/12.0.stdout    all of stdout
//	job_202612251200_0007/12.0.files     an archive of what it left in DROVER_OUT
//	job_202612251200_0007/12.0.stderr    the head of stderr
//	job_202612251200_0007/12.0.stderr.0  its tail, in two files that are rotated
//	job_202612251200_0007/12.0.stderr.1
//
// Files are only appended to and describe themselves, so they can be read while
// they grow and after a restart. Nothing is synced: output outlives the
// tracker's process, but perhaps not its machine.
//
// A Cleaner deletes old output. The modification time of a job's folder records when the job
// ended. If the tracker did not see the end, the time of the last write is used.
//
// A Spool is safe for concurrent use. An attempt must have only one Writer.
package spool

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/drover/drover/fsm/model"
)

// maxRead is the most that one Read returns.
const maxRead = 1 << 20

// Spool is a folder of attempts' output.
type Spool struct {
	root *os.Root
	dir  string // within root
	// rotating keeps readers out while one of a stderr's two tail files is replaced.
	rotating sync.RWMutex
	// folders keeps a new folder from being removed before its first file is made.
	folders    sync.Mutex
	newFolders atomic.Int64 // made since the last sweep

	mu sync.Mutex
	// buffered is the stdout of running attempts that is still small enough to need no file.
	buffered map[model.AttemptID][]byte
	// uncounted holds the attempts whose files the Cleaner has yet to add to its total: those
	// that are running (true), and those that have ended since the last sweep (false).
	uncounted map[model.AttemptID]bool
	kept      map[model.JobID]keep
}

// New returns the spool in a folder of root. The folder is made whenever it is
// missing, and only the caller's user may enter it.
func New(root *os.Root, dir string) *Spool {
	return &Spool{
		root: root, dir: dir,
		buffered: map[model.AttemptID][]byte{}, uncounted: map[model.AttemptID]bool{}, kept: map[model.JobID]keep{},
	}
}

// Probe reports whether the spool has room for more output.
func (s *Spool) Probe() error {
	name := filepath.Join(s.dir, "probe")
	f, err := s.create(name)
	if err != nil {
		return err
	}
	_, err = f.Write(make([]byte, 256<<10))
	return cmp.Or(err, f.Close(), s.root.Remove(name))
}

// Read returns some of what is kept of a stream at or past offset, and the
// offset at which that begins. It returns no data if there is none yet.
func (s *Spool) Read(id model.AttemptID, stream model.Stream, offset uint64) (data []byte, at uint64, err error) {
	switch stream {
	case model.Stream_STDOUT:
		data, err = s.readStdout(id, offset)
		return data, offset, err
	case model.Stream_STDERR:
		return s.readStderr(id, offset)
	case model.Stream_FILES:
		data, err = s.readFile(s.fileName(id, filesSuffix), offset, maxRead)
		return data, offset, err
	default:
		return nil, offset, fmt.Errorf("attempt %s has no stream %d", id, stream)
	}
}

func (s *Spool) readStdout(id model.AttemptID, offset uint64) ([]byte, error) {
	s.mu.Lock()
	buffered, ok := s.buffered[id]
	s.mu.Unlock()
	if ok {
		return bytes.Clone(buffered[min(offset, uint64(len(buffered))):]), nil
	}
	return s.readFile(s.fileName(id, stdoutSuffix), offset, maxRead)
}

// readFile reads up to limit bytes. A missing file counts as an empty one.
func (s *Spool) readFile(name string, offset, limit uint64) ([]byte, error) {
	f, err := s.root.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || offset >= uint64(info.Size()) {
		return nil, err
	}
	data := make([]byte, min(uint64(info.Size())-offset, limit))
	n, err := f.ReadAt(data, int64(offset))
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:n], err
}

// create makes an empty file, and its job's folder if this is the first.
func (s *Spool) create(name string) (*os.File, error) {
	const flags = os.O_WRONLY | os.O_CREATE | os.O_TRUNC
	f, err := s.root.OpenFile(name, flags, 0o600)
	if !errors.Is(err, fs.ErrNotExist) {
		return f, err
	}
	s.folders.Lock()
	defer s.folders.Unlock()
	if err := s.root.MkdirAll(s.dir, 0o700); err != nil {
		return nil, err
	}
	if err := s.root.Mkdir(filepath.Dir(name), 0o700); err == nil {
		s.newFolders.Add(1)
	} else if !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	return s.root.OpenFile(name, flags, 0o600)
}

func (s *Spool) fileName(id model.AttemptID, suffix string) string {
	return fmt.Sprintf("%s/%s/%d.%d.%s", s.dir, id.Task.Job, id.Task.Index, id.Number, suffix)
}
