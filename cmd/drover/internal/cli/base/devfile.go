package base

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// Clients find a running `drover dev` through the dev file. It holds a lock on that file, and
// writes its endpoint there once it can take jobs. The kernel drops the lock however the
// process ends, so a file that is not locked is known to be stale.
const (
	devFileName = "dev.json"
	devFilePoll = 20 * time.Millisecond
	// lockTimeout allows for clients, which take the lock for a moment to test it.
	lockTimeout = 500 * time.Millisecond
)

// A DevFile is the dev file, locked by this process.
type DevFile struct{ lock *flock.Flock }

// LockDevFile locks and empties the dev file. It fails if another `drover dev` is running.
func LockDevFile(ctx context.Context) (*DevFile, error) {
	dir, err := StateDir()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	f := &DevFile{flock.New(filepath.Join(dir, devFileName))}
	if _, err := f.lock.TryLockContext(ctx, devFilePoll); errors.Is(err, context.DeadlineExceeded) {
		return nil, errors.New("another `drover dev` is running")
	} else if err != nil {
		return nil, err
	}
	if err := os.Truncate(f.lock.Path(), 0); err != nil {
		return nil, errors.Join(err, f.lock.Unlock())
	}
	return f, nil
}

// Publish tells clients where the cluster is. It writes in place, since the lock would not
// follow a renamed file.
func (f *DevFile) Publish(e Endpoint) error {
	content, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return os.WriteFile(f.lock.Path(), content, 0o600)
}

// Release empties and unlocks the file.
func (f *DevFile) Release() error {
	return errors.Join(os.Truncate(f.lock.Path(), 0), f.lock.Unlock())
}

// findDev returns the endpoint of the user's running dev. It waits for one that
// is starting.
func findDev(ctx context.Context, timeout time.Duration) (Endpoint, error) {
	dir, err := StateDir()
	if err != nil {
		return Endpoint{}, errNoCluster
	}
	lock := flock.New(filepath.Join(dir, devFileName), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	for giveUp := time.After(timeout); ; {
		if stale, err := lock.TryRLock(); stale || err != nil {
			return Endpoint{}, errNoCluster
		}
		content, err := os.ReadFile(lock.Path())
		if err != nil {
			return Endpoint{}, fmt.Errorf("cannot find the running `drover dev`: %w", err)
		}
		if e := (Endpoint{}); json.Unmarshal(content, &e) == nil {
			return e, nil
		}
		select {
		case <-time.After(devFilePoll):
		case <-giveUp:
			return Endpoint{}, ExitWith(ExitNoAnswer, "`drover dev` is not ready after %s; see what it has printed", timeout)
		case <-ctx.Done():
			return Endpoint{}, ctx.Err()
		}
	}
}
