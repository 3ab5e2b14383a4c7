package store

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"runtime/debug"
	"time"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
	"go.etcd.io/bbolt"
)

var (
	castagnoli   = crc32.MakeTable(crc32.Castagnoli)
	compactedKey = []byte("Compacted")
)

// A Log is a Raft log and stable store on bolt. It adds a checksum to each entry,
// since bolt has none.
type Log struct {
	*raftboltdb.BoltStore
}

func openLog(path string) (*Log, error) {
	// After a compaction the list of free pages is long, and would be written with
	// every commit.
	return openBolt(path, bbolt.Options{NoFreelistSync: true, FreelistType: bbolt.FreelistMapType})
}

func openBolt(path string, options bbolt.Options) (*Log, error) {
	options.Timeout = time.Second
	bolt, err := raftboltdb.New(raftboltdb.Options{Path: path, BoltOptions: &options, MsgpackUseNewTimeFormat: true})
	if err != nil {
		return nil, err
	}
	return &Log{bolt}, nil
}

// IsMonotonic has Raft clear the log when it installs a snapshot. A conflicting
// entry left behind would have the leader install it again and again.
func (*Log) IsMonotonic() bool { return true }

// StoreLog appends one entry.
func (l *Log) StoreLog(entry *raft.Log) error { return l.StoreLogs([]*raft.Log{entry}) }

// StoreLogs appends entries.
func (l *Log) StoreLogs(entries []*raft.Log) error {
	summed := make([]*raft.Log, len(entries))
	for i, entry := range entries {
		summed[i] = new(*entry)
		summed[i].Extensions = checksum(entry)
	}
	return l.BoltStore.StoreLogs(summed)
}

// DeleteRange deletes entries. The first time that takes the log's start, it notes
// that a snapshot is needed from now on: an empty log would not show it.
func (l *Log) DeleteRange(from, to uint64) error {
	if from <= 1 {
		if err := l.SetUint64(compactedKey, 1); err != nil {
			return err
		}
	}
	return l.BoltStore.DeleteRange(from, to)
}

// GetLog reads an entry, and fails if it has changed since it was written.
func (l *Log) GetLog(index uint64, entry *raft.Log) error {
	if err := l.BoltStore.GetLog(index, entry); err != nil {
		return err
	}
	if entry.Index != index || !bytes.Equal(entry.Extensions, checksum(entry)) {
		return errors.New("its checksum is wrong")
	}
	entry.Extensions = nil
	return nil
}

func checksum(entry *raft.Log) []byte {
	header := binary.BigEndian.AppendUint64([]byte{byte(entry.Type)}, entry.Index)
	header = binary.BigEndian.AppendUint64(header, entry.Term)
	sum := crc32.Update(crc32.Checksum(header, castagnoli), castagnoli, entry.Data)
	return binary.BigEndian.AppendUint32(nil, sum)
}

// verifyLog reads a log that must exist from its end, and returns the index at
// which its last unbroken run of entries starts. A crash while Raft installs a
// snapshot may leave a gap before that.
//
// Bolt meets damage with a panic or a memory fault. Opened to read only, it has
// them in this goroutine, where they can be caught.
func verifyLog(path string) (first uint64, compacted bool, err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("it cannot be read (%v)", p)
		}
	}()

	if info, err := os.Stat(path); err != nil || info.Size() == 0 {
		return 0, false, errors.New("it is missing or empty")
	}
	log, err := openBolt(path, bbolt.Options{ReadOnly: true})
	if err != nil {
		return 0, false, err
	}
	defer log.Close()

	_, err = log.Get(compactedKey)
	if compacted = err == nil; err != nil && !errors.Is(err, raftboltdb.ErrKeyNotFound) {
		return 0, false, err
	}
	last, err := log.LastIndex()
	if err != nil {
		return 0, false, err
	}
	for index := last; index > 0; index-- {
		if err := log.GetLog(index, new(raft.Log)); errors.Is(err, raft.ErrLogNotFound) {
			return index + 1, compacted, nil
		} else if err != nil {
			return 0, false, fmt.Errorf("entry %d: %w", index, err)
		}
	}
	return 1, compacted, nil
}
