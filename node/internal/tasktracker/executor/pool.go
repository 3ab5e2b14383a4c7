package executor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/drover/drover/node/internal/tasktracker/runner"
)

// A pool keeps runners between attempts. It grows to the most that ran at once.
type pool struct {
	config runner.Config

	mu   sync.Mutex
	idle []*runner.Process
}

// run runs a command on an idle runner, or else a new one.
func (p *pool) run(ctx context.Context, c *runner.Command, archive io.ReaderAt, out runner.Output) (runner.Exit, error) {
	for {
		process := p.take()
		reused := process != nil
		if !reused {
			var err error
			if process, err = runner.Start(p.config); err != nil {
				return runner.Exit{}, fmt.Errorf("%w: %w", runner.ErrNotStarted, err)
			}
		}
		exit, err := process.Run(ctx, c, io.NewSectionReader(archive, 0, c.ArchiveSize), out)
		if err == nil && exit.Fault == "" {
			p.put(process)
			return exit, nil
		}
		process.Close()
		// A reused runner may have died while idle, or an earlier task may have broken its folder.
		// So try another: only a failure of a new runner shows a fault of the machine.
		unstarted := errors.Is(err, runner.ErrNotStarted) || (err == nil && exit.Started.IsZero())
		if !reused || !unstarted || ctx.Err() != nil {
			return exit, err
		}
	}
}

func (p *pool) take() *runner.Process {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 {
		return nil
	}
	process := p.idle[last]
	p.idle = p.idle[:last]
	return process
}

func (p *pool) put(process *runner.Process) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, process)
}

// close ends the idle runners.
func (p *pool) close() {
	for process := p.take(); process != nil; process = p.take() {
		process.Close()
	}
}
