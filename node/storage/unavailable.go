package storage

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"syscall"

	"github.com/colinmarc/hdfs/v2"
)

// An UnavailableError says that a store could not be reached, or could not serve a call for the
// time being. The same call may work later.
type UnavailableError struct {
	// Store is the URL of the bucket or the namenode, or of the Folder on a file system.
	Store string
	Err   error
}

func (e *UnavailableError) Error() string { return e.Err.Error() }
func (e *UnavailableError) Unwrap() error { return e.Err }

// IsWriteInterrupted reports whether a write failed because a datanode did. Such a write can be repeated at once.
func IsWriteInterrupted(err error) bool { return hdfs.IsErrWritePipelineFailed(err) }

// markUnavailable wraps an error of the store in an UnavailableError, if it is one that may pass.
func (f *Folder) markUnavailable(err error) error {
	if err == nil || errors.As(err, new(kindError)) || errors.As(err, new(*UnavailableError)) ||
		isAny(err, fs.ErrNotExist, fs.ErrExist, fs.ErrPermission, fs.ErrInvalid, fs.ErrClosed, context.Canceled) ||
		!f.store.isUnavailable(err) {
		return err
	}
	store := f.url
	if store.Host != "" {
		store.Path = ""
	}
	return &UnavailableError{store.String(), err}
}

func isAny(err error, kinds ...error) bool {
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

// isUnavailable knows the errors of a network file system that has lost its server.
func (fileStore) isUnavailable(err error) bool {
	return isAny(err, syscall.ETIMEDOUT, syscall.ENOTCONN, syscall.EHOSTDOWN, syscall.EHOSTUNREACH)
}

// isUnavailable has to go by wording in places, since the client passes on only the text of a
// network error, and the namenode has no exception of its own for a lack of datanodes.
func (s *hdfsStore) isUnavailable(err error) bool {
	var remote hdfs.Error
	if errors.As(err, &remote) {
		return slices.Contains([]string{safeModeException, retriableException, notReplicatedYetException}, remote.Exception()) ||
			strings.Contains(remote.Message(), "could only be ") // "replicated to 0 nodes", or "written to 0 of the 1"
	}
	if strings.Contains(err.Error(), "no such host") {
		// A name without a port is most likely a nameservice that this machine's configuration lacks.
		return strings.Contains(s.host, ":")
	}
	return !strings.Contains(err.Error(), "invalid checksum")
}
