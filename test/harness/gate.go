package harness

import (
	"bytes"
	"crypto/rand"
	"os"
	"path/filepath"
	"syscall"
)

// A Gate holds tasks until the caller lets them pass. It is a FIFO, from which each
// task must read a line.
type Gate struct {
	t    T
	fifo *os.File
}

// NewGate returns a gate that is shut.
func (c *Cluster) NewGate() *Gate {
	c.t.Helper()
	path := filepath.Join(c.Dir, "gate-"+rand.Text())
	Must(c.t, syscall.Mkfifo(path, 0o600))
	// While we hold both ends, nobody blocks on opening it, and no line is dropped.
	fifo, err := os.OpenFile(path, os.O_RDWR, 0)
	Must(c.t, err)
	c.gates = append(c.gates, fifo)
	return &Gate{c.t, fifo}
}

// Before returns a task's command that waits at the gate, and then becomes command.
func (g *Gate) Before(command ...string) []string {
	return append([]string{"sh", "-c", `read -r _ <"$0" && exec "$@"`, g.fifo.Name()}, command...)
}

// Admit lets n more tasks pass, now or when they come. A FIFO holds a few thousand
// such passes.
func (g *Gate) Admit(n int) {
	g.t.Helper()
	_, err := g.fifo.Write(bytes.Repeat([]byte("\n"), n))
	Must(g.t, err)
}
