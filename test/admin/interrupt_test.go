package admin_test

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/drover/drover/test/harness"
)

// A tripwire is a file that halts its user once, at the first access past its first MiB.
type tripwire struct {
	*os.File
	once            sync.Once
	tripped, resume chan struct{}
}

func (w *tripwire) pass(offset int64) {
	if offset > 1<<20 {
		w.once.Do(func() {
			close(w.tripped)
			<-w.resume
		})
	}
}

func (w *tripwire) ReadAt(p []byte, offset int64) (int, error) {
	w.pass(offset)
	return w.File.ReadAt(p, offset)
}

func (w *tripwire) WriteAt(p []byte, offset int64) (int, error) {
	w.pass(offset)
	return w.File.WriteAt(p, offset)
}

// interrupt brings on a fault in the middle of a transfer, which must succeed all the same.
func interrupt(t *testing.T, file *os.File, transfer func(context.Context, *tripwire) error, fault func()) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	w := &tripwire{File: file, tripped: make(chan struct{}), resume: make(chan struct{})}
	result := make(chan error, 1)
	go func() { result <- transfer(ctx, w) }()
	select {
	case <-w.tripped:
	case err := <-result:
		t.Fatalf("the transfer ended before the fault: %v", err)
	}
	fault()
	close(w.resume)
	harness.Must(t, <-result)
}

func TestBackupAndRestoreOutlastTheirLeader(t *testing.T) {
	t.Parallel()
	old := startScene(t, 3, 0)
	// It is more than the connection buffers, so the leader has not sent it all.
	shipped := old.writeNoise(12 << 20)
	job := old.Submit("--file", shipped, "--", "cmp", "noise", shipped)
	file, err := os.Create(filepath.Join(old.Dir, "backup"))
	harness.Must(t, err)
	defer file.Close()

	admin, leader := old.Client(), old.Leader()
	interrupt(t, file, func(ctx context.Context, w *tripwire) error {
		_, err := admin.Backup(ctx, w)
		return err
	}, func() { harness.Kill(leader) })
	old.expectActors("backup_taken", "admin", "admin")

	s := newScene(t, harness.Config{Jobtrackers: 3, Trackers: 1, Keys: old.Keys})
	s.StartAll()
	admin, leader = s.Client(), s.Leader()
	interrupt(t, file, func(ctx context.Context, w *tripwire) error {
		_, err := admin.Restore(ctx, w)
		return err
	}, func() { harness.Kill(leader) })
	s.expectActors("backup_restored", "admin")
	s.Run("cluster", "safemode", "leave")
	s.Run("job", "wait", job)
}
