package cluster

import (
	"fmt"
	"runtime"

	"github.com/hashicorp/raft"
)

// A termStore makes a plain failure of a term that cannot be stored, as on a full disk.
// Raft would panic.
type termStore struct {
	raft.StableStore
	dir  string
	fail func(error)
}

func (s termStore) SetUint64(key []byte, value uint64) error {
	// Raft also stores the term that it starts with, from its caller's goroutine.
	if old, _ := s.GetUint64(key); old == value {
		return nil
	}
	err := s.StableStore.SetUint64(key, value)
	if err != nil && string(key) == "CurrentTerm" {
		s.fail(fmt.Errorf("cannot store Raft's term: %w; check the disk under %s, and start this jobtracker again", err, s.dir))
		runtime.Goexit() // Raft must not act in a term that it could forget
	}
	return err
}
