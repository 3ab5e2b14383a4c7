package runner

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobfiles/outage"
	"github.com/drover/drover/node/internal/jobfiles/outdir"
)

// The runner stages a command's results itself: a process for that would cost a short
// task many times what the task does.

const (
	// maxOutputs is how many jobs' output folders stay open, with their connections.
	maxOutputs = 16
	// maxHeldStdout is how much of a stdout waits in memory to be staged.
	maxHeldStdout = 64 << 10
)

// An outputKey is a model.Output that can be compared.
type outputKey struct{ url, staging string }

// openOutput returns a job's output folder, and takes on the environment for it. Storage
// reads that whenever it connects, and no task inherits it.
func (s *server) openOutput(to *Staging) (*outdir.Dir, error) {
	os.Clearenv()
	for _, pair := range to.Env {
		name, value, _ := strings.Cut(pair, "=")
		if err := os.Setenv(name, value); err != nil {
			return nil, err
		}
	}
	key := outputKey{to.URL, to.Folder}
	if dir := s.outputs[key]; dir != nil {
		return dir, nil
	}
	if len(s.outputs) == maxOutputs {
		for other, dir := range s.outputs {
			dir.Close()
			delete(s.outputs, other)
			break
		}
	}
	dir, err := outdir.Open(&model.Output{Url: to.URL, Staging: to.Folder})
	if err == nil {
		s.outputs[key] = dir
	}
	return dir, err
}

// checkOutput refuses a command whose results would have nowhere to go.
func (s *server) checkOutput(to *Staging) error {
	cancelled, err := s.untilCancelled(func(ctx context.Context) error {
		dir, err := s.openOutput(to)
		if err != nil {
			return err
		}
		return s.newWaiter().Do(ctx, func() error { return dir.Check(ctx) })
	})
	if err == nil || cancelled {
		return nil
	}
	return refusal{err}
}

// stage takes nil for a command that has left no files.
func (s *server) stage(ctx context.Context, to *Staging, stdout *stdoutCopy, files *outdir.Tree) error {
	dir, err := s.openOutput(to)
	if err != nil {
		return err
	}
	err = dir.Stage(ctx, s.newWaiter(), to.Attempt, to.Task, stdout.contents(), files)
	if failure, ok := errors.AsType[*outdir.StageError](err); ok && ctx.Err() == nil {
		s.link.send(model.Stream_STDERR, fmt.Appendln(nil, "drover:", failure.Err))
	}
	return err
}

// newWaiter returns what waits out a store's outage for the current command, and tells the tracker so.
func (s *server) newWaiter() *outage.Waiter {
	return &outage.Waiter{Notify: s.link.sendWait, Log: stderrWriter{s.link}}
}

// A stderrWriter adds to the current command's log.
type stderrWriter struct{ link *link }

func (w stderrWriter) Write(text []byte) (int, error) {
	w.link.send(model.Stream_STDERR, text)
	return len(text), nil
}

// A stdoutCopy holds a command's stdout until it is known to have succeeded.
type stdoutCopy struct {
	dir  *os.Root
	held []byte
	file *os.File // has no name; nil while all is held
	size int64
	err  error
}

func (c *stdoutCopy) write(data []byte) {
	c.size += int64(len(data))
	if c.size <= maxHeldStdout {
		c.held = append(c.held, data...)
		return
	}
	if c.file == nil && c.err == nil {
		const name = "stdout"
		if c.file, c.err = c.dir.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600); c.err == nil {
			data, c.err = append(c.held, data...), c.dir.Remove(name)
		}
	}
	if c.err == nil {
		_, c.err = c.file.Write(data)
	}
}

func (c *stdoutCopy) contents() *io.SectionReader {
	if c.file == nil {
		return io.NewSectionReader(bytes.NewReader(c.held), 0, c.size)
	}
	return io.NewSectionReader(c.file, 0, c.size)
}

func (c *stdoutCopy) close() {
	if c.file != nil {
		c.file.Close()
	}
}
