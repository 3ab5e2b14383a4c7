package executor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/drover/drover/node/internal/tasktracker/account"
	"github.com/drover/drover/node/internal/tasktracker/runner"
)

// A pool keeps runners between attempts. Each belongs to one account. It keeps up to twice as many as have
// ever run at once, so that a few users can take turns without starting new ones.
type pool struct {
	registry *runner.Registry

	mu                   sync.Mutex
	idle                 []idleRunner // the longest idle first
	running, mostRunning int
}

type idleRunner struct {
	*runner.Process
	user *account.Account
}

// run runs a command on an idle runner of the user's, or else a new one.
func (p *pool) run(ctx context.Context, user *account.Account, c *runner.Command, archive io.ReaderAt, out runner.Output) (runner.Exit, error) {
	exit, release, err := p.runAndHold(ctx, user, c, archive, new(runner.Mailbox), out, func(string) {})
	release()
	return exit, err
}

// runAndHold is run, but the runner gets no other command until release is called. It calls chosen with
// the id of each runner that it is about to try.
func (p *pool) runAndHold(
	ctx context.Context, user *account.Account, c *runner.Command, archive io.ReaderAt, mail *runner.Mailbox, out runner.Output, chosen func(id string),
) (_ runner.Exit, release func(), _ error) {
	p.countRunning(+1)
	defer p.countRunning(-1)
	for {
		process := p.take(user)
		reused := process != nil
		if !reused {
			var err error
			if process, err = p.registry.Start(user.Credential); err != nil {
				return runner.Exit{}, func() {}, fmt.Errorf("%w: %w", runner.ErrNotStarted, err)
			}
		}
		chosen(process.ID())
		exit, err := process.Run(ctx, c, io.NewSectionReader(archive, 0, c.ArchiveSize), mail, out)
		if err == nil && exit.Fault == "" {
			return exit, func() { p.put(idleRunner{process, user}) }, nil
		}
		process.Close()
		// A reused runner may have died while idle, or an earlier task may have broken its folder.
		// So try another: only a failure of a new runner shows a fault of the machine.
		unstarted := errors.Is(err, runner.ErrNotStarted) || (err == nil && exit.Started.IsZero())
		if !reused || !unstarted || ctx.Err() != nil {
			return exit, func() {}, err
		}
	}
}

func (p *pool) countRunning(change int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.running += change
	p.mostRunning = max(p.mostRunning, p.running)
}

// take returns the user's runner that became idle last, or nil.
func (p *pool) take(user *account.Account) *runner.Process {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, r := range slices.Backward(p.idle) {
		if r.user == user {
			p.idle = slices.Delete(p.idle, i, i+1)
			return r.Process
		}
	}
	return nil
}

func (p *pool) put(r idleRunner) {
	p.mu.Lock()
	p.idle = append(p.idle, r)
	keep := 2 * p.mostRunning
	p.mu.Unlock()
	p.shrinkTo(keep)
}

// shrinkTo ends the runners that have been idle longest, until so many are left.
func (p *pool) shrinkTo(keep int) {
	p.mu.Lock()
	surplus := slices.Clone(p.idle[:max(0, len(p.idle)-keep)])
	p.idle = slices.Delete(p.idle, 0, len(surplus))
	p.mu.Unlock()
	for _, r := range surplus {
		r.Close()
	}
}
