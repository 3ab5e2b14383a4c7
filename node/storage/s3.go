package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"net"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// An s3Store relies on S3 to show an object only when it is whole. A directory is a
// prefix that some key has.
type s3Store struct {
	bucket    string
	root      string        // with no slash at either end
	copyLimit int64         // the most bytes to copy in one request
	silence   time.Duration // how long a connection may carry nothing
	dial      dialFunc

	client    atomic.Pointer[s3Client] // nil until first needed
	mu        sync.Mutex               // held while AWS's files are read
	filesRead time.Time
}

func newS3Store(bucket, root string) *s3Store {
	return &s3Store{bucket: bucket, root: root, copyLimit: maxCopyBytes, silence: s3Silence, dial: (&net.Dialer{Timeout: dialTimeout}).DialContext}
}

// bucketName matches all that Amazon has ever allowed, since other servers still do.
var bucketName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9][\w.-]{1,61}[A-Za-z0-9]$`) })

func (s *s3Store) key(name string) string { return path.Join(s.root, name) }

// prefix returns how the keys in a directory begin.
func (s *s3Store) prefix(dir string) string { return strings.TrimPrefix(s.key(dir)+"/", "/") }

func (s *s3Store) get(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	if s.key(name) == "" {
		return nil, errIsDir
	}
	client, err := s.connect(ctx, name)
	if err != nil {
		return nil, err
	}
	var body io.ReadCloser = http.NoBody
	var version *string
	fetch := func(read int64) (io.Reader, error) {
		body.Close()
		request := &s3.GetObjectInput{Bucket: &s.bucket, Key: new(s.key(name)), IfMatch: version}
		if length != toEnd {
			request.Range = new(fmt.Sprintf("bytes=%d-%d", offset+read, offset+length-1))
		} else if offset+read > 0 {
			request.Range = new(fmt.Sprintf("bytes=%d-", offset+read))
		}
		rest, err := client.GetObject(ctx, request)
		switch statusOf(err) {
		case http.StatusRequestedRangeNotSatisfiable:
			return http.NoBody, nil
		case http.StatusPreconditionFailed:
			return nil, kindError{s3Cause(err), "the file was replaced in mid-read; read it again"}
		}
		if err != nil {
			return nil, s3Cause(err)
		}
		if identity(rest.ETag) != "" {
			version = rest.ETag
		} else if aws.ToInt64(rest.ContentLength) == 0 { // how SeaweedFS serves a directory
			if entry, err := s.stat(ctx, name); err != nil || entry.IsDir {
				rest.Body.Close()
				return nil, cmp.Or[error](err, errIsDir)
			}
		}
		body = rest.Body
		return body, nil
	}
	source, err := fetch(0)
	if err != nil {
		return nil, err
	}
	return &resumingReader{source: source, resume: fetch, close: func() { body.Close() }}, nil
}

func (s *s3Store) stat(ctx context.Context, name string) (Entry, error) {
	client, err := s.connect(ctx, name)
	if err != nil {
		return Entry{}, err
	}
	if s.key(name) != "" {
		head, err := s.head(ctx, client, s.key(name))
		if err == nil {
			return Entry{Size: aws.ToInt64(head.ContentLength), ModTime: aws.ToTime(head.LastModified), Identity: identity(head.ETag)}, nil
		} else if !errors.Is(err, fs.ErrNotExist) {
			return Entry{}, err
		}
	}
	// Unlike HEAD, a listing also tells a missing bucket from a missing key.
	for _, err := range s.objects(ctx, client, listing{prefix: s.prefix(name), shallow: true, pageSize: 1}) {
		return Entry{IsDir: true}, err
	}
	if s.key(name) == "" {
		return Entry{IsDir: true}, nil
	}
	return Entry{}, fs.ErrNotExist
}

// head describes an object. A missing bucket looks like a missing key here.
func (s *s3Store) head(ctx context.Context, client *s3Client, key string) (*s3.HeadObjectOutput, error) {
	head, err := client.HeadObject(ctx, &s3.HeadObjectInput{Bucket: &s.bucket, Key: &key})
	if statusOf(err) == http.StatusNotFound {
		return nil, fs.ErrNotExist
	}
	return head, s3Cause(err)
}

// identity returns an ETag without its quotes, which not every answer has.
func identity(etag *string) string { return strings.Trim(aws.ToString(etag), `"`) }

func (s *s3Store) list(ctx context.Context, dir string) (entries []Entry, err error) {
	client, err := s.connect(ctx, dir)
	if err != nil {
		return nil, err
	}
	prefix := s.prefix(dir)
	for object, err := range s.objects(ctx, client, listing{prefix: prefix, shallow: true}) {
		if err != nil {
			return nil, err
		}
		// Other programs mark a directory with an object that is named as its prefix.
		if name, isDir := strings.CutSuffix(strings.TrimPrefix(object.Name, prefix), "/"); name != "" {
			object.Name, object.IsDir = name, isDir
			entries = append(entries, object)
		}
	}
	return entries, nil
}

// A listing says which keys to list.
type listing struct {
	prefix   string
	shallow  bool  // keys with a slash after the prefix are listed once, up to that slash
	pageSize int32 // 0 leaves it to the server
}

// objects lists keys, a page at a time. Each entry's name is its whole key.
func (s *s3Store) objects(ctx context.Context, client *s3Client, which listing) iter.Seq2[Entry, error] {
	// XML cannot hold every character that a key can, so the server is asked to escape them.
	request := s3.ListObjectsV2Input{Bucket: &s.bucket, Prefix: &which.prefix, EncodingType: types.EncodingTypeUrl}
	if which.shallow {
		request.Delimiter = new("/")
	}
	if which.pageSize > 0 {
		request.MaxKeys = &which.pageSize
	}
	return func(yield func(Entry, error) bool) {
		for {
			page, err := client.ListObjectsV2(ctx, &request)
			if err != nil {
				yield(Entry{}, s3Cause(err))
				return
			}
			for _, dir := range page.CommonPrefixes {
				page.Contents = append(page.Contents, types.Object{Key: dir.Prefix})
			}
			for _, object := range page.Contents {
				entry := Entry{Name: aws.ToString(object.Key), Size: aws.ToInt64(object.Size), ModTime: aws.ToTime(object.LastModified), Identity: identity(object.ETag)}
				if page.EncodingType == types.EncodingTypeUrl {
					entry.Name, err = url.QueryUnescape(entry.Name)
				}
				if !yield(entry, err) || err != nil {
					return
				}
			}
			if !aws.ToBool(page.IsTruncated) {
				return
			}
			if request.ContinuationToken = page.NextContinuationToken; aws.ToString(request.ContinuationToken) == "" {
				yield(Entry{}, errors.New("the server gave a part of a listing, and no way to ask for the rest"))
				return
			}
		}
	}
}

// remove leaves emptied directories to the server. S3 has none, and SeaweedFS, asked
// to delete one, can lose a file that is written to it at that moment.
func (s *s3Store) remove(ctx context.Context, name string) error {
	client, err := s.connect(ctx, name)
	if err != nil {
		return err
	}
	return s.removeKey(ctx, client, s.key(name))
}
