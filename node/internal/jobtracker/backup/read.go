package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// A Reader reads a backup. Nothing that it returns can be trusted until Verify has returned
// nil.
type Reader struct {
	*Header
	from *summingReader
	next *Frame // read, and not yet taken
	err  error
}

// NewReader reads a backup's header.
func NewReader(from io.Reader) (*Reader, error) {
	r := &Reader{from: &summingReader{from: bufio.NewReader(from), sum: sha256.New()}}
	start := make([]byte, len(magic))
	if _, err := io.ReadFull(r.from, start); r.from.err != nil {
		return nil, r.from.err
	} else if err != nil || string(start) != magic {
		return nil, fmt.Errorf("%w: it is not one that `drover cluster backup` wrote", ErrUnusable)
	}
	if r.advance(); r.next.GetHeader() == nil {
		return nil, r.fail(errors.New("it has no header"))
	}
	if r.Header = r.next.GetHeader(); r.Format > model.Format {
		return nil, fmt.Errorf("%w: it has format %d, and this build reads up to %d; upgrade the jobtrackers", ErrUnusable, r.Format, model.Format)
	}
	r.advance()
	return r, r.err
}

func (r *Reader) advance() {
	r.next = new(Frame)
	if err := (protodelim.UnmarshalOptions{MaxSize: maxFrameBytes}).UnmarshalFrom(r.from, r.next); err != nil {
		r.next = nil
		_ = r.fail(err) // whoever looks at the next frame returns it
	}
}

// fail keeps the first error, and returns it.
func (r *Reader) fail(cause error) error {
	const advice = "copy it again, or use another backup"
	switch {
	case r.err != nil:
	case r.from.err != nil: // the file is not to blame
		r.err = r.from.err
	case errors.Is(cause, io.EOF), errors.Is(cause, io.ErrUnexpectedEOF):
		r.err = fmt.Errorf("%w: it is cut short; %s", ErrUnusable, advice)
	default:
		r.err = fmt.Errorf("%w: it is damaged (%w); %s", ErrUnusable, cause, advice)
	}
	return r.err
}

// Snapshot yields the pieces of the state. It must come before Jobs.
func (r *Reader) Snapshot(yield func([]byte) bool) {
	for r.next.GetSnapshot() != nil && yield(r.next.GetSnapshot()) {
		r.advance()
	}
}

// Jobs yields each job of the history, with a function that copies its record.
func (r *Reader) Jobs(yield func(job *model.JobSummary, copyRecord func(io.Writer) error) bool) {
	for r.next.GetSnapshot() != nil {
		r.advance()
	}
	copyRecord := func(to io.Writer) error {
		for ; r.next.GetRecord() != nil; r.advance() {
			if _, err := to.Write(r.next.GetRecord()); err != nil {
				return err
			}
		}
		return r.err
	}
	for job := r.next.GetJob(); job.GetJob().GetArchive() != nil; job = r.next.GetJob() {
		if r.advance(); !yield(job, copyRecord) || copyRecord(io.Discard) != nil {
			return
		}
	}
}

// Summarise counts the jobs that are left, and verifies the whole.
func (r *Reader) Summarise() (*api.BackupSummary, error) {
	var historyJobs uint64
	for range r.Jobs {
		historyJobs++
	}
	return r.Summary(historyJobs), r.Verify()
}

// Summary describes a backup with this header.
func (h *Header) Summary(historyJobs uint64) *api.BackupSummary {
	return &api.BackupSummary{TakenMs: h.TakenMs, Jobs: h.Jobs, UnfinishedJobs: h.UnfinishedJobs, HistoryJobs: historyJobs}
}

// Verify reads whatever is left, and checks the whole against its checksum.
func (r *Reader) Verify() error {
	r.Jobs(func(*model.JobSummary, func(io.Writer) error) bool { return true })
	if r.next.GetEnd() == nil {
		return r.fail(errors.New("a part is out of place"))
	}
	want := r.from.sum.Sum(nil)
	got, err := io.ReadAll(io.LimitReader(r.from, sha256.Size+1))
	switch {
	case err != nil || len(got) < sha256.Size:
		return r.fail(io.EOF)
	case !bytes.Equal(got, want):
		return r.fail(errors.New("its checksum is wrong"))
	default:
		return nil
	}
}

// A summingReader hashes the bytes that it returns, but not those that it has only buffered.
type summingReader struct {
	from *bufio.Reader
	sum  hash.Hash
	err  error // the last read error other than io.EOF
}

func (s *summingReader) Read(p []byte) (int, error) {
	n, err := s.from.Read(p)
	if s.sum.Write(p[:n]); err != nil && err != io.EOF {
		s.err = err
	}
	return n, err
}

func (s *summingReader) ReadByte() (byte, error) {
	var b [1]byte
	_, err := io.ReadFull(s, b[:])
	return b[0], err
}
