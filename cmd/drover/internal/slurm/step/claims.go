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

	"github.com/drover/drover/cmd/drover/internal/slurm/batch"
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

// claim waits until so many of the job's CPUs or GPUs are free of other steps, takes them, and returns their
// positions. Each is a lock, which ends with its holder. SIGINT, SIGTERM and SIGHUP end the wait.
func claim(dir, kind string, wanted, total int, signals <-chan os.Signal) (positions []int, release func(), _ error) {
	const poll = 50 * time.Millisecond
	var held []*flock.Flock
	release = func() {
		for _, lock := range held {
			_ = lock.Close() // exiting releases it too
		}
	}
	for {
		held, positions = nil, nil
		for i := 0; i < total && len(held) < wanted; i++ {
			lock := flock.New(filepath.Join(dir, fmt.Sprint(kind, ".", i)))
			if locked, err := lock.TryLock(); err != nil {
				release()
				return nil, nil, fmt.Errorf("cannot claim the step's %ss: %w; if its job has ended, unset SLURM_JOB_ID", kind, err)
			} else if locked {
				held, positions = append(held, lock), append(positions, i)
			}
		}
		if len(held) == wanted {
			return positions, release, nil
		}
		release()
		select {
		case <-time.After(poll/2 + rand.N(poll)): // the jitter parts two steps that each got some
		case signal := <-signals:
			if signal == syscall.SIGINT || signal == syscall.SIGTERM || signal == syscall.SIGHUP {
				return nil, nil, fmt.Errorf("cancelled while waiting for the job's other steps to free their %ss", kind)
			}
		}
	}
}

// claimResources takes the step's CPUs and GPUs, and sets which GPUs those are. A step that may overlap others, or
// that runs within another, waits for none.
func (s *Step) claimResources(signals <-chan os.Signal) (release func(), _ error) {
	all := s.jobsGPUs()
	if s.job["SLURM_STEP_ID"] != "" || s.settings.Has("overlap") || s.overcommits() {
		s.gpus = all[:s.gpuCount]
		return func() {}, nil
	}
	dir := s.job[batch.DirVariable]
	_, releaseCPUs, err := claim(dir, "CPU", s.tasks*s.cpusPerTask, s.cpus(), signals)
	if err != nil {
		return nil, err
	}
	positions, releaseGPUs, err := claim(dir, "GPU", s.gpuCount, len(all), signals)
	if err != nil {
		releaseCPUs()
		return nil, err
	}
	for _, i := range positions {
		s.gpus = append(s.gpus, all[i])
	}
	return func() { releaseGPUs(); releaseCPUs() }, nil
}
