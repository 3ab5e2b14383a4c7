package runner

import (
	"bufio"
	"encoding/gob"
	"encoding/json"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/fsm/model"
)

// The descriptors that a runner starts with. One that cannot be adopted has only the first.
const (
	trackerFD  = 3 + iota // its socket
	listenerFD            // where the tracker's successor connects
	backlogFD             // where it writes its frames while it has no tracker
	patienceFD            // see Registry.SetPatience
)

const (
	// socketBuffer limits the output that is on its way to the tracker. Linux doubles it.
	socketBuffer = 256 << 10
	// keptOutput is how much of each stream a runner can send again. It is well above what a tracker can
	// have received and not yet written, and holds a worker's longest report.
	keptOutput = 2 << 20
	// maxBacklog is how much output a runner takes while it has no tracker. Past that, its task must wait.
	maxBacklog = 256 << 20
)

// A link is a runner's connection to its tracker, and to that tracker's successors.
//
// A tracker that dies takes with it the frames that it had not yet dealt with. So the link keeps the end of
// each stream. When the socket closes, it writes those ends to the backlog, a file, and all later frames
// too. A successor reads the backlog, skips what it already has, and goes on through a new socket.
type link struct {
	adoptable bool
	backlog   *os.File
	// in and commands read the first tracker's socket.
	in       *bufio.Reader
	commands *gob.Decoder

	mu       sync.Mutex // results are sent from a goroutine of their own
	socket   *os.File   // nil while there is no tracker
	fd       int        // the socket's, or else the listener's
	giveUpAt time.Time  // while there is no tracker
	// abandoned means that no tracker has come in time, or none can. The task must be killed at once.
	abandoned  bool
	buffer     []byte
	backlogged int // bytes, since it last had a tracker

	// These are of the last command.
	id           string
	began        time.Time
	cancelled    bool
	instructions []Instruction // that have not been carried out
	streams      [streamCount]streamEnd
	waitsFor     string
	exit         []byte
}

// A streamEnd is the latest part of a stream.
type streamEnd struct {
	offset uint64
	data   []byte
}

func newLink(adoptable bool) *link {
	l := &link{adoptable: adoptable}
	if adoptable {
		l.backlog = os.NewFile(backlogFD, "backlog")
	}
	l.connect(trackerFD)
	l.commands = gob.NewDecoder(l.in)
	return l
}

func (l *link) connect(fd int) {
	_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, socketBuffer) // it fails only for a closed socket
	l.socket, l.fd = os.NewFile(uintptr(fd), "tracker"), fd
	l.in = bufio.NewReader(l.socket)
}

// receive waits for a command. It returns nil once there is no tracker, and the runner should exit. All that
// it has to tell is then in the backlog.
func (l *link) receive() *Command {
	for l.socket != nil {
		l.await(rawPollTime) // on a busy tracker the next order comes at once, and this wait is cheaper than a blocking read
		order, err := l.readOrder()
		if err == nil && order != orderRun {
			continue
		}
		c := new(Command)
		if err != nil || l.commands.Decode(c) != nil {
			l.disconnect()
			break
		}
		l.id, l.began, l.cancelled, l.exit = c.ID, time.Now(), false, nil
		l.waitsFor, l.instructions = "", nil
		for i, end := range l.streams {
			l.streams[i] = streamEnd{data: end.data[:0]}
		}
		return c
	}
	return nil
}

// readOrder reads an order, and takes note of any but the one to run.
func (l *link) readOrder() (byte, error) {
	order, err := l.in.ReadByte()
	switch {
	case err != nil:
	case order == orderCancel:
		l.cancelled = true
	case order == orderInstruct:
		var i Instruction
		var line []byte
		if line, err = l.in.ReadBytes('\n'); err == nil && json.Unmarshal(line, &i) == nil {
			l.instructions = append(l.instructions, i)
		}
	}
	return order, err
}

// takeInstructions returns those that have come since the last call.
func (l *link) takeInstructions() (all []Instruction) {
	l.mu.Lock()
	defer l.mu.Unlock()
	all, l.instructions = l.instructions, nil
	return all
}

// pollFD is ready when check has something to do.
func (l *link) pollFD() unix.PollFd {
	if l.abandoned {
		return unix.PollFd{Fd: -1}
	}
	return unix.PollFd{Fd: int32(l.fd), Events: unix.POLLIN}
}

func (l *link) await(timeout time.Duration) bool {
	return l.in.Buffered() > 0 || poll([]unix.PollFd{l.pollFD()}, timeout)
}

// check deals with all that can happen while a command runs: an order, the loss of the tracker, a
// successor, or the end of the wait for one. It does not block. It reports whether the command must end.
func (l *link) check() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.checkFor(0)
}

func (l *link) checkFor(timeout time.Duration) bool {
	switch ready := l.await(timeout); {
	case l.abandoned:
	case l.socket == nil && ready:
		l.accept()
	case l.socket == nil:
		l.abandoned = !time.Now().Before(l.giveUpAt)
	case ready:
		for more := true; more; more = l.in.Buffered() > 0 { // which no poll would show
			if _, err := l.readOrder(); err != nil {
				l.disconnect()
				break
			}
		}
	}
	return l.cancelled || l.abandoned
}

func (l *link) accept() {
	fd, _, err := unix.Accept(listenerFD)
	if err != nil {
		return // the successor has died already
	}
	unix.CloseOnExec(fd)
	_ = unix.SetNonblock(fd, false) // some systems copy this from the listener
	l.connect(fd)
	l.giveUpAt, l.backlogged = time.Time{}, 0
	l.write(frame{kind: frameAdopted})
}

// disconnect moves over to the backlog, and starts to wait for a successor.
func (l *link) disconnect() {
	l.socket.Close()
	l.socket, l.fd = nil, listenerFD
	if !l.adoptable {
		l.abandoned = true
		return
	}
	l.giveUpAt = time.Now().Add(readPatience().WithoutTracker(time.Since(l.began)))
	l.write(frame{kind: frameCommand, data: []byte(l.id)})
	for stream, end := range l.streams {
		for data := range slices.Chunk(end.data, maxFrameData) {
			l.write(frame{frameOutput + byte(stream), end.offset, data})
			end.offset += uint64(len(data))
		}
	}
	if l.waitsFor != "" {
		l.write(frame{kind: frameWait, data: []byte(l.waitsFor)})
	}
	if l.exit != nil {
		l.write(frame{kind: frameExit, data: l.exit})
	}
}

// send passes on some of the command's output.
func (l *link) send(stream model.Stream, output []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.backlogged > maxBacklog && !l.abandoned {
		l.checkFor(maxPollInterval)
	}
	for data := range slices.Chunk(output, maxFrameData) {
		end := &l.streams[stream]
		offset := end.offset + uint64(len(end.data))
		if !l.adoptable {
			end.offset += uint64(len(data))
		} else if end.data = append(end.data, data...); len(end.data) > 2*keptOutput {
			surplus := len(end.data) - keptOutput
			end.offset, end.data = end.offset+uint64(surplus), slices.Delete(end.data, 0, surplus)
		}
		l.write(frame{frameOutput + byte(stream), offset, data})
	}
}

// sendWait says what the command is waiting for: see Output.Wait.
func (l *link) sendWait(what string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if what = what[:min(len(what), maxFrameData)]; what != l.waitsFor {
		l.waitsFor = what
		l.write(frame{kind: frameWait, data: []byte(what)})
	}
}

// offer sends a frame that the tracker can do without, unless that would mean waiting.
func (l *link) offer(f frame) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.socket != nil && poll([]unix.PollFd{{Fd: int32(l.fd), Events: unix.POLLOUT}}, 0) {
		l.write(f)
	}
}

func (l *link) sendExit(exit Exit) {
	const longest = maxFrameData / 32 // JSON may escape each byte of each of the three
	for _, text := range []*string{&exit.ChangedFile, &exit.Unsaved, &exit.Refusal, &exit.Fault} {
		*text = (*text)[:min(len(*text), longest)]
	}
	exit.Abandoned = l.abandoned && exit.Cancelled
	l.exit, _ = json.Marshal(exit) // nothing in an Exit can fail to encode
	l.write(frame{kind: frameExit, data: l.exit})
}

// write sends a frame whose contents the link has already kept, so that disconnect can write them again.
func (l *link) write(f frame) {
	l.buffer = f.appendTo(l.buffer[:0])
	switch {
	case l.socket != nil:
		if _, err := l.socket.Write(l.buffer); err != nil {
			l.disconnect()
		}
	case l.backlog != nil:
		l.backlogged += len(l.buffer)
		if _, err := l.backlog.Write(l.buffer); err != nil {
			// The output has a hole. A backlog with no Exit makes sure that the attempt counts as lost.
			l.backlog, l.abandoned = nil, true
		}
	}
}
