// Package fileutil has the little that package os lacks.
package fileutil

import (
	"errors"
	"io/fs"
	"os"
)

// SyncDir makes the files that were created or renamed in dir outlast a power cut.
func SyncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// WithoutPath returns the cause inside an fs.PathError, for a message that names the file in its own way.
func WithoutPath(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}
