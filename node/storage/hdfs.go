package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync/atomic"
	"syscall"
	"time"
	"unicode/utf8"

	"github.com/colinmarc/hdfs/v2"
)

// An hdfsStore writes a temporary file and renames it. Every call has a client of
// its own; see connect.
type hdfsStore struct {
	host      string // a namenode, a nameservice, or "" for fs.defaultFS
	root      string
	preferred atomic.Uint32 // which of the namenodes to try first
}

func (s *hdfsStore) path(name string) string { return path.Join(s.root, name) }

// use runs a function with a new client, and the full path of a name.
func (s *hdfsStore) use(ctx context.Context, name string, run func(client *hdfsClient, target string) error) error {
	client, done, err := s.connect(ctx, name)
	if err != nil {
		return err
	}
	defer done()
	return explainRemote(run(client, s.path(name)))
}

func (s *hdfsStore) put(ctx context.Context, name string, r io.Reader, old *Entry) error {
	temp, created := s.path(tempName()), false
	err := s.use(ctx, name, func(client *hdfsClient, target string) error {
		if err := client.MkdirAll(s.root, 0o755); err != nil {
			return err
		}
		perm := fs.FileMode(0o644)
		if old != nil {
			perm = 0o600
		}
		created = true // even if the answer is lost
		if err := client.writeFile(temp, perm, r); err != nil {
			return err
		}
		if old != nil {
			if err := client.copyAccess(temp, target, old); err != nil {
				return err
			}
		}
		return s.place(client, temp, target)
	})
	if err != nil && created {
		ctx, cancel := cleanupContext(ctx)
		defer cancel()
		_ = s.use(ctx, name, func(client *hdfsClient, _ string) error {
			defer s.prune(client, name)
			return client.Remove(temp)
		})
	}
	return err
}

func (*hdfsStore) place(client *hdfsClient, temp, target string) (err error) {
	for range placeTries {
		if err := client.MkdirAll(path.Dir(target), 0o755); err != nil {
			return err
		}
		if err = client.Rename(temp, target); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	if err != nil {
		if info, statErr := client.Stat(target); statErr == nil && info.IsDir() {
			return errIsDir
		}
	}
	return err
}

func (s *hdfsStore) get(ctx context.Context, name string, offset, _ int64) (io.ReadCloser, error) {
	client, done, err := s.connect(ctx, name)
	if err != nil {
		return nil, err
	}
	file, err := openWhole(client, s.path(name))
	if err == nil {
		_, err = file.Seek(min(offset, file.Stat().Size()), io.SeekStart)
	}
	if err != nil {
		done()
		return nil, explainRemote(err)
	}
	return &resumingReader{
		source: file,
		resume: func(int64) (io.Reader, error) { return file, nil }, // it dials again by itself
		close:  done,
	}, nil
}

// openWhole opens one version of a file. The client asks for the size and for the
// blocks separately, and would mix two versions if the file were replaced in between.
func openWhole(client *hdfsClient, name string) (*hdfs.FileReader, error) {
	id := func(info fs.FileInfo) uint64 { return info.Sys().(*hdfs.FileStatus).GetFileId() }
	for {
		file, err := client.Open(name)
		if err != nil {
			return nil, err
		}
		if file.Stat().IsDir() {
			return nil, errIsDir
		}
		if isErasureCoded(file.Stat()) {
			return nil, kindError{errors.ErrUnsupported, "it is erasure-coded, which Drover cannot read; copy it with Hadoop's own client to a folder that is replicated"}
		}
		_, fetchErr := file.Read(nil) // fetches the blocks
		now, err := client.Stat(name)
		switch {
		case err != nil:
			return nil, err
		case id(now) != id(file.Stat()):
		case fetchErr == nil, errors.Is(fetchErr, io.EOF):
			return file, nil
		default:
			return nil, fetchErr
		}
	}
}

func isErasureCoded(info fs.FileInfo) bool {
	return info.Sys().(*hdfs.FileStatus).GetEcPolicy() != nil
}

func (s *hdfsStore) stat(ctx context.Context, name string) (entry Entry, err error) {
	err = s.use(ctx, name, func(client *hdfsClient, target string) error {
		info, err := client.Stat(target)
		if err == nil {
			entry = entryOf(info)
		}
		return err
	})
	return entry, err
}

func (s *hdfsStore) list(ctx context.Context, dir string) (entries []Entry, err error) {
	err = s.use(ctx, dir, func(client *hdfsClient, target string) error {
		entries, err = readDir(client, target)
		return err
	})
	return entries, err
}

func readDir(client *hdfsClient, dir string) (entries []Entry, err error) {
	file, err := client.Open(dir)
	if err != nil || !file.Stat().IsDir() {
		return nil, err
	}
	found, err := file.Readdir(0)
	for _, info := range found {
		entries = append(entries, entryOf(info))
	}
	return entries, err
}

func (s *hdfsStore) remove(ctx context.Context, name string) error {
	return s.use(ctx, name, func(client *hdfsClient, target string) error {
		err := explainRemote(client.Remove(target))
		if errors.Is(err, syscall.ENOTEMPTY) {
			return errIsDir
		} else if ignoreMissing(err) != nil {
			return err
		}
		s.prune(client, name)
		return nil
	})
}

// prune removes the empty parents of a name. HDFS has one call for rmdir and unlink,
// so it looks first.
func (s *hdfsStore) prune(client *hdfsClient, name string) {
	for _, dir := range parents(name) {
		info, err := client.Stat(s.path(dir))
		if err == nil {
			if !info.IsDir() {
				return
			}
			err = client.Remove(s.path(dir))
		}
		if ignoreMissing(err) != nil {
			return
		}
	}
}

func (s *hdfsStore) sweep(ctx context.Context, before time.Time) error {
	return s.use(ctx, "", func(client *hdfsClient, root string) error {
		found, err := client.ReadDir(root)
		for _, info := range found {
			if isTemp(info.Name()) && info.ModTime().Before(before) {
				_ = client.Remove(s.path(info.Name()))
			}
		}
		return err
	})
}

// KeepsTrash reports whether the store itself asks clients to move what they remove to the trash, as a
// namenode that has fs.trash.interval does.
func (f *Folder) KeepsTrash(ctx context.Context) (bool, error) {
	store, ok := f.store.(*hdfsStore)
	if !ok {
		return false, nil
	}
	return callValue(ctx, f, "ask for the trash of", "", func(ctx context.Context, _ string) (keeps bool, err error) {
		err = store.use(ctx, "", func(client *hdfsClient, _ string) error {
			defaults, err := client.ServerDefaults()
			keeps = defaults.TrashInterval > 0
			return err
		})
		return keeps, err
	})
}

func (*hdfsStore) advise(err error) string {
	var remote hdfs.Error
	switch {
	case errors.Is(err, fs.ErrPermission):
		return "give the user access in HDFS, or name another in HADOOP_USER_NAME"
	case errors.Is(err, fs.ErrExist):
		return "move the file that is in the way, or choose another name"
	case errors.Is(err, errStandby):
		return "wait for the failover, or name the active namenode or its nameservice in the URL"
	case IsWriteInterrupted(err):
		return "repeat the write; if it fails again, check that the datanodes are up and that this machine can reach them"
	case errors.As(err, &remote):
		return "correct that in HDFS; the namenode's log says more"
	}
	return "check that the namenode and the datanodes are up, and that this is the namenode's RPC port"
}

func (*hdfsStore) close() {}

func checkHDFSPath(name string) error {
	if strings.Contains(name, ":") || !utf8.ValidString(name) {
		return kindError{fs.ErrInvalid, `HDFS allows only UTF-8 without ":" in a name; choose another`}
	}
	return nil
}

// explainRemote gives a Java exception its message, and its kind where the client has not.
func explainRemote(err error) error {
	var remote hdfs.Error
	if !errors.As(err, &remote) {
		return err
	}
	message, _, _ := strings.Cut(remote.Message(), "\n") // a stack trace follows
	switch remote.Exception() {
	case "org.apache.hadoop.security.AccessControlException":
		return fmt.Errorf("%w: %s", fs.ErrPermission, message)
	case "org.apache.hadoop.fs.ParentNotDirectoryException":
		if remote.Method() == "getFileInfo" {
			return fmt.Errorf("%w: %s", fs.ErrNotExist, message)
		}
	}
	return fmt.Errorf("%w: %s", err, message)
}
