package inputs

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/storage"
)

// manifestName is the name of a Manifest in a job's staging folder. Clients and trackers of different
// releases share the file, so another layout needs another name.
const manifestName = "_inputs"

// A Manifest holds the Version of each map's file, in the order of the maps. The records are
// little-endian and of one size, so that a map reads only its own. One of all zeros stands for no Version.
type Manifest []byte

// NewManifest returns the Manifest of a job whose splits are of the given files.
func NewManifest(ctx context.Context, files []File, splits []model.Split) (Manifest, error) {
	versions, err := take(ctx, files)
	if err != nil {
		return nil, err
	}
	var m Manifest
	for _, split := range splits {
		m, _ = binary.Append(m, binary.LittleEndian, versions[split.URL]) // a Version has a fixed size
	}
	return m, nil
}

// Renew returns the Manifest for a retry, which reads the splits of an earlier job whose own Manifest is gone.
// A file that those splits no longer cover is a [ChangedError], since nothing shows whether it has only grown.
// A file that this machine cannot see gets no Version.
func Renew(ctx context.Context, splits []model.Split) (Manifest, error) {
	ends := map[string]int64{}
	for _, split := range splits {
		ends[split.URL] = max(ends[split.URL], split.Start+split.Length)
	}
	files := statAll(ctx, slices.Sorted(maps.Keys(ends)))
	for _, file := range files {
		// A map also reads the byte at its split's end, and the splits of NLineInputFormat rely on that.
		if end := ends[file.URL]; file.Size != end && file.Size != end+1 {
			return nil, &ChangedError{file.URL, "changed its size"}
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return NewManifest(ctx, files, splits)
}

// statAll describes those of some files that it can. It gives up at the first error other than a missing
// file, such as a lack of credentials.
func statAll(ctx context.Context, urls []string) []File {
	files := make([]File, len(urls))
	callers, ctx := errgroup.WithContext(ctx)
	callers.SetLimit(parallelFiles)
	for i, url := range urls {
		callers.Go(func() error {
			file, err := storage.Open(url)
			if err != nil {
				return err
			}
			defer file.Close()
			entry, err := file.Stat(ctx, "")
			if err == nil {
				files[i] = File{url, entry}
			} else if !errors.Is(err, fs.ErrNotExist) {
				return err
			}
			return nil
		})
	}
	_ = callers.Wait() // the maps will report what they cannot read either
	return slices.DeleteFunc(files, func(f File) bool { return f.URL == "" })
}

// Write stores the Manifest in a staging folder, and returns its name there.
func (m Manifest) Write(ctx context.Context, staging *storage.Folder) (name string, err error) {
	_, err = staging.Write(ctx, manifestName, func(w io.Writer) error {
		_, err := w.Write(m)
		return err
	})
	return manifestName, err
}

// Lookup returns the Version of a map's file from the Manifest in a staging folder. It returns nil if
// the job's submitter has stored none.
func Lookup(ctx context.Context, staging *storage.Folder, mapNumber uint32) (*Version, error) {
	v := new(Version)
	size := int64(binary.Size(v))
	record, err := staging.Read(ctx, manifestName, int64(mapNumber)*size, size)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer record.Close()
	if err := binary.Read(record, binary.LittleEndian, v); err != nil {
		return nil, fmt.Errorf("cannot read the record of map %d in %s: %w", mapNumber, staging.URL(manifestName), err)
	}
	if *v == (Version{}) {
		return nil, nil
	}
	return v, nil
}
