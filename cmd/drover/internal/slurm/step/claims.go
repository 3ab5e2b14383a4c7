package step

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"
)

// nextID returns the lowest number that no step of the job has had.
func nextID(dir string) (int, error) {
	for id := 0; ; id++ {
		if err := os.Mkdir(filepath.Join(dir, fmt.Sprint("step.", id)), 0o700); err == nil {
			return id, nil
		} else if !errors.Is(err, fs.ErrExist) {
			return 0, fmt.Errorf("cannot number the step: %w; if its job has ended, unset SLURM_JOB_ID", err)
		}
	}
}

// claimCPUs waits until so many of the job's CPUs are free of other steps, and takes them. Each CPU is a lock, which
// ends with its holder. SIGINT, SIGTERM and SIGHUP end the wait.
func claimCPUs(dir string, wanted, total int, signals <-chan os.Signal) (release func(), _ error) {
	const poll = 50 * time.Millisecond
	var held []*flock.Flock
	release = func() {
		for _, lock := range held {
			_ = lock.Close() // exiting releases it too
		}
		held = nil
	}
	for {
		for cpu := 0; cpu < total && len(held) < wanted; cpu++ {
			lock := flock.New(filepath.Join(dir, fmt.Sprint("cpu.", cpu)))
			if locked, err := lock.TryLock(); err != nil {
				release()
				return nil, fmt.Errorf("cannot claim the step's CPUs: %w; if its job has ended, unset SLURM_JOB_ID", err)
			} else if locked {
				held = append(held, lock)
			}
		}
		if len(held) == wanted {
			return release, nil
		}
		release()
		select {
		case <-time.After(poll/2 + rand.N(poll)): // the jitter parts two steps that each got some
		case signal := <-signals:
			if signal == syscall.SIGINT || signal == syscall.SIGTERM || signal == syscall.SIGHUP {
				return nil, errors.New("cancelled while waiting for the job's other steps to free their CPUs")
			}
		}
	}
}
