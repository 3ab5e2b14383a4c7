package cli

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

// A running `drover dev` holds a lock on a pointer file, and writes its endpoint
// there once it can take jobs. The kernel drops the lock however dev ends, so a
// pointer that nobody holds is known to be stale.
const (
	pointerName = "dev.json"
	pointerPoll = 20 * time.Millisecond
	// claimPatience outlasts the clients that hold the lock just to test it.
	claimPatience = 500 * time.Millisecond
)

// A pointer is the pointer file, held.
type pointer struct{ lock *flock.Flock }

func claimPointer(ctx context.Context) (*pointer, error) {
	dir, err := stateDir()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, claimPatience)
	defer cancel()
	p := &pointer{flock.New(filepath.Join(dir, pointerName))}
	if _, err := p.lock.TryLockContext(ctx, pointerPoll); errors.Is(err, context.DeadlineExceeded) {
		return nil, errors.New("another `drover dev` is running")
	} else if err != nil {
		return nil, err
	}
	if err := os.Truncate(p.lock.Path(), 0); err != nil {
		return nil, errors.Join(err, p.lock.Unlock())
	}
	return p, nil
}

// publish writes in place, since the lock would not follow a renamed file.
func (p *pointer) publish(e endpoint) error {
	content, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return os.WriteFile(p.lock.Path(), content, 0o600)
}

func (p *pointer) release() error {
	return errors.Join(os.Truncate(p.lock.Path(), 0), p.lock.Unlock())
}

// findDev returns the endpoint of the user's running dev. It waits for one that
// is starting.
func findDev(ctx context.Context, timeout time.Duration) (endpoint, error) {
	dir, err := stateDir()
	if err != nil {
		return endpoint{}, errNoCluster
	}
	lock := flock.New(filepath.Join(dir, pointerName), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	for giveUp := time.After(timeout); ; {
		if stale, err := lock.TryRLock(); stale || err != nil {
			return endpoint{}, errNoCluster
		}
		content, err := os.ReadFile(lock.Path())
		if err != nil {
			return endpoint{}, fmt.Errorf("cannot find the running `drover dev`: %w", err)
		}
		if e := (endpoint{}); json.Unmarshal(content, &e) == nil {
			return e, nil
		}
		select {
		case <-time.After(pointerPoll):
		case <-giveUp:
			return endpoint{}, exitWith(exitNoAnswer, "`drover dev` is not ready after %s; see what it has printed", timeout)
		case <-ctx.Done():
			return endpoint{}, ctx.Err()
		}
	}
}
