// Package journal records what a tracker holds, so that its next process can carry on after a crash or a
// restart: the last reply that it acted on, its jobs, its attempts, and the results that the cluster has
// yet to confirm.
//
// The caller appends each change before it acts on it. Nothing is synced. The journal has to outlive only
// the tracker's process, since its tasks do not outlive the machine. So one that was written before the
// machine last booted is ignored.
//
// A Journal is safe for concurrent use. It holds jobs' secrets, so only its owner may read the file.
package journal

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	model "github.com/drover/drover/fsm/model"
)

const (
	// The file is rewritten with only the current state once it has doubled, and grown by slack.
	slack = 4 << 20
	// retryInterval is how often a file that could not be written is tried again.
	retryInterval = time.Second
)

// A Journal is the file of one tracker.
type Journal struct {
	path string
	log  hclog.Logger

	mu          sync.Mutex
	state       *State
	file        *os.File // nil after an error
	size, limit int
	retryAt     time.Time
	buffer      []byte
}

// Open returns a tracker's journal. If an earlier process has left one that still holds, its state is
// kept, and its owner has one more restart. Otherwise it is empty, and has the given incarnation.
func Open(path, tracker string, incarnation uint64, log hclog.Logger) (*Journal, error) {
	place, err := placeOf(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	state, err := read(path)
	if err != nil {
		log.Warn("cannot read the journal, so the attempts of the last process are lost", "error", err)
	}
	if err == nil && state.Owner.GetTracker() == tracker && state.Owner.GetPlace() == place {
		state.Owner.Restarts++
	} else {
		state = NewState()
		state.Owner = &Owner{Tracker: tracker, Place: place, Incarnation: incarnation}
	}
	j := &Journal{path: path, log: log, state: state}
	j.giveUpOn(j.rewrite())
	return j, nil
}

// placeOf tells this boot of the machine from others, and a folder from its copies.
func placeOf(dir string) (string, error) {
	boot, err := bootID()
	if err != nil {
		return "", fmt.Errorf("cannot tell when this machine booted: %w", err)
	}
	info, err := os.Stat(dir)
	if err != nil {
		return "", err
	}
	return fmt.Sprint(boot, " ", info.Sys().(*syscall.Stat_t).Ino), nil
}

func read(path string) (*State, error) {
	state := NewState()
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return state, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	// No entry is longer than the file, unless a crash has cut it short. Nobody has acted on that one.
	entries, options := bufio.NewReader(file), protodelim.UnmarshalOptions{MaxSize: info.Size()}
	for {
		entry := new(Entry)
		switch err := options.UnmarshalFrom(entries, entry); {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF), errors.As(err, new(*protodelim.SizeTooLargeError)):
			return state, nil
		case err != nil:
			return nil, err
		}
		state.Append(entry)
	}
}

// State returns a copy of what the journal holds.
func (j *Journal) State() *State {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.state.Clone()
}

// Append records a change. The entry must not be changed afterwards.
//
// If the file cannot be written, as on a full disk, it is removed until it can, because an outdated
// journal could make the next process start an attempt twice.
func (j *Journal) Append(e *Entry) {
	j.mu.Lock()
	defer j.mu.Unlock()
	// Secrets must not stay in the file once their job has gone.
	purge := slices.ContainsFunc(e.RemovedJobs, func(id uint64) bool { return len(j.state.Jobs[model.JobID(id)].GetSecrets()) > 0 })
	switch j.state.Append(e); {
	case j.file != nil && j.size < j.limit && !purge:
		j.giveUpOn(j.write(e))
	case j.file != nil || time.Now().After(j.retryAt):
		j.giveUpOn(j.rewrite())
	}
}

func (j *Journal) write(e *Entry) (err error) {
	j.buffer = protowire.AppendVarint(j.buffer[:0], uint64(proto.Size(e)))
	if j.buffer, err = (proto.MarshalOptions{UseCachedSize: true}).MarshalAppend(j.buffer, e); err != nil {
		return err
	}
	j.size += len(j.buffer)
	_, err = j.file.Write(j.buffer)
	return err
}

// rewrite replaces the file with one that holds the state in a single entry.
func (j *Journal) rewrite() (err error) {
	j.closeFile()
	next := j.path + ".new"
	if j.file, err = os.OpenFile(next, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600); err != nil {
		return err
	}
	j.size = 0
	if err := j.write(j.state.entry()); err != nil {
		return cmp.Or(err, os.Remove(next))
	}
	j.limit, j.buffer = 2*j.size+slack, nil
	return os.Rename(next, j.path)
}

func (j *Journal) giveUpOn(err error) {
	if err == nil {
		j.retryAt = time.Time{}
		return
	}
	j.closeFile()
	if err = errors.Join(err, j.removeFile()); j.retryAt.IsZero() {
		j.log.Warn("cannot write the journal; until that works again, a restart loses this tracker's attempts", "error", err)
	}
	j.retryAt = time.Now().Add(retryInterval)
}

// Close leaves the journal for the tracker's next process.
func (j *Journal) Close() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.closeFile()
	return nil
}

// Remove closes the journal for good. The tracker's next process starts afresh.
func (j *Journal) Remove() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.closeFile()
	return j.removeFile()
}

func (j *Journal) closeFile() {
	if j.file != nil {
		j.file.Close()
		j.file = nil
	}
}

func (j *Journal) removeFile() error {
	if err := os.Remove(j.path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
