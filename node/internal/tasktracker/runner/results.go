package runner

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"time"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobfiles/outdir"
)

// cancelInterval is how often a runner that is copying files checks whether the tracker has cancelled the
// attempt.
const cancelInterval = 100 * time.Millisecond

// collect saves the results of a command that was not cancelled. In a job with an output folder it stages
// the stdout and the files of a success. In any other it sends what is in DROVER_OUT to the tracker.
func (s *server) collect(c *Command, exit *Exit, stdout *stdoutCopy) {
	hasFiles := !s.folders.releaseIfUntouched(&s.folders.out)
	wanted, succeeded := hasFiles, exit.Status == 0 && exit.Exceeded == NoLimit
	if c.Staging != nil {
		wanted = succeeded
	}
	if !wanted || exit.Unsaved != "" {
		return
	}
	if stdout != nil && stdout.err != nil {
		exit.Fault = "cannot hold a task's stdout: " + stdout.err.Error()
		return
	}

	var files *outdir.Tree
	if hasFiles {
		files = &outdir.Tree{
			Dir: s.folders.path(&s.folders.out), Title: "$DROVER_OUT", Unfinished: !succeeded,
			Transient: []string{filepath.Dir(s.dir.Name())}, // which holds the job's attachments too
		}
	}
	cancelled, err := s.untilCancelled(func(ctx context.Context) error {
		if c.Staging != nil {
			return s.stage(ctx, c.Staging, stdout, files)
		}
		return s.sendFiles(ctx, files)
	})
	if exit.Cancelled = cancelled; err != nil {
		exit.Unsaved = err.Error()
	}
}

// untilCancelled runs work with a context that ends if the command is cancelled.
func (s *server) untilCancelled(work func(context.Context) error) (cancelled bool, err error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	done := make(chan error)
	go func() { done <- work(ctx) }()
	for {
		select {
		case err := <-done:
			return ctx.Err() != nil, err
		case <-time.After(cancelInterval):
			if s.link.check() {
				cancel()
			}
		}
	}
}

// sendFiles passes a folder to the tracker as a tar archive, unless there is nothing in it.
func (s *server) sendFiles(ctx context.Context, files *outdir.Tree) error {
	buffered := bufio.NewWriterSize(filesWriter{ctx, s}, len(s.buffer))
	archive, empty := tar.NewWriter(buffered), true
	err := files.Walk(func(entry outdir.Entry) error {
		empty = false
		return addToArchive(archive, entry, s.buffer)
	})
	if err == nil && !empty {
		err = errors.Join(archive.Close(), buffered.Flush())
	}
	if err != nil {
		return fmt.Errorf("cannot keep what it left in $DROVER_OUT: %w", err)
	}
	return nil
}

func addToArchive(archive *tar.Writer, entry outdir.Entry, buffer []byte) error {
	header := &tar.Header{Name: entry.Name, Mode: int64(entry.Mode.Perm()), ModTime: entry.ModTime.Truncate(time.Second)}
	switch entry.Mode.Type() {
	case fs.ModeDir:
		header.Typeflag, header.Name = tar.TypeDir, entry.Name+"/"
		return archive.WriteHeader(header)
	case fs.ModeSymlink:
		header.Typeflag, header.Linkname = tar.TypeSymlink, entry.Target
		return archive.WriteHeader(header)
	}
	f, err := entry.Open()
	if err != nil {
		return err
	}
	defer f.Close()
	header.Typeflag, header.Size = tar.TypeReg, entry.Size
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.CopyBuffer(archive, io.LimitReader(f, header.Size), buffer)
	return err
}

// A filesWriter sends an archive to the tracker.
type filesWriter struct {
	ctx    context.Context
	server *server
}

func (w filesWriter) Write(data []byte) (int, error) {
	if err := w.ctx.Err(); err != nil || len(data) == 0 {
		return 0, err
	}
	w.server.link.send(model.Stream_FILES, data)
	return len(data), nil
}
