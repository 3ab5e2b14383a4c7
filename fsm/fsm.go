// Package fsm is the state machine that the jobtrackers replicate.
//
// The log holds decisions, such as "launch this attempt on that tracker". The leader takes a [View] of the
// state, drafts a [Plan] against it, and proposes the plan's entry. Each replica's [FSM] then only
// validates and records the decisions. So a release with another scheduler replays an old log to the same
// state.
//
// Nothing here reads a clock or does I/O, beyond the snapshot stream. The leader must:
//
//  1. wait until its FSM has applied the entries of every earlier term;
//  2. plan one entry at a time, each against the view that the last one left;
//  3. act on a decision only once its entry is committed.
package fsm

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

// The reasons for which a command is refused.
var (
	ErrNotFound = state.ErrNotFound
	ErrStale    = state.ErrStale
	ErrInvalid  = state.ErrInvalid
	ErrConflict = state.ErrConflict
	ErrHasJobs  = state.ErrHasJobs
)

// A Result is what came of one command.
type Result = state.Result

// checkpointLife bounds how long a checkpoint keeps an old state in memory.
const checkpointLife = time.Minute

// An FSM is one replica. It implements raft.FSM, and is safe for concurrent use.
type FSM struct {
	halt func(error)

	mu         sync.Mutex
	state      *state.State
	view       *View // of state, or nil if nobody has asked since it changed
	checkpoint *View
	watchers   map[model.JobID]chan struct{}
	halted     error
	// proposed is the plan that this node, as the leader, has last encoded, and proposedData is its
	// encoding.
	proposed     *Plan
	proposedData []byte
}

// New returns an empty replica. If it meets an entry that it cannot read, it calls
// halt, and applies nothing more: to skip the entry would be to diverge.
func New(halt func(error)) *FSM {
	return &FSM{halt: halt, state: state.New(), watchers: map[model.JobID]chan struct{}{}}
}

// Encode returns a finished plan's entry, ready to be proposed. The plan has already applied its commands
// to a copy of the state. If this entry is the next that Apply sees, the replica adopts that copy, and the
// leader is spared applying them twice.
func (f *FSM) Encode(p *Plan) ([]byte, error) {
	data, err := proto.Marshal(p.entry)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.proposed, f.proposedData = p, data
	return data, err
}

// Apply applies an entry. It returns a []Result with one for each command, or an
// error if it refuses them all.
func (f *FSM) Apply(log *raft.Log) any {
	if results, ok := f.adopt(log); ok {
		return results
	}
	entry, err := decode(log.Data)

	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil && f.halted == nil {
		f.halted = fmt.Errorf("cannot apply log entry %d: %w", log.Index, err)
		f.halt(f.halted)
	}
	if f.halted != nil {
		return f.halted
	}
	if entry.Term != log.Term {
		// Its leader lost its leadership and won it back between planning and proposing. The plan knows
		// nothing of the entries in between.
		return fmt.Errorf("%w: decided in term %d, but committed in term %d", ErrStale, entry.Term, log.Term)
	}
	return f.apply(log.Index, entry)
}

func (f *FSM) apply(index uint64, entry *model.Entry) []Result {
	f.state.Begin(index, entry)
	results := make([]Result, len(entry.Commands))
	for i, command := range entry.Commands {
		results[i] = f.state.Apply(command)
	}
	f.publish(entry, results)
	return results
}

// adopt replaces the state with the proposed plan's draft, if log is that plan's entry and the state has
// not changed since it was planned.
func (f *FSM) adopt(log *raft.Log) ([]Result, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	p, data := f.proposed, f.proposedData
	f.proposed, f.proposedData = nil, nil
	if p == nil || f.halted != nil || p.base != f.view || p.entry.Term != log.Term || !bytes.Equal(data, log.Data) {
		return nil, false
	}
	f.state = p.draft
	f.state.Begin(log.Index, p.entry)
	f.publish(p.entry, p.results)
	return p.results, true
}

func decode(data []byte) (*model.Entry, error) {
	entry := new(model.Entry)
	if err := proto.Unmarshal(data, entry); err != nil {
		return nil, fmt.Errorf("it is damaged: %w", err)
	}
	if err := state.CheckFormat(entry.Format); err != nil {
		return nil, err
	}
	for _, command := range entry.Commands {
		if command.Kind == nil {
			return nil, fmt.Errorf("it holds an unknown command: %w", state.ErrNewerFormat)
		}
	}
	return entry, nil
}

// publish makes an applied entry visible: it wakes those who watch the state or its jobs, and keeps a
// checkpoint if the entry asks for one.
func (f *FSM) publish(entry *model.Entry, results []Result) {
	f.dropView()
	for _, result := range results {
		for _, event := range result.Events {
			f.wake(event.Job)
		}
	}
	if slices.ContainsFunc(entry.Commands, func(c *model.Command) bool { return c.GetCheckpoint() != nil }) {
		f.checkpoint = f.currentView()
	} else if f.checkpoint != nil && f.state.Now()-f.checkpoint.Now() > checkpointLife {
		f.checkpoint = nil
	}
}

func (f *FSM) wake(job model.JobID) {
	if watcher, ok := f.watchers[job]; ok {
		close(watcher)
		delete(f.watchers, job)
	}
}

// View returns the state as it is now, in constant time.
func (f *FSM) View() *View {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.currentView()
}

func (f *FSM) currentView() *View {
	if f.view == nil {
		f.view = &View{state: f.state.Clone(), outdated: make(chan struct{})}
	}
	return f.view
}

func (f *FSM) dropView() {
	if f.view != nil {
		close(f.view.outdated)
		f.view = nil
	}
}

// Watch returns a view, and a channel that is closed when the job has changed
// since. The channel is nil if the job is finished or unknown.
func (f *FSM) Watch(id model.JobID) (*View, <-chan struct{}) {
	f.mu.Lock()
	defer f.mu.Unlock()
	job, ok := f.state.Job(id)
	if !ok || job.State.Finished() {
		return f.currentView(), nil
	}
	if f.watchers[job.ID()] == nil {
		f.watchers[job.ID()] = make(chan struct{})
	}
	return f.currentView(), f.watchers[job.ID()]
}

// Checkpoint returns the state as the checkpoint at a log index left it, or nil
// if that is not the latest one, or is not applied yet.
func (f *FSM) Checkpoint(index uint64) *View {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.checkpoint == nil || f.checkpoint.Index() != index {
		return nil
	}
	return f.checkpoint
}

// Snapshot captures the state in constant time, so Apply does not wait for it
// to be written.
func (f *FSM) Snapshot() (raft.FSMSnapshot, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.halted != nil {
		// Raft would go on to drop the entries that we have not applied.
		return nil, f.halted
	}
	return snapshot{f.currentView()}, nil
}

// Restore replaces the state with a snapshot's. One of a newer format halts the replica.
func (f *FSM) Restore(from io.ReadCloser) error {
	restored, err := state.Load(from)

	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil {
		err = fmt.Errorf("cannot restore a snapshot: %w", err)
		if errors.Is(err, state.ErrNewerFormat) && f.halted == nil {
			f.halted = err
			f.halt(err)
		}
		return err
	}
	f.state, f.checkpoint = restored, nil
	f.dropView()
	for job := range f.watchers {
		f.wake(job)
	}
	return nil
}

type snapshot struct{ view *View }

func (s snapshot) Persist(sink raft.SnapshotSink) error {
	if err := s.view.state.Save(sink); err != nil {
		return errors.Join(err, sink.Cancel())
	}
	return sink.Close()
}

func (snapshot) Release() {}
