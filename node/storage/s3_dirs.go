package storage

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/middleware"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/sync/errgroup"
)

// maxDeletes is S3's limit for one request.
const maxDeletes = 1000

// below asks for the keys in a directory, at any depth.
func (s *s3Store) below(dir string) listing { return listing{prefix: s.prefix(dir)} }

func (s *s3Store) tree(ctx context.Context, dir string) (entries []Entry, err error) {
	client, err := s.connect(ctx, dir)
	if err != nil {
		return nil, err
	}
	dirs := make(map[string]bool)
	for object, err := range s.objects(ctx, client, s.below(dir)) {
		if err != nil {
			return nil, err
		}
		name := strings.TrimPrefix(object.Name, s.prefix(dir))
		if name != "" && !strings.HasSuffix(name, "/") {
			object.Name = name
			entries = append(entries, object)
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
	client, err := s.connect(ctx, name)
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
	client, err := s.connect(ctx, name)
	if err != nil {
		return err
	}
	firstTwo := s.below(name)
	firstTwo.pageSize = 2
	for object, err := range s.objects(ctx, client, firstTwo) {
		if err != nil || object.Name != s.prefix(name) {
			return cmp.Or[error](err, errNotEmpty)
		}
	}
	return s.removeKey(ctx, client, s.prefix(name))
}

func (s *s3Store) removeAll(ctx context.Context, name string) error {
	client, err := s.connect(ctx, name)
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
		if page = append(page, object.Name); len(page) == maxDeletes {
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
func (s *s3Store) removeEmptied(ctx context.Context, client *s3Client, dir string, parallel int) error {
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
func (s *s3Store) removeKey(ctx context.Context, client *s3Client, key string) error {
	_, err := client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &s.bucket, Key: &key})
	return ignoreMissing(s3Cause(err))
}

// removeKeys deletes objects, a thousand to a request.
func (s *s3Store) removeKeys(ctx context.Context, client *s3Client, keys []string) error {
	var together []types.ObjectIdentifier
	var singly []string
	for _, key := range keys {
		if strings.ContainsFunc(key, func(r rune) bool { return !unicode.IsGraphic(r) }) { // XML may not hold it
			singly = append(singly, key)
		} else {
			together = append(together, types.ObjectIdentifier{Key: &key})
		}
	}
	for batch := range slices.Chunk(together, maxDeletes) {
		result, err := client.DeleteObjects(ctx, &s3.DeleteObjectsInput{Bucket: &s.bucket, Delete: &types.Delete{Objects: batch, Quiet: new(true)}}, s3.WithAPIOptions(md5ForCRC))
		if err != nil {
			return s3Cause(err)
		}
		// The library does not retry a key that fails within a request that succeeds.
		for _, refused := range result.Errors {
			singly = append(singly, aws.ToString(refused.Key))
		}
	}
	for _, key := range singly {
		if err := s.removeKey(ctx, client, key); err != nil {
			return err
		}
	}
	return nil
}

// md5ForCRC gives a request Content-MD5 in place of the library's checksum, which many servers refuse.
func md5ForCRC(stack *middleware.Stack) error {
	if _, err := stack.Finalize.Remove("AWSChecksum:ComputeInputPayloadChecksum"); err != nil {
		return err
	}
	return smithyhttp.AddContentChecksumMiddleware(stack)
}
