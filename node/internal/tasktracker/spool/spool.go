// Package spool keeps attempts' output on a tracker's disk, within a budget.
//
// Each job has a folder, with files for the attempts that need them:
//
//	job_202612251200_0007/12.0.stdout    all of stdout
//	job_202612251200_0007/12.0.files     an archive of what it left in DROVER_OUT
//	job_202612251200_0007/12.0.stderr    the head of stderr
//	job_202612251200_0007/12.0.stderr.0  its tail, in two files that are rotated
//	job_202612251200_0007/12.0.stderr.1
//	job_202612251200_0007/@t2/           the same for attempts that ran on tracker t2
//	job_202612251200_0007/note           whose job it is, and when it ended
//
// A folder of format 1 has no note, and its modification time is its job's end.
//
// Files are only appended to and describe themselves, so they can be read while they grow and after a
// restart. Nothing is synced: it is the copy on another machine that outlives a power cut.
//
// A Spool is safe for concurrent use. An attempt must have only one Writer. The caller must call Sweep
// regularly.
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

	"github.com/drover/drover/fsm/model"
)

// maxRead is the most that one Read returns.
const maxRead = 1 << 20

// Streams is the number of streams that an attempt has.
const Streams = 3

// Own is the origin of the attempts that ran on this tracker.
const Own = ""

// A Key names one stream of an attempt.
type Key struct {
	// Origin is the tracker on which the attempt ran, or Own. It must be fit for a file's name.
	Origin  string
	Attempt model.AttemptID
	Stream  model.Stream
}

// Spool is a folder of attempts' output.
type Spool struct {
	root *os.Root
	dir  string // within root
	// rotating keeps readers out while one of a stderr's two tail files is replaced.
	rotating sync.RWMutex
	budget   budget

	mu sync.Mutex
	// buffered is the stdout of running attempts that is still small enough to need no file.
	buffered  map[model.AttemptID][]byte
	jobs      map[model.JobID]*job
	open      map[model.JobID]bool // see OpenJobs
	total     int64
	volumes   map[string]int64 // the bytes of each origin, except those of jobs with an output.dir
	counted   bool             // every folder is in jobs
	retention Retention
	usage     Usage // since the last sweep
}

// New returns the spool in a folder of root. The folder is made whenever it is
// missing, and only the caller's user may enter it.
func New(root *os.Root, dir string) *Spool {
	return &Spool{
		root: root, dir: dir, retention: forever,
		buffered: map[model.AttemptID][]byte{}, jobs: map[model.JobID]*job{}, open: map[model.JobID]bool{}, volumes: map[string]int64{},
	}
}

// Probe reports whether the disk has room for more output.
func (s *Spool) Probe() error {
	name := filepath.Join(s.dir, "probe")
	return cmp.Or(s.root.MkdirAll(s.dir, 0o700), s.root.WriteFile(name, make([]byte, 256<<10), 0o600), s.root.RemoveAll(name))
}

// Read returns up to 1 MiB of what is kept of a stream at or past offset, and the offset at which that
// begins. That is a later one where the middle of a long stderr was dropped. It returns no data if there is
// none, as with a stdout that went into its attempt's result.
func (s *Spool) Read(k Key, offset uint64) (data []byte, at uint64, err error) {
	switch k.Stream {
	case model.Stream_STDERR:
		return s.readStderr(k, offset)
	case model.Stream_STDOUT, model.Stream_FILES:
		if buffered, ok := s.bufferOf(k); ok {
			return bytes.Clone(buffered[min(offset, uint64(len(buffered))):]), offset, nil
		}
		data, err = s.readFile(s.fileName(k, 0), offset, maxRead)
		return data, offset, err
	default:
		return nil, offset, fmt.Errorf("attempt %s has no stream %d", k.Attempt, k.Stream)
	}
}

// Size returns the offset at which what is kept of a stream ends.
func (s *Spool) Size(k Key) uint64 {
	if buffered, ok := s.bufferOf(k); ok {
		return uint64(len(buffered))
	}
	size := s.fileSize(s.fileName(k, 0))
	if k.Stream == model.Stream_STDERR && size == segmentSize {
		size = max(size, s.endOfTail(k))
	}
	return size
}

func (s *Spool) bufferOf(k Key) ([]byte, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	buffered, ok := s.buffered[k.Attempt]
	return buffered, ok && k.Origin == Own && k.Stream == model.Stream_STDOUT
}

// fileSize returns 0 for a file that does not exist.
func (s *Spool) fileSize(name string) uint64 {
	info, err := s.root.Lstat(name)
	if err != nil {
		return 0
	}
	return uint64(info.Size())
}

// readFile reads up to limit bytes. A missing file counts as an empty one.
func (s *Spool) readFile(name string, offset, limit uint64) ([]byte, error) {
	f, err := s.root.Open(name)
	if err != nil {
		return nil, ignoreMissing(err)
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

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
