// Package backup is the file that holds a cluster's state and its built-in history.
// It is written and read in one pass; backup.proto has the layout.
package backup

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"errors"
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

// ErrUnusable means that a file is not a complete backup in a format that this build can read.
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
