package runner

import (
	"encoding/json"
	"io"
	"sync"
	"time"
)

// An Instruction changes a command while it runs. Its fields may be added to, but not changed: see frames.go.
type Instruction struct {
	// Timing replaces the command's. Its time limit still counts from the command's start.
	Timing *Timing `json:",omitempty"`
	// Signals are as model.ParseSignal returns them.
	Signals []string `json:",omitempty"`
}

// A Mailbox takes instructions for a command at any time, and passes them on once it has a runner. The zero
// value is ready. It is safe for concurrent use.
type Mailbox struct {
	mu     sync.Mutex
	unsent []Instruction
	used   bool
	timing *Timing   // the latest
	socket io.Writer // nil while no runner has the command

	sending sync.Mutex
}

// Post does not block.
func (m *Mailbox) Post(i Instruction) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.unsent, m.used = append(m.unsent, i), true; i.Timing != nil {
		m.timing = i.Timing
	}
	if m.socket != nil {
		go m.flush()
	}
}

// Timing returns the latest that has been posted, or else the given one.
func (m *Mailbox) Timing(first Timing) Timing {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.timing != nil {
		return *m.timing
	}
	return first
}

func (m *Mailbox) isUnused() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return !m.used
}

// connect says where instructions go from now on, or with nil that they must wait. It returns once nothing is
// being written to the last socket.
func (m *Mailbox) connect(socket io.Writer) {
	m.mu.Lock()
	m.socket = socket
	m.mu.Unlock()
	m.flush()
}

func (m *Mailbox) flush() {
	m.sending.Lock()
	defer m.sending.Unlock()
	m.mu.Lock()
	socket, unsent := m.socket, m.unsent
	if socket != nil {
		m.unsent = nil
	}
	m.mu.Unlock()
	for i := 0; socket != nil && i < len(unsent); i++ {
		line, _ := json.Marshal(unsent[i])                                        // nothing in one can fail to encode
		_, _ = socket.Write(append(append([]byte{orderInstruct}, line...), '\n')) // the reader notices a dead runner by itself
	}
}

// grace returns the time from SIGTERM to SIGKILL.
func (t Timing) grace() time.Duration {
	if t.Grace == 0 {
		return DefaultGrace
	}
	return t.Grace
}
