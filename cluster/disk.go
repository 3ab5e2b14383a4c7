package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"runtime"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// The keys under which Raft stores its term and its last vote.
const (
	termKey          = "CurrentTerm"
	voteTermKey      = "LastVoteTerm"
	voteCandidateKey = "LastVoteCand"
)

// A disk is the log and stable store that Raft is given. It times every write, and makes up
// for the ways in which raft 1.7.3 mishandles a crash or a failed write.
type disk struct {
	logStore
	dir  string
	fail func(error)
	// applied returns the last index that Raft has given to the FSM.
	applied func() uint64
	writes  writeTimer

	// term is the newest that Raft has stored or begun to store. It acts in no term before that.
	term atomic.Uint64
	// voteTerm is the first half of a vote, until the second comes. Only Raft's main loop uses it.
	voteTerm uint64
	// deletedThrough is the highest index that has been deleted since the last append.
	deletedThrough atomic.Uint64
}

func newDisk(log logStore, dir string, fail func(error), applied func() uint64) *disk {
	d := &disk{logStore: log, dir: dir, fail: fail, applied: applied}
	term, _ := log.GetUint64([]byte(termKey)) // a new store has none, and Raft reports any other error
	d.term.Store(term)
	return d
}

func (d *disk) StoreLog(entry *raft.Log) error { return d.StoreLogs([]*raft.Log{entry}) }

func (d *disk) StoreLogs(entries []*raft.Log) error {
	defer d.writes.begin()()
	err := d.logStore.StoreLogs(entries)
	if err == nil {
		d.deletedThrough.Store(0)
	} else if d.deletedThrough.Load() > d.applied() {
		// Raft has deleted conflicting entries to make way for these. It would go on to vote, and to accept
		// later entries, as if it still had them. Only a restart makes it look for the end of its log again.
		d.halt("entries", err)
	}
	return err
}

func (d *disk) DeleteRange(from, to uint64) error {
	defer d.writes.begin()()
	d.deletedThrough.Store(max(to, d.deletedThrough.Load()))
	return d.logStore.DeleteRange(from, to)
}

// GetLog gives an entry of term 0 in place of an uncommitted one that has just been deleted.
//
// Raft remembers the end of its log until the next append, also when installing a snapshot
// has cleared the log. It then refuses every entry up to that end, for it cannot find the one
// to compare it with. Term 0 conflicts with any entry, so Raft replaces it.
func (d *disk) GetLog(index uint64, entry *raft.Log) error {
	err := d.logStore.GetLog(index, entry)
	if errors.Is(err, raft.ErrLogNotFound) && index <= d.deletedThrough.Load() && index > d.applied() {
		*entry = raft.Log{Index: index, Type: raft.LogNoop}
		return nil
	}
	return err
}

// dropSupersededEntries finishes the installation of a snapshot that a crash cut short. Raft
// stores the snapshot and then clears the log. What is left of the log may conflict with the
// snapshot, and as a leader we would send it to followers.
func (d *disk) dropSupersededEntries(snapshot raft.SnapshotMeta) error {
	first, err := d.FirstIndex()
	if err != nil || first == 0 || first > snapshot.Index {
		return err
	}
	var entry raft.Log
	if d.logStore.GetLog(snapshot.Index, &entry) == nil && entry.Term == snapshot.Term {
		return nil
	}
	return d.logStore.DeleteRange(first, snapshot.Index)
}

func (d *disk) SetUint64(key []byte, value uint64) error {
	switch string(key) {
	case termKey:
		d.storeTerm(value)
		return nil
	case voteTermKey:
		d.voteTerm = value // Set follows at once
		return nil
	default:
		return d.writeUint64(string(key), value)
	}
}

// storeTerm fails the node if the term cannot be stored, as on a full disk. Raft would panic.
func (d *disk) storeTerm(term uint64) {
	// Raft also stores the term that it has already, at its start and whenever it steps down.
	if d.term.Swap(term) == term {
		return
	}
	if err := d.writeUint64(termKey, term); err != nil {
		d.halt("term", err) // Raft must not act in a term that it could forget
	}
}

// halt fails the node, and ends Raft's main loop, which is its caller.
func (d *disk) halt(unstored string, cause error) {
	d.fail(fmt.Errorf("cannot store Raft's %s: %w; check the disk under %s, and start this jobtracker again", unstored, cause, d.dir))
	runtime.Goexit()
}

// Set stores a vote's candidate first, and then its term.
//
// Raft does it the other way round. A crash between the two then leaves a vote in the new term
// for the candidate of an old one, which Raft would confirm without comparing logs. In our order
// it leaves a wrong candidate for a term that is over, which harms nobody.
func (d *disk) Set(key, value []byte) error {
	if old, _ := d.Get(key); !bytes.Equal(old, value) {
		end := d.writes.begin()
		err := d.logStore.Set(key, value)
		if end(); err != nil {
			return err
		}
	}
	if string(key) == voteCandidateKey {
		return d.writeUint64(voteTermKey, d.voteTerm)
	}
	return nil
}

func (d *disk) writeUint64(key string, value uint64) error {
	defer d.writes.begin()()
	return d.logStore.SetUint64([]byte(key), value)
}
