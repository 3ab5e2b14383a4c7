package simulated

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"
	"time"

	"github.com/hashicorp/raft"

	"github.com/drover/drover/cluster/internal/store"
)

// WriteLost is what a Disk counts.
const WriteLost = "disk: write lost in a power cut"

// syncsPerWrite is what a transaction costs in bolt: one for its pages, and one for its root.
const syncsPerWrite = 2

var errPowerCut = errors.New("the power is cut")

// A Disk holds what one node has stored, from one run of it to the next.
type Disk struct {
	random *Random
	log    *raft.InmemStore

	mu           sync.Mutex
	syncTime     time.Duration
	stalledUntil time.Time
	full         bool
	identity     store.Identity
	snapshot     *snapshot
}

// NewDisk returns the empty disk of a node.
func NewDisk(random *Random, name string) *Disk {
	return &Disk{random: random, log: raft.NewInmemStore(), identity: store.Identity{Name: name, Nonce: name}}
}

// SetSyncTime sets about how long each sync takes.
func (d *Disk) SetSyncTime(sync time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.syncTime = sync
}

// Stall holds up the writes that begin within a time from now, until its end.
func (d *Disk) Stall(lasting time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stalledUntil = time.Now().Add(lasting)
}

// SetFull makes entries and snapshots fail to be stored. The term and the vote still can be, since
// bolt reuses its pages for them.
func (d *Disk) SetFull(full bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.full = full
}

// A Store is a Disk as one run of its node has opened it. It has the methods of a
// store.Store, of its log and of its snapshots.
type Store struct {
	*raft.InmemStore // for reading
	disk             *Disk
	powerCut         chan struct{}
}

// Open begins a run.
func (d *Disk) Open() *Store { return &Store{d.log, d, make(chan struct{})} }

// CutPower ends the run. A write under way happens or does not, and no later one does.
func (s *Store) CutPower() { close(s.powerCut) }

// write makes a change as one transaction, in the time that its syncs take.
func (s *Store) write(change func() error) error {
	if isClosed(s.powerCut) {
		return errPowerCut
	}
	s.disk.mu.Lock()
	takes, stall := syncsPerWrite*s.disk.syncTime, max(0, time.Until(s.disk.stalledUntil))
	s.disk.mu.Unlock()
	select {
	case <-time.After(stall + takes + s.disk.random.UpTo(takes/10)):
		return change()
	case <-s.powerCut:
	}
	if s.disk.random.Chance(0.5) {
		return errors.Join(change(), errPowerCut)
	}
	s.disk.random.Count(WriteLost)
	return errPowerCut
}

// grow is a write that needs space.
func (s *Store) grow(change func() error) error {
	s.disk.mu.Lock()
	full := s.disk.full
	s.disk.mu.Unlock()
	if full {
		return syscall.ENOSPC
	}
	return s.write(change)
}

// StoreLog implements raft.LogStore.
func (s *Store) StoreLog(entry *raft.Log) error { return s.StoreLogs([]*raft.Log{entry}) }

// StoreLogs implements raft.LogStore.
func (s *Store) StoreLogs(entries []*raft.Log) error {
	return s.grow(func() error { return s.InmemStore.StoreLogs(entries) })
}

// DeleteRange implements raft.LogStore.
func (s *Store) DeleteRange(from, to uint64) error {
	return s.write(func() error { return s.InmemStore.DeleteRange(from, to) })
}

// IsMonotonic is as in store.Log.
func (*Store) IsMonotonic() bool { return true }

// Set implements raft.StableStore.
func (s *Store) Set(key, value []byte) error {
	return s.write(func() error { return s.InmemStore.Set(key, value) })
}

// SetUint64 implements raft.StableStore.
func (s *Store) SetUint64(key []byte, value uint64) error {
	return s.write(func() error { return s.InmemStore.SetUint64(key, value) })
}

// Identity is as in store.Store.
func (s *Store) Identity() store.Identity {
	s.disk.mu.Lock()
	defer s.disk.mu.Unlock()
	return s.disk.identity
}

// SetMember is as in store.Store, but takes no time: a node calls it with a mutex held.
func (s *Store) SetMember() error {
	s.disk.mu.Lock()
	defer s.disk.mu.Unlock()
	s.disk.identity.Member = true
	return nil
}

// SetCluster is as in store.Store, and takes no time either.
func (s *Store) SetCluster(cluster string) error {
	s.disk.mu.Lock()
	defer s.disk.mu.Unlock()
	s.disk.identity.Cluster = cluster
	return nil
}

// DamagedSnapshots is as in store.Store.
func (*Store) DamagedSnapshots(cause error) error { return cause }

// Close is as in store.Store.
func (*Store) Close() error { return nil }

// A snapshot is a raft.SnapshotSink until it is closed.
type snapshot struct {
	bytes.Buffer
	meta  raft.SnapshotMeta
	store *Store
	done  bool
}

// Create implements raft.SnapshotStore.
func (s *Store) Create(version raft.SnapshotVersion, index, term uint64, c raft.Configuration, configIndex uint64, _ raft.Transport) (raft.SnapshotSink, error) {
	meta := raft.SnapshotMeta{Version: version, ID: fmt.Sprint(term, "-", index), Index: index, Term: term, Configuration: c, ConfigurationIndex: configIndex}
	return &snapshot{meta: meta, store: s}, nil
}

func (s *snapshot) ID() string { return s.meta.ID }

func (s *snapshot) Cancel() error {
	s.done = true
	return nil
}

// Close keeps only the newest snapshot, by the order that Raft's file store uses.
func (s *snapshot) Close() error {
	if s.done {
		return nil
	}
	s.done, s.meta.Size = true, int64(s.Len())
	return s.store.grow(func() error {
		d := s.store.disk
		d.mu.Lock()
		defer d.mu.Unlock()
		if old := d.snapshot; old == nil || cmp.Or(cmp.Compare(s.meta.Term, old.meta.Term), cmp.Compare(s.meta.Index, old.meta.Index)) >= 0 {
			d.snapshot = s
		}
		return nil
	})
}

func (s *Store) newest() *snapshot {
	s.disk.mu.Lock()
	defer s.disk.mu.Unlock()
	return s.disk.snapshot
}

// List implements raft.SnapshotStore.
func (s *Store) List() ([]*raft.SnapshotMeta, error) {
	if newest := s.newest(); newest != nil {
		return []*raft.SnapshotMeta{new(newest.meta)}, nil
	}
	return nil, nil
}

// Open implements raft.SnapshotStore.
func (s *Store) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	newest := s.newest()
	if newest == nil || newest.meta.ID != id {
		return nil, nil, fmt.Errorf("there is no snapshot %s", id)
	}
	return new(newest.meta), io.NopCloser(bytes.NewReader(newest.Bytes())), nil
}
