package storage

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/errgroup"
)

// maxDeletes is S3's limit for one request.
const maxDeletes = 1000

// below asks for the keys in a directory, at any depth.
func (s *s3Store) below(dir string) minio.ListObjectsOptions {
	return minio.ListObjectsOptions{Prefix: s.prefix(dir), Recursive: true}
}

func (s *s3Store) tree(ctx context.Context, dir string) (entries []Entry, err error) {
	client, err := s.connect(dir)
	if err != nil {
		return nil, err
	}
	dirs := make(map[string]bool)
	for object, err := range s.objects(ctx, client, s.below(dir)) {
		if err != nil {
			return nil, err
		}
		name := strings.TrimPrefix(object.Key, s.prefix(dir))
		if name != "" && !strings.HasSuffix(name, "/") {
			entries = append(entries, Entry{Name: name, Size: object.Size, ModTime: object.LastModified, Identity: object.ETag})
		}
		for end := strings.LastIndex(name, "/"); end > 0 && !dirs[name[:end]]; end = strings.LastIndex(name[:end], "/") {
			dirs[name[:end]] = true
			entries = append(entries, Entry{Name: name[:end], IsDir: true})
		}
	}
	return entries, nil
}

func (s *s3Store) makeDir(ctx context.Context, name string, _ fs.FileMode) error {
	if _, err := s.stat(ctx, name); !errors.Is(err, fs.ErrNotExist) {
		return cmp.Or[error](err, errTaken)
	}
	client, err := s.connect(name)
	if err != nil {
		return err
	}
	return s.putWhole(ctx, client, s.prefix(name), new(part))
}

func (*s3Store) share(context.Context, []string) error { return nil }

func (s *s3Store) removeDir(ctx context.Context, name string) error {
	if entry, err := s.stat(ctx, name); ignoreMissing(err) != nil {
		return err
	} else if err == nil && !entry.IsDir {
		return errNotDir
	}
	client, err := s.connect(name)
	if err != nil {
		return err
	}
	firstTwo := s.below(name)
	firstTwo.MaxKeys = 2
	for object, err := range s.objects(ctx, client, firstTwo) {
		if err != nil || object.Key != s.prefix(name) {
			return cmp.Or[error](err, errNotEmpty)
		}
	}
	return s.removeKey(ctx, client, s.prefix(name))
}

func (s *s3Store) removeAll(ctx context.Context, name string) error {
	client, err := s.connect(name)
	if err != nil {
		return err
	}
	if entry, err := s.stat(ctx, name); ignoreMissing(err) != nil {
		return err
	} else if err == nil && !entry.IsDir {
		return s.remove(ctx, name)
	}
	var page []string
	for object, err := range s.objects(ctx, client, s.below(name)) {
		if err != nil {
			return err
		}
		if page = append(page, object.Key); len(page) == maxDeletes {
			if err := s.removeKeys(ctx, client, page); err != nil {
				return err
			}
			page = page[:0]
		}
	}
	if err := s.removeKeys(ctx, client, page); err != nil {
		return err
	}
	return s.removeEmptied(ctx, client, name, parallelCalls)
}

// removeEmptied removes the directories that a server such as SeaweedFS goes on
// listing once their files are gone. Amazon's has none.
func (s *s3Store) removeEmptied(ctx context.Context, client *minio.Core, dir string, parallel int) error {
	entries, err := s.list(ctx, dir)
	if err != nil {
		return err
	}
	var removers errgroup.Group
	removers.SetLimit(parallel)
	for _, entry := range entries {
		if entry.IsDir && path.Base(path.Join("/", entry.Name)) == entry.Name { // a key may hold ".."
			removers.Go(func() error { return s.removeEmptied(ctx, client, path.Join(dir, entry.Name), 1) })
		}
	}
	if err := removers.Wait(); err != nil {
		return err
	}
	return s.removeKey(ctx, client, s.prefix(dir))
}

// removeKey deletes one object. A missing one is no error.
func (s *s3Store) removeKey(ctx context.Context, client *minio.Core, key string) error {
	return ignoreMissing(missingIfNoKey(client.RemoveObject(ctx, s.bucket, key, minio.RemoveObjectOptions{})))
}

// removeKeys deletes objects, a thousand to a request.
func (s *s3Store) removeKeys(ctx context.Context, client *minio.Core, keys []string) error {
	objects := make([]minio.ObjectInfo, len(keys))
	for i, key := range keys {
		objects[i].Key = key
	}
	results, err := client.RemoveObjectsWithIter(ctx, s.bucket, slices.Values(objects), minio.RemoveObjectsOptions{})
	if err != nil {
		return err
	}
	var refused []string
	for result := range results {
		if result.Err != nil {
			refused, err = append(refused, result.ObjectName), result.Err
		}
	}
	if slices.Contains(refused, "") { // the answer was unreadable
		return err
	}
	// The library does not retry a key that fails within a request that succeeds.
	for _, key := range refused {
		if err := s.removeKey(ctx, client, key); err != nil {
			return err
		}
	}
	return ctx.Err() // which the library takes for the end
}
