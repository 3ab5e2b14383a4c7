// Package outputstore keeps attempts' output in the folder that the setting output.dir names. Trackers
// write it, and the leader reads and deletes it.
//
//	drover-output-<cluster>/drover-output                       says that the folder is the right one
//	drover-output-<cluster>/job_202612251200_0007/12.0.stdout   all of stdout
//	drover-output-<cluster>/job_202612251200_0007/12.0.files    an archive of what it left in DROVER_OUT
//	drover-output-<cluster>/job_202612251200_0007/12.0.stderr   the head and the tail of stderr
//
// A stderr begins with two big-endian uint64: the length of its head, and how many bytes were dropped after that.
//
// The leader makes the cluster's folder, and only its user may enter. A tracker that is root gives what it
// writes there to that user.
//
// A Store is safe for concurrent use. The zero value is ready.
package outputstore

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/foldercache"
	"github.com/drover/drover/node/storage"
)

const (
	markerName = "drover-output"
	markerText = "This folder holds the output of a Drover cluster's tasks. Trackers write to it only while this file is here.\n"
	// maxRead is the most that one Read returns.
	maxRead = 4 << 20
)

// A Store reaches any number of folders, each named by the URL that Dir gave.
type Store struct {
	folders foldercache.Cache
}

// Dir returns the URL of a cluster's own folder within an output.dir. It is "" if that is not set, or if the
// cluster has no id, as in format 1.
func Dir(setting, cluster string) string {
	if setting == "" || cluster == "" {
		return ""
	}
	return strings.TrimSuffix(setting, "/") + "/" + markerName + "-" + cluster
}

// Close ends the calls in progress.
func (s *Store) Close() { s.folders.Close() }

func nameOf(id model.AttemptID, stream model.Stream) string {
	return fmt.Sprintf("%s/%d.%d.%s", id.Task.Job, id.Task.Index, id.Number, strings.ToLower(stream.String()))
}

// Prepare makes a cluster's folder, unless it is there.
func (s *Store) Prepare(ctx context.Context, dir string) error {
	folder, err := s.folders.Open(dir)
	if err != nil {
		return err
	}
	if _, err := folder.Stat(ctx, markerName); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := folder.MakeDir(ctx, "", 0o700); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the folder %s does not exist; make it, as one that the jobtrackers may write to", storage.Display(dir[:strings.LastIndex(dir, "/")]))
	} else if err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	_, err = folder.Write(ctx, markerName, func(w io.Writer) error {
		_, err := io.WriteString(w, markerText)
		return err
	})
	return err
}

// A Source returns some of a stream at or past an offset, and where that begins. At the end it returns no data.
type Source func(offset uint64) (data []byte, at uint64, err error)

// Write stores a stream, in place of any earlier version of it.
func (s *Store) Write(ctx context.Context, dir string, id model.AttemptID, stream model.Stream, from Source) error {
	folder, err := s.folders.Open(dir)
	if err != nil {
		return err
	}
	// Without this, a file system that is not mounted would seem to take the output.
	if _, err := folder.Stat(ctx, markerName); errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s is missing; every jobtracker and tracker must reach the same output.dir", storage.Display(folder.URL(markerName)))
	} else if err != nil {
		return err
	}
	encode, name := copyWhole, nameOf(id, stream)
	if stream == model.Stream_STDERR {
		encode = encodeLog
	}
	if _, err := folder.Write(ctx, name, func(w io.Writer) error { return encode(w, from) }); err != nil {
		return err
	}
	giveToOwner(dir, path.Dir(name), name)
	return nil
}

func copyWhole(to io.Writer, from Source) error {
	for offset := uint64(0); ; {
		data, _, err := from(offset)
		if err != nil || len(data) == 0 {
			return err
		}
		if _, err := to.Write(data); err != nil {
			return err
		}
		offset += uint64(len(data))
	}
}

// A gap is where the middle of a log was dropped.
type gap struct{ At, Bytes uint64 }

// encodeLog holds the log in memory. If that moves on meanwhile, it stops at the second gap.
func encodeLog(to io.Writer, from Source) error {
	var log []byte
	var dropped gap
	for len(log) < 2*maxRead {
		offset := uint64(len(log)) + dropped.Bytes
		data, at, err := from(offset)
		if err != nil {
			return err
		} else if len(data) == 0 || at > offset && dropped.Bytes > 0 {
			break
		}
		if at > offset {
			dropped = gap{offset, at - offset}
		}
		log = append(log, data...)
	}
	if err := binary.Write(to, binary.BigEndian, dropped); err != nil {
		return err
	}
	_, err := to.Write(log)
	return err
}

// giveToOwner lets the owner of a folder in a file system read and delete what root has written there.
func giveToOwner(dir string, names ...string) {
	u, err := url.Parse(dir)
	if err != nil || u.Scheme != "file" || os.Geteuid() != 0 {
		return
	}
	if info, err := os.Stat(u.Path); err == nil {
		owner := info.Sys().(*syscall.Stat_t)
		for _, name := range names {
			_ = os.Lchown(path.Join(u.Path, name), int(owner.Uid), int(owner.Gid)) // not every file system has owners
		}
	}
}

// Read is a Source. A stream that has not been stored counts as an empty one.
func (s *Store) Read(ctx context.Context, dir string, id model.AttemptID, stream model.Stream, offset uint64) (data []byte, at uint64, err error) {
	if stream != model.Stream_STDERR {
		data, err = s.readRange(ctx, dir, nameOf(id, stream), offset, maxRead/4)
		return data, offset, err
	}
	stored, err := s.readRange(ctx, dir, nameOf(id, stream), 0, 3*maxRead)
	var dropped gap
	header, short := binary.Decode(stored, binary.BigEndian, &dropped)
	if err != nil || short != nil {
		return nil, offset, err
	}
	log, at := stored[header:], offset
	if head := min(dropped.At, uint64(len(log))); offset < head {
		log = log[offset:head]
	} else {
		at = max(offset, head+dropped.Bytes)
		log = log[min(at-dropped.Bytes, uint64(len(log))):]
	}
	return log[:min(len(log), maxRead/4)], at, nil
}

func (s *Store) readRange(ctx context.Context, dir, name string, offset uint64, length int64) ([]byte, error) {
	folder, err := s.folders.Open(dir)
	if err != nil {
		return nil, err
	}
	file, err := folder.Read(ctx, name, int64(offset), length)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}

// Sizes returns a function that gives the size of each stdout and archive of a job.
func (s *Store) Sizes(ctx context.Context, dir string, job model.JobID) (func(model.AttemptID, model.Stream) uint64, error) {
	folder, err := s.folders.Open(dir)
	if err != nil {
		return nil, err
	}
	entries, err := folder.List(ctx, job.String())
	sizes := make(map[string]uint64, len(entries))
	for _, entry := range entries {
		sizes[entry.Name] = uint64(entry.Size)
	}
	return func(id model.AttemptID, stream model.Stream) uint64 { return sizes[path.Base(nameOf(id, stream))] }, err
}

// Expire deletes the output of each job that is not wanted, and to which nothing has been written since a time.
func (s *Store) Expire(ctx context.Context, dir string, before time.Time, wanted func(model.JobID) bool) error {
	folder, err := s.folders.Open(dir)
	if err != nil {
		return err
	}
	jobs, err := folder.List(ctx, "")
	for _, entry := range jobs {
		if id, notJob := model.ParseJobID(entry.Name); notJob == nil && entry.IsDir && !wanted(id) {
			err = cmp.Or(err, expireJob(ctx, folder, entry.Name, before))
		}
	}
	return err
}

func expireJob(ctx context.Context, folder *storage.Folder, job string, before time.Time) error {
	files, err := folder.List(ctx, job)
	if err != nil {
		return err
	}
	for _, file := range files {
		if file.ModTime.After(before) {
			return nil
		}
	}
	return folder.RemoveAll(ctx, job)
}
