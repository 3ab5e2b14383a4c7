// Package store keeps one jobtracker's share of a cluster on disk: who it is,
// its Raft log and its snapshots.
//
// A store that has lost anything refuses to open. A voter that came back with
// less than it had promised could undo a commit.
package store

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/drover/drover/cluster/pkg/fileutil"
)

const (
	identityFile = "node.json"
	logFile      = "raft.db"
	snapshotDir  = "snapshots" // raft's choice
	// The log does not reach back to an older snapshot, so it would be of no use.
	keptSnapshots = 1
)

// ErrUnusable means that a store is damaged or is another node's, so that opening it
// again cannot help. Other errors, such as a full disk's, may pass.
var ErrUnusable = errors.New("the store is unusable")

// unusable makes an error match ErrUnusable, with its message unchanged.
type unusable struct{ error }

func (u unusable) Unwrap() []error { return []error{u.error, ErrUnusable} }

// An Identity says which node a store belongs to. It is made with the store, so a node that loses its data
// gets a new one.
type Identity struct {
	Name  string `json:"name"`
	Nonce string `json:"nonce"`
	// Cluster is the nonce of the cluster's founder, or empty before the node has one.
	// Each recovery adds a dot and a nonce.
	Cluster string `json:"cluster,omitempty"`
	// Member means that the cluster has committed to having the node. If it has it no
	// longer, the node was removed.
	Member bool `json:"member,omitempty"`
}

// NewNonce returns a random string that no other node will have.
func NewNonce() string { return strings.ToLower(rand.Text()[:16]) }

// A Store is an open data directory.
type Store struct {
	Log       *Log
	Snapshots raft.SnapshotStore

	dir      string
	identity Identity
}

// Open opens the store in dir, or makes one for a jobtracker of this name. The
// caller must hold the directory's lock.
func Open(dir, name string, log hclog.Logger) (*Store, error) {
	s := &Store{dir: dir}
	known, err := s.readIdentity()
	if err != nil {
		return nil, err
	}
	if known && s.identity.Name != name {
		return nil, unusable{fmt.Errorf("%s belongs to jobtracker %q, not %q; give that --name, or another --data", dir, s.identity.Name, name)}
	}
	if s.Snapshots, err = openSnapshots(dir, log); err != nil {
		return nil, err
	}
	if known {
		if err := s.verify(); err != nil {
			return nil, err
		}
	}
	if s.Log, err = openLog(s.path(logFile)); err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", s.path(logFile), err)
	}
	if err := s.settleIdentity(name, known); err != nil {
		s.Log.Close()
		return nil, err
	}
	return s, nil
}

// Owner returns the name of the jobtracker whose store is in dir.
func Owner(dir string) (string, error) {
	s := &Store{dir: dir}
	if known, err := s.readIdentity(); err != nil {
		return "", err
	} else if !known || s.identity.Cluster == "" {
		return "", fmt.Errorf("%s holds the state of no cluster; give the --data of a jobtracker that was in one", dir)
	}
	return s.identity.Name, nil
}

// Identity returns who the store belongs to.
func (s *Store) Identity() Identity { return s.identity }

// SetMember records that the node is a member of its cluster.
func (s *Store) SetMember() error {
	next := s.identity
	next.Member = true
	return s.writeIdentity(next)
}

// SetCluster binds the store to a cluster.
func (s *Store) SetCluster(cluster string) error {
	next := s.identity
	next.Cluster = cluster
	return s.writeIdentity(next)
}

// Close closes the log. Raft must have stopped.
func (s *Store) Close() error { return s.Log.Close() }

// DamagedSnapshots explains that no snapshot could be restored.
func (s *Store) DamagedSnapshots(cause error) error { return s.damaged(snapshotDir, cause) }

// damaged explains that a file is not as it was written. If the system only failed to
// read the file, it says that instead, so that nobody discards a sound store.
func (s *Store) damaged(name string, cause error) error {
	errno, isSystem := errors.AsType[syscall.Errno](cause)
	if isSystem && errno != syscall.ENOENT || errors.Is(cause, bolterrors.ErrTimeout) {
		return fmt.Errorf("cannot read %s: %w; check the disk, the file's permissions, and that no other process has it open", s.path(name), cause)
	}
	return unusable{fmt.Errorf("%s is damaged: %w; if the cluster has other jobtrackers, run `drover cluster remove %s`, move %s aside and start this one again; if not, start it with an empty --data and use `drover cluster restore`",
		s.path(name), cause, cmp.Or(s.identity.Name, "NAME"), s.dir)}
}

func (s *Store) path(name string) string { return filepath.Join(s.dir, name) }

func (s *Store) readIdentity() (known bool, err error) {
	data, err := os.ReadFile(s.path(identityFile))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if err := json.Unmarshal(data, &s.identity); err != nil {
		return false, s.damaged(identityFile, err)
	}
	return true, nil
}

func (s *Store) writeIdentity(next Identity) error {
	data, err := json.Marshal(next)
	if err == nil {
		err = renameio.WriteFile(s.path(identityFile), append(data, '\n'), 0o600, renameio.WithTempDir(s.dir))
	}
	if err == nil {
		err = fileutil.SyncDir(s.dir)
	}
	if err != nil {
		return fmt.Errorf("cannot write %s: %w", s.path(identityFile), err)
	}
	s.identity = next
	return nil
}

func (s *Store) settleIdentity(name string, known bool) error {
	hasState, err := raft.HasExistingState(s.Log, s.Log, s.Snapshots)
	switch {
	case err != nil:
		return s.damaged(logFile, err)
	case !known && hasState:
		return s.damaged(identityFile, fs.ErrNotExist)
	case !known:
		return s.writeIdentity(Identity{Name: name, Nonce: NewNonce()})
	case !hasState && s.identity.Cluster == s.identity.Nonce:
		// We crashed while forming a cluster, before any other node had heard of it.
		return s.SetCluster("")
	}
	return nil
}

// verify reads the whole log, and requires it to go on where the snapshots end.
func (s *Store) verify() error {
	first, compacted, err := verifyLog(s.path(logFile))
	if err != nil {
		return s.damaged(logFile, err)
	}
	snapshots, err := s.Snapshots.List()
	if err != nil {
		return s.DamagedSnapshots(err)
	}
	if len(snapshots) == 0 && !compacted && first == 1 {
		return nil
	} else if len(snapshots) == 0 || snapshots[0].Index+1 < first {
		return s.DamagedSnapshots(errors.New("no snapshot reaches to where the log starts"))
	}
	// Raft would fall back on an older one, should a crash have left any.
	_, newest, err := s.Snapshots.Open(snapshots[0].ID)
	if err != nil {
		return s.DamagedSnapshots(err)
	}
	return newest.Close()
}
