package spool

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"

	"github.com/drover/drover/fsm/model"
)

// An appender adds to one stream, and charges the budget for it.
type appender struct {
	spool *Spool
	job   *job
	key   Key
	size  uint64   // of the stream
	file  *os.File // nil until it is needed
	// admitted means that room has been found for all that it writes.
	admitted bool
}

func (a *appender) write(data []byte) error {
	if len(data) == 0 {
		return nil
	}
	a.job.files.RLock()
	var err error
	for len(data) > 0 && err == nil {
		n := uint64(len(data))
		if a.key.Stream == model.Stream_STDERR {
			n = min(n, segmentSize-a.size%segmentSize)
		}
		data, err = data[n:], a.writeInSegment(data[:n])
	}
	a.job.files.RUnlock()
	if err != nil || a.admitted {
		return err
	}
	return a.spool.admit(a.job, a.key.Stream, a.size)
}

func (a *appender) writeInSegment(data []byte) (err error) {
	segment, inFile := uint64(0), a.size
	if a.key.Stream == model.Stream_STDERR && a.size >= segmentSize {
		segment, inFile = a.size/segmentSize, headerSize+a.size%segmentSize
	}
	switch {
	case segment > 0 && inFile == headerSize:
		err = a.beginSegment(segment)
	case a.file == nil:
		a.file, err = a.open(segment, inFile == 0)
	}
	if err != nil {
		return err
	}
	n, err := a.file.Write(data)
	a.size += uint64(n)
	a.spool.charge(a.job, a.key, blocks(inFile+uint64(n))-blocks(inFile))
	return err
}

// open returns a segment's file. If it is to be a new one, any old one is removed first: ext4 would flush
// a truncated file when it is closed.
func (a *appender) open(segment uint64, fresh bool) (*os.File, error) {
	s, name := a.spool, a.spool.fileName(a.key, segment)
	if !fresh {
		return s.root.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
	}
	create := func() (*os.File, error) { return s.root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600) }
	f, err := create()
	switch {
	case errors.Is(err, fs.ErrExist):
		s.remove(a.job, file{a.key, name, s.fileSize(name)})
	case errors.Is(err, fs.ErrNotExist):
		if err := s.makeFolder(a.job, a.key.Origin); err != nil {
			return nil, err
		}
	default:
		return f, err
	}
	return create()
}

func (a *appender) beginSegment(segment uint64) (err error) {
	if err := a.close(); err != nil {
		return err
	}
	a.spool.rotating.Lock()
	defer a.spool.rotating.Unlock()
	if a.file, err = a.open(segment, true); err != nil {
		return err
	}
	n, err := a.file.Write(binary.BigEndian.AppendUint64(nil, a.size))
	a.spool.charge(a.job, a.key, blocks(uint64(n)))
	return err
}

func (a *appender) close() (err error) {
	if a.file != nil {
		err, a.file = a.file.Close(), nil
	}
	return err
}

// drop deletes a stdout or an archive.
func (a *appender) drop() {
	_ = a.close() // the file is not wanted
	if name := a.spool.fileName(a.key, 0); a.size > 0 {
		a.job.files.RLock()
		defer a.job.files.RUnlock()
		a.spool.remove(a.job, file{a.key, name, a.spool.fileSize(name)})
	}
	a.size = 0
}

// Append adds a piece that another tracker has Read to this spool's copy of a stream, and returns the copy's
// size. It skips what it has already, and takes nothing that would leave a gap. It may fail with a
// NoRoomError. Two calls for one stream must not overlap.
func (s *Spool) Append(k Key, offset uint64, data []byte) (size uint64, err error) {
	return s.appendPiece(appender{key: k, size: s.Size(k)}, offset, data)
}

// ErrDeclined means that a copy does not fit unless results are deleted.
var ErrDeclined = errors.New("no room for another copy")

// Replace is Append for a copy that takes the place of a lost one, and is to have so many bytes in the end. It
// fails with ErrDeclined rather than delete any result, of which this tracker may now have the only copy.
func (s *Spool) Replace(k Key, offset uint64, data []byte, whole uint64) (size uint64, err error) {
	size = s.Size(k)
	if k.Stream == model.Stream_STDERR {
		whole = min(whole, size+3*segmentSize) // no more of a log is kept
	}
	if !s.findSpareRoom(k.Stream, blocks(whole-min(whole, size))) {
		return size, ErrDeclined
	}
	return s.appendPiece(appender{key: k, size: size, admitted: true}, offset, data)
}

func (s *Spool) appendPiece(a appender, offset uint64, data []byte) (size uint64, err error) {
	k := a.key
	defer s.Pin(k.Attempt)()
	a.spool, a.job = s, s.job(k.Attempt.Task.Job)
	if k.Stream == model.Stream_STDERR && a.size >= segmentSize && offset > a.size && offset%segmentSize == 0 && len(data) > 0 {
		a.size = offset // the sender no longer has the segments between
	}
	if offset <= a.size && a.size-offset < uint64(len(data)) {
		err = a.write(data[a.size-offset:])
	}
	if errors.As(err, new(NoRoomError)) {
		a.drop()
	}
	return a.size, cmp.Or(err, a.close())
}
