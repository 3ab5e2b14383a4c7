// Package backup is the file that holds a cluster's state and its built-in history.
// It is written and read in one pass; backup.proto has the layout.
package backup

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

const (
	magic = api.BackupMagic
	// PieceBytes is the most that a frame holds of a snapshot or a record. It fits in a chunk.
	PieceBytes = model.MaxChunkBytes - 1<<10
	// maxFrameBytes keeps a damaged length from exhausting memory.
	maxFrameBytes = 1 << 20
)

// ErrUnusable means that a file is no whole backup that this build reads.
var ErrUnusable = errors.New("the file cannot be restored")

// A Writer writes a backup. After an error its methods do nothing, and return it.
type Writer struct {
	to  io.Writer
	sum hash.Hash
	err error
}

// NewWriter starts a backup. Call Snapshot, then Job for each in order, then Close.
func NewWriter(to io.Writer, header *Header) *Writer {
	w := &Writer{sum: sha256.New()}
	w.to = io.MultiWriter(to, w.sum)
	_, w.err = io.WriteString(w.to, magic)
	w.frame(&Frame_Header{header})
	return w
}

func (w *Writer) frame(kind isFrame_Kind) {
	if w.err == nil {
		_, w.err = protodelim.MarshalTo(w.to, &Frame{Kind: kind})
	}
}

// pieces cuts what fill writes into frames.
func (w *Writer) pieces(kind func([]byte) isFrame_Kind, fill func(io.Writer) error) {
	if w.err == nil {
		err := fill(pieceWriter{w, kind})
		w.err = cmp.Or(w.err, err)
	}
}

type pieceWriter struct {
	w    *Writer
	kind func([]byte) isFrame_Kind
}

func (p pieceWriter) Write(data []byte) (int, error) {
	for piece := range slices.Chunk(data, PieceBytes) {
		p.w.frame(p.kind(piece))
	}
	return len(data), p.w.err
}

// Snapshot adds the state.
func (w *Writer) Snapshot(fill func(io.Writer) error) error {
	w.pieces(func(piece []byte) isFrame_Kind { return &Frame_Snapshot{piece} }, func(to io.Writer) error {
		whole := bufio.NewWriterSize(to, PieceBytes) // each piece will cost a log entry
		return errors.Join(fill(whole), whole.Flush())
	})
	return w.err
}

// Job adds a job of the history, with its record unless that is nil.
func (w *Writer) Job(job *model.JobSummary, record io.Reader) error {
	if w.frame(&Frame_Job{job}); record != nil {
		w.pieces(func(piece []byte) isFrame_Kind { return &Frame_Record{piece} }, func(to io.Writer) error {
			_, err := io.CopyN(to, record, int64(job.Job.Archive.Bytes))
			return err
		})
	}
	return w.err
}

// Close ends the backup.
func (w *Writer) Close() error {
	if w.frame(&Frame_End{new(End)}); w.err == nil {
		_, w.err = w.to.Write(w.sum.Sum(nil))
	}
	return w.err
}

// A Reader reads a backup. What it gives is sound only once Verify has returned nil.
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

// A summingReader hashes all that it gives, and no more.
type summingReader struct {
	from *bufio.Reader
	sum  hash.Hash
	err  error // any but the end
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
