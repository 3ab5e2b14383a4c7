package runner

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/drover/drover/fsm/model"
)

// A tracker sends orders down a runner's socket, and the runner sends frames up.
//
// After an upgrade, a tracker adopts the runners of an earlier release. So the frames, the JSON of an Exit
// and the orders to cancel and instruct may be added to, but never changed. A reader skips frames of kinds that it does
// not know. Only the order to run is free to change, since an adopted runner gets no more commands.

// An order is one byte.
const (
	// orderRun is followed by a Command as a gob, and then by the command's archive.
	orderRun = 'r'
	// orderCancel cancels the last command, which may have ended already.
	orderCancel = 'c'
	// orderInstruct is followed by an Instruction for the last command, as a line of JSON.
	orderInstruct = 'i'
)

// The kinds of frame.
const (
	// frameOutput, plus a model.Stream, has some of that stream, from the frame's offset on.
	frameOutput = '0'
	// frameExit has an Exit as JSON, and is the last frame of a command.
	frameExit = 'x'
	// frameCommand has the ID of the command to which the next frames in a backlog belong.
	frameCommand = 'c'
	// frameAdopted tells a new tracker that the backlog is complete, and that all further frames come
	// through the socket.
	frameAdopted = 'a'
	// frameWait says what the command is waiting for, or with no data that it is not waiting.
	frameWait = 'w'
	// frameUsage has the fields of a Usage, in big-endian order.
	frameUsage = 'u'
)

const (
	streamCount = 3
	// A frame's header is its kind, its offset and the length of its data, in big-endian order.
	headerBytes  = 1 + 8 + 4
	maxFrameData = 64 << 10
)

type frame struct {
	kind   byte
	offset uint64
	data   []byte
}

func (f frame) appendTo(b []byte) []byte {
	b = binary.BigEndian.AppendUint64(append(b, f.kind), f.offset)
	return append(binary.BigEndian.AppendUint32(b, uint32(len(f.data))), f.data...)
}

// stream returns the stream of a frame of output.
func (f frame) stream() (stream model.Stream, isOutput bool) {
	return model.Stream(f.kind - frameOutput), f.kind-frameOutput < streamCount
}

// A frameReader reuses the data of each frame for the next.
type frameReader struct {
	from *bufio.Reader
	data []byte
}

func newFrameReader(from io.Reader) *frameReader { return &frameReader{from: bufio.NewReader(from)} }

// next returns io.EOF only between frames.
func (r *frameReader) next() (frame, error) {
	var header [headerBytes]byte
	if _, err := io.ReadFull(r.from, header[:]); err != nil {
		return frame{}, err
	}
	size := int(binary.BigEndian.Uint32(header[9:]))
	if size > maxFrameData {
		return frame{}, fmt.Errorf("it sent a frame of %d bytes", size)
	}
	r.data = slices.Grow(r.data[:0], size)[:size]
	if n, _ := io.ReadFull(r.from, r.data); n < size {
		return frame{}, io.ErrUnexpectedEOF
	}
	return frame{header[0], binary.BigEndian.Uint64(header[1:]), r.data}, nil
}
