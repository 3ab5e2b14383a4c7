package store

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// A snapshots is Raft's store of them, which skips one that was cut short by a crash or a
// full disk, but never deletes it.
type snapshots struct {
	raft.SnapshotStore
	dir string
}

func openSnapshots(dir string, log hclog.Logger) (raft.SnapshotStore, error) {
	s := snapshots{dir: filepath.Join(dir, snapshotDir)}
	err := s.discard("*")
	if err == nil {
		s.SnapshotStore, err = raft.NewFileSnapshotStoreWithLogger(dir, keptSnapshots, log)
	}
	return s, err
}

// discard deletes the unfinished snapshots whose ids match a pattern.
func (s snapshots) discard(pattern string) (err error) {
	partial, _ := fs.Glob(os.DirFS(s.dir), pattern+".tmp")
	for _, name := range partial {
		err = errors.Join(err, os.RemoveAll(filepath.Join(s.dir, name)))
	}
	return err
}

func (s snapshots) Create(version raft.SnapshotVersion, index, term uint64, c raft.Configuration, configIndex uint64, link raft.Transport) (raft.SnapshotSink, error) {
	sink, err := s.SnapshotStore.Create(version, index, term, c, configIndex, link)
	if err != nil {
		return nil, errors.Join(err, s.discard(fmt.Sprintf("%d-%d-*", term, index)))
	}
	return tidySink{sink, s}, nil
}

type tidySink struct {
	raft.SnapshotSink
	store snapshots
}

func (s tidySink) Close() error { return errors.Join(s.SnapshotSink.Close(), s.store.discard(s.ID())) }
func (s tidySink) Cancel() error {
	return errors.Join(s.SnapshotSink.Cancel(), s.store.discard(s.ID()))
}
