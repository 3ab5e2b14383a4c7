package history

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/drover/drover/node/storage"
)

// A marker file is written to a history.dir before its first record. Without it, a network file
// system that is no longer mounted would look like an empty folder, and writes and deletes
// would seem to succeed.
const (
	markerName = "drover-history"
	markerText = "This folder holds a Drover cluster's job history. Drover uses it only while this file is here.\n"
)

// folder returns the folder at a URL or, given none, the store's own.
func (s *Store) folder(url string) (*storage.Folder, error) {
	if url == "" {
		return s.own, nil
	}
	return s.remote.Open(url)
}

// changeFiles calls change for each index below n, in parallel, and reports which calls
// succeeded. It checks the folder's marker before and after, and counts none as done if that is
// missing. The error is that of a call that failed.
func (s *Store) changeFiles(ctx context.Context, url string, n int, change func(*storage.Folder, int) error) (done []bool, err error) {
	folder, err := s.folder(url)
	if err != nil {
		return nil, err
	}
	if err := s.checkMarker(ctx, url, folder); err != nil {
		return nil, err
	}
	done, err = inParallel(ctx, n, func(i int) error { return change(folder, i) })
	if err := s.checkMarker(ctx, url, folder); err != nil {
		return nil, err
	}
	return done, err
}

// checkMarker requires the marker, or writes it into a folder that has never been used.
func (s *Store) checkMarker(ctx context.Context, url string, folder *storage.Folder) error {
	if url == "" {
		return nil
	}
	ctx, cancel := withTransferTimeout(ctx, 0)
	defer cancel()
	_, err := folder.Stat(ctx, markerName)
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if used, err := s.catalog.hasUsed(url); err != nil {
		return err
	} else if used {
		return fmt.Errorf("%s is missing, so that is not the folder that holds the history; mount it on every jobtracker or, if its records are gone for good, create that file", folder.URL(markerName))
	}
	_, err = folder.Write(ctx, markerName, func(w io.Writer) error {
		_, err := io.WriteString(w, markerText)
		return err
	})
	if err != nil {
		return err
	}
	return s.catalog.use(url)
}
