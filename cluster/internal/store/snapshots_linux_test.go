package store

import (
	"errors"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

// A limit on the size of files stands in for a full disk, and needs no root.
func TestSnapshotThatDoesNotFitLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	s, err := openSnapshots(dir, hclog.NewNullLogger())
	var usual syscall.Rlimit
	if err = errors.Join(err, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual)); err != nil {
		t.Fatal(err)
	}
	signal.Ignore(syscall.SIGXFSZ)
	_, link := raft.NewInmemTransport("")

	for _, room := range []uint64{0, 1 << 10} {
		for _, end := range []func(raft.SnapshotSink) error{raft.SnapshotSink.Close, raft.SnapshotSink.Cancel} {
			limitErr := syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: room, Max: usual.Max})
			sink, err := s.Create(1, 9, 2, raft.Configuration{}, 1, link)
			if err == nil {
				_, _ = sink.Write(make([]byte, 2<<10)) // it is buffered
				err = end(sink)
			}
			if err := errors.Join(limitErr, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual)); err != nil {
				t.Fatal(err)
			}
			if left, _ := os.ReadDir(filepath.Join(dir, snapshotDir)); err == nil || len(left) > 0 {
				t.Errorf("with room for %d bytes it gave %v, and left %v", room, err, left)
			}
		}
	}
}
