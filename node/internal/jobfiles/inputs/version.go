// Package inputs lets a map tell whether its input file is still the one that the job was submitted with.
//
// The submitter takes a [Version] of each file, and stores them as a [Manifest] in the job's staging
// folder. Each map checks its file against that, before it reads and again afterwards. A file that has
// only grown passes, and the map reads it up to its former size.
package inputs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/node/storage"
)

const (
	// A file on a file system can be overwritten in place, so its Version has a hash of samples of its
	// content: of all of a small file, and otherwise of blocks from its first byte to its last.
	sampleBlocks     = 4
	sampleBlockBytes = 8 << 10
	sampleBytes      = sampleBlocks * sampleBlockBytes

	// parallelFiles hides the latency of a network file system.
	parallelFiles = 16
)

// A File is an input file, as a listing has described it.
type File struct {
	URL string
	storage.Entry
}

// A Version is the state of a file at a submit. Its fields are those of a record in a Manifest.
type Version struct {
	Size     int64
	ModTime  int64  // in nanoseconds since 1970
	Identity uint64 // a hash of storage.Entry.Identity
	Sample   uint64 // 0 if none was taken
}

// A ChangedError says that an input file is no longer as it was at the submit. No attempt of the job
// can read it any more.
type ChangedError struct{ url, how string }

func (e *ChangedError) Error() string {
	return fmt.Sprintf("the input %s %s after the job was submitted: submit a new job, and leave its input alone until it ends", storage.Display(e.url), e.how)
}

// take returns the Version of each file, by its URL.
func take(ctx context.Context, files []File) (map[string]Version, error) {
	taken := make([]Version, len(files))
	samplers, ctx := errgroup.WithContext(ctx)
	samplers.SetLimit(parallelFiles)
	for i, file := range files {
		if taken[i] = versionOf(file.Entry); isLocal(file.URL) && file.Size > 0 {
			samplers.Go(func() (err error) {
				taken[i].Sample, err = sampleURL(ctx, file)
				return err
			})
		}
	}
	if err := samplers.Wait(); err != nil {
		return nil, err
	}
	versions := make(map[string]Version, len(files))
	for i, file := range files {
		versions[file.URL] = taken[i]
	}
	return versions, nil
}

func versionOf(entry storage.Entry) Version {
	return Version{Size: entry.Size, ModTime: entry.ModTime.UnixNano(), Identity: xxhash.Sum64String(entry.Identity)}
}

func isLocal(url string) bool { return strings.HasPrefix(url, "file:") }

func sampleURL(ctx context.Context, file File) (uint64, error) {
	folder, err := storage.Open(file.URL)
	if err != nil {
		return 0, err
	}
	defer folder.Close()
	sum, err := sample(ctx, folder, file.Size)
	if errors.Is(err, fs.ErrPermission) {
		return 0, nil // the tasks may run as a user who can read it
	}
	return sum, err
}

// sample hashes samples of the first size bytes of a file.
func sample(ctx context.Context, file *storage.Folder, size int64) (uint64, error) {
	blocks, length, step := int64(1), size, int64(0)
	if size > sampleBytes {
		blocks, length, step = sampleBlocks, sampleBlockBytes, (size-sampleBlockBytes)/(sampleBlocks-1)
	}
	hash, buffer := xxhash.New(), make([]byte, min(length, sampleBlockBytes))
	for i := range blocks {
		offset := i * step
		if i == blocks-1 {
			offset = size - length
		}
		block, err := file.Read(ctx, "", offset, length)
		if err != nil {
			return 0, err
		}
		_, err = io.CopyBuffer(hash, block, buffer)
		if err := errors.Join(err, block.Close()); err != nil {
			return 0, err
		}
	}
	return hash.Sum64(), nil
}

// Check returns a [ChangedError] unless a file still begins with what it held in this Version. The
// Folder is the file itself.
func (v Version) Check(ctx context.Context, file *storage.Folder) error {
	entry, err := file.Stat(ctx, "")
	if err != nil {
		return err
	}
	url, now := file.URL(""), versionOf(entry)
	replaced := &ChangedError{url, "was replaced or rewritten"}
	switch {
	case now.Size < v.Size:
		return &ChangedError{url, fmt.Sprintf("was cut short, from %d to %d bytes,", v.Size, now.Size)}
	case !isLocal(url) && now.Identity != v.Identity:
		return replaced
	case !isLocal(url):
		return nil
	}

	if v.Sample != 0 {
		switch sum, err := sample(ctx, file, v.Size); {
		case err != nil:
			return err
		case sum != v.Sample:
			return replaced
		case v.Size <= sampleBytes:
			return nil // all of it has been compared
		}
	}
	// The inode counts only for a file that has grown, since some network file systems give a file
	// another on each machine.
	if now.Size == v.Size && !sameTime(now.ModTime, v.ModTime) || now.Size > v.Size && now.Identity != v.Identity {
		return replaced
	}
	return nil
}

// sameTime allows for a mount that shows only whole seconds.
func sameTime(a, b int64) bool {
	const second = int64(time.Second)
	return a == b || a == b-b%second || b == a-a%second
}
