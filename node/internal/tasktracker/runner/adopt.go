package runner

import (
	"context"
	"errors"
	"io"
	"os"
)

var errDied = errors.New("the task's runner died")

// Adopt returns a runner that an earlier process has started. It is good only for Resume, and the caller
// must close it. The runner may have exited, or died.
func (r *Registry) Adopt(id string) *Process {
	p := &Process{registry: r, id: id}
	if socket, err := r.dial(id); err == nil {
		p.socket, p.frames = socket, newFrameReader(socket)
	}
	return p
}

// Resume is Run for the command that an adopted runner was last given, with this timing. If that never reached the runner,
// the Exit is of a command that was cancelled before it started. An error means that the runner has died.
func (p *Process) Resume(ctx context.Context, commandID string, timing Timing, mail *Mailbox, out Output) (Exit, error) {
	var connected bool
	if p.socket != nil {
		sent := make(chan struct{})
		close(sent)
		mail.connect(p.socket)
		defer mail.connect(nil)
		defer p.cancelWhenDone(ctx, sent, mail, timing)()
		// Once the runner has answered, or exited, it adds nothing to its backlog.
		f, err := p.frames.next()
		connected = err == nil && f.kind == frameAdopted
	}

	exit, err := p.readBacklog(commandID, out)
	if errors.Is(err, io.EOF) && connected {
		// If this process dies too, the runner writes the latest output again.
		if backlog, err := p.registry.Root.OpenFile(p.registry.path(p.id), os.O_WRONLY|os.O_TRUNC, 0); err == nil {
			backlog.Close()
		}
		exit, err = relay(p.frames, out)
	}
	if err != nil {
		p.Close()
		return Exit{}, errDied
	}
	return exit, nil
}

// readBacklog returns io.EOF if the command had not ended when the last frame was written.
func (p *Process) readBacklog(commandID string, out Output) (Exit, error) {
	backlog, err := p.registry.Root.Open(p.registry.path(p.id))
	if err != nil {
		return Exit{}, err
	}
	defer backlog.Close()
	frames := newFrameReader(backlog)
	if first, err := frames.next(); err != nil {
		return Exit{}, err
	} else if first.kind == frameCommand && string(first.data) != commandID {
		return Exit{Cancelled: true}, nil
	}
	return relay(frames, out)
}
