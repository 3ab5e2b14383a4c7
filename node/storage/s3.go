package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net/http"
	"path"
	"strings"
	"sync"

	"github.com/minio/minio-go/v7"
)

// An s3Store relies on S3 to show an object only when it is whole. A directory is a
// prefix that some key has.
type s3Store struct {
	bucket    string
	root      string // with no slash at either end
	copyLimit int64  // the most bytes to copy in one request

	mu        sync.Mutex
	client    *minio.Core // nil until first needed
	transport *http.Transport
}

func (s *s3Store) key(name string) string { return path.Join(s.root, name) }

// prefix returns how the keys in a directory begin.
func (s *s3Store) prefix(dir string) string { return strings.TrimPrefix(s.key(dir)+"/", "/") }

func (s *s3Store) get(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	if s.key(name) == "" {
		return nil, errIsDir
	}
	client, err := s.connect(name)
	if err != nil {
		return nil, err
	}
	var body io.ReadCloser = http.NoBody
	var version string
	fetch := func(read int64) (io.Reader, error) {
		body.Close()
		var options minio.GetObjectOptions
		if length != toEnd {
			options.Set("Range", fmt.Sprintf("bytes=%d-%d", offset+read, offset+length-1))
		} else if offset+read > 0 {
			options.Set("Range", fmt.Sprintf("bytes=%d-", offset+read))
		}
		if version != "" {
			_ = options.SetMatchETag(version)
		}
		rest, info, _, err := client.GetObject(ctx, s.bucket, s.key(name), options)
		switch minio.ToErrorResponse(err).StatusCode {
		case http.StatusRequestedRangeNotSatisfiable:
			return http.NoBody, nil
		case http.StatusPreconditionFailed:
			return nil, kindError{err, "the file was replaced in mid-read; read it again"}
		}
		if err != nil {
			return nil, missingIfNoKey(err)
		}
		if info.ETag == "" && info.Size == 0 { // how SeaweedFS serves a directory
			if entry, err := s.stat(ctx, name); err != nil || entry.IsDir {
				rest.Close()
				return nil, cmp.Or[error](err, errIsDir)
			}
		}
		body, version = rest, info.ETag
		return body, nil
	}
	source, err := fetch(0)
	if err != nil {
		return nil, err
	}
	return &resumingReader{source: source, resume: fetch, close: func() { body.Close() }}, nil
}

func (s *s3Store) stat(ctx context.Context, name string) (Entry, error) {
	client, err := s.connect(name)
	if err != nil {
		return Entry{}, err
	}
	if s.key(name) != "" {
		info, err := client.StatObject(ctx, s.bucket, s.key(name), minio.StatObjectOptions{})
		if !errors.Is(missingIfNoKey(err), fs.ErrNotExist) {
			return Entry{Size: info.Size, ModTime: info.LastModified, Identity: info.ETag}, err
		}
	}
	// Unlike HEAD, a listing also tells a missing bucket from a missing key.
	for _, err := range s.objects(ctx, client, minio.ListObjectsOptions{Prefix: s.prefix(name), MaxKeys: 1}) {
		return Entry{IsDir: true}, err
	}
	if s.key(name) == "" {
		return Entry{IsDir: true}, nil
	}
	return Entry{}, fs.ErrNotExist
}

func (s *s3Store) list(ctx context.Context, dir string) (entries []Entry, err error) {
	client, err := s.connect(dir)
	if err != nil {
		return nil, err
	}
	prefix := s.prefix(dir)
	for object, err := range s.objects(ctx, client, minio.ListObjectsOptions{Prefix: prefix}) {
		if err != nil {
			return nil, err
		}
		// Other programs mark a directory with an object that is named as its prefix.
		if name, isDir := strings.CutSuffix(strings.TrimPrefix(object.Key, prefix), "/"); name != "" {
			entries = append(entries, Entry{Name: name, Size: object.Size, IsDir: isDir, ModTime: object.LastModified, Identity: object.ETag})
		}
	}
	return entries, nil
}

// objects lists keys, a page at a time.
func (s *s3Store) objects(ctx context.Context, client *minio.Core, which minio.ListObjectsOptions) iter.Seq2[minio.ObjectInfo, error] {
	return func(yield func(minio.ObjectInfo, error) bool) {
		for object := range client.ListObjectsIter(ctx, s.bucket, which) {
			if !yield(object, object.Err) || object.Err != nil {
				return
			}
		}
		// The library ends a cancelled listing as if it were complete.
		if ctx.Err() != nil {
			yield(minio.ObjectInfo{}, ctx.Err())
		}
	}
}

// remove leaves emptied directories to the server. S3 has none, and SeaweedFS, asked
// to delete one, can lose a file that is written to it at that moment.
func (s *s3Store) remove(ctx context.Context, name string) error {
	client, err := s.connect(name)
	if err != nil {
		return err
	}
	return s.removeKey(ctx, client, s.key(name))
}

func (*s3Store) advise(err error) string {
	var response minio.ErrorResponse
	switch {
	case !errors.As(err, &response):
	case response.Code == minio.NoSuchBucket:
		return "create the bucket, or correct its name"
	case response.Region != "" && response.Region != awsRegion() && awsRegion() != "":
		return "set AWS_REGION=" + response.Region
	case response.StatusCode == http.StatusForbidden:
		return "check the AWS credentials, what they allow, and this machine's clock"
	}
	return "check that the S3 server is up, and AWS_ENDPOINT_URL if it is not Amazon's"
}

func missingIfNoKey(err error) error {
	if minio.ToErrorResponse(err).Code == minio.NoSuchKey {
		return fs.ErrNotExist
	}
	return err
}
