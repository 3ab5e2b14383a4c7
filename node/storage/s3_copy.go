package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/aws/smithy-go/encoding/httpbinding"
	"golang.org/x/sync/errgroup"
)

// maxCopyBytes is well below the 5 GiB that S3 copies in one request: the parts of a
// larger file are copied in parallel, and each is answered in good time.
const maxCopyBytes = 256 << 20

func (s *s3Store) rename(ctx context.Context, moves []Move, outcome func(Move, error) error) error {
	client, err := s.connect(ctx, "")
	if err != nil {
		return err
	}
	var copied []string
	for _, move := range moves {
		entry, err := s.stat(ctx, move.From)
		if err == nil {
			err = s.checkFree(ctx, move.To, entry)
		}
		switch {
		case err != nil:
		case entry.IsDir:
			err = s.renameDir(ctx, client, move)
		default:
			if err = s.copy(ctx, client, s.key(move.From), s.key(move.To), entry.Size); err == nil {
				copied = append(copied, s.key(move.From))
			}
		}
		if err := outcome(move, err); err != nil {
			return err
		}
	}
	return s.removeKeys(ctx, client, copied)
}

// checkFree reports whether an entry may take a name.
func (s *s3Store) checkFree(ctx context.Context, name string, entry Entry) error {
	old, err := s.stat(ctx, name)
	if err == nil && (old.IsDir || entry.IsDir) {
		return errTaken
	}
	return ignoreMissing(err)
}

// renameDir deletes nothing until all is copied, and then only what was.
func (s *s3Store) renameDir(ctx context.Context, client *s3Client, move Move) error {
	var copied []string
	copiers, copying := errgroup.WithContext(ctx)
	copiers.SetLimit(parallelCalls)
	for object, err := range s.objects(copying, client, s.below(move.From)) {
		if err != nil {
			return cmp.Or(copiers.Wait(), err)
		}
		copied = append(copied, object.Name)
		to := s.prefix(move.To) + strings.TrimPrefix(object.Name, s.prefix(move.From))
		copiers.Go(func() error {
			if _, base := path.Split(to); base == "" {
				return s.putWhole(copying, client, to, new(part))
			}
			return s.copy(copying, client, object.Name, to, object.Size)
		})
	}
	if err := copiers.Wait(); err != nil {
		return err
	}
	if err := s.removeKeys(ctx, client, copied); err != nil {
		return err
	}
	return s.removeEmptied(ctx, client, move.From, parallelCalls)
}

// copy has the server copy an object.
func (s *s3Store) copy(ctx context.Context, client *s3Client, from, to string, size int64) (err error) {
	if size > s.copyLimit {
		err = s.copyInParts(ctx, client, from, to)
	} else {
		err = s.copyWhole(ctx, client, from, to)
	}
	if err != nil {
		// Servers differ in how they say that the source has gone.
		if _, headErr := s.head(ctx, client, from); errors.Is(headErr, fs.ErrNotExist) {
			return fs.ErrNotExist
		}
	}
	return err
}

// copySource names a key as the source of a copy.
func (s *s3Store) copySource(key string) *string {
	return new(httpbinding.EscapePath(s.bucket+"/"+key, false))
}

func (s *s3Store) copyWhole(ctx context.Context, client *s3Client, from, to string) error {
	copied, err := client.CopyObject(ctx, &s3.CopyObjectInput{Bucket: &s.bucket, Key: &to, CopySource: s.copySource(from)})
	if err == nil && copied.CopyObjectResult == nil {
		return errCutShort
	}
	return s3Cause(err)
}

func (s *s3Store) copyInParts(ctx context.Context, client *s3Client, from, to string) error {
	source, err := s.head(ctx, client, from)
	if err != nil {
		return err
	}
	size := aws.ToInt64(source.ContentLength)
	step := max(s.copyLimit, size/maxParts+1)
	object := &s3.CreateMultipartUploadInput{Bucket: &s.bucket, Key: &to, ContentType: source.ContentType, Metadata: source.Metadata}
	return s.inParts(ctx, client, object, func(u upload) ([]types.CompletedPart, error) {
		parts := make([]types.CompletedPart, (size+step-1)/step)
		copiers, ctx := errgroup.WithContext(ctx)
		copiers.SetLimit(parallelCalls / 4)
		for i := range parts {
			number, offset := new(int32(i+1)), int64(i)*step
			copiers.Go(func() error {
				copied, err := client.UploadPartCopy(ctx, &s3.UploadPartCopyInput{
					Bucket: &s.bucket, Key: &to, UploadId: &u.ID, PartNumber: number,
					CopySource: s.copySource(from), CopySourceIfMatch: source.ETag,
					CopySourceRange: new(fmt.Sprintf("bytes=%d-%d", offset, min(offset+step, size)-1)),
				})
				if err != nil {
					return s3Cause(err)
				} else if copied.CopyPartResult == nil {
					return errCutShort
				}
				parts[i] = types.CompletedPart{PartNumber: number, ETag: copied.CopyPartResult.ETag}
				return nil
			})
		}
		return parts, copiers.Wait()
	})
}
