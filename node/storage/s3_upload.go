package storage

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
)

// maxParts is S3's limit.
const maxParts = 10000

// partSize returns the size of the part that follows some others, which is what a
// write holds in memory. It doubles every thousand parts, from 8 MiB to 128 MiB.
func partSize(before int) int64 { return 8 << 20 << min(before/1000, 4) }

// A part is sent from memory, so that the library can send it again.
type part struct {
	bytes.Buffer
	last bool
}

func (p *part) fill(r io.Reader, size int64) error {
	p.Reset()
	err := copyPooled(p, io.LimitReader(r, size))
	p.last = int64(p.Len()) < size
	return err
}

// checksum returns a part's Content-MD5. A bucket with Object Lock demands a checksum, and this is
// the one that all servers know. Only Amazon's directory buckets, which have no Object Lock, refuse it.
func (s *s3Store) checksum(p *part) *string {
	if strings.HasSuffix(s.bucket, "--x-s3") {
		return nil
	}
	sum := md5.Sum(p.Bytes())
	return new(base64.StdEncoding.EncodeToString(sum[:]))
}

func (s *s3Store) put(ctx context.Context, name string, r io.Reader, _ *Entry) error {
	client, err := s.connect(ctx, name)
	if err != nil {
		return err
	}
	var p part
	if err := p.fill(r, partSize(0)); err != nil {
		return err
	}
	if p.last {
		return s.putWhole(ctx, client, s.key(name), &p)
	}
	return s.inParts(ctx, client, &s3.CreateMultipartUploadInput{Bucket: &s.bucket, Key: new(s.key(name))}, func(u upload) ([]types.CompletedPart, error) {
		return s.putParts(ctx, client, u, &p, r)
	})
}

func (s *s3Store) putWhole(ctx context.Context, client *s3Client, key string, p *part) error {
	_, err := client.PutObject(ctx, &s3.PutObjectInput{Bucket: &s.bucket, Key: &key, Body: bytes.NewReader(p.Bytes()), ContentMD5: s.checksum(p)})
	return s3Cause(err)
}

// An upload identifies a multipart upload. While it lasts it is recorded in a temporary object,
// its "note", by which a sweep tells Drover's abandoned uploads from those of other programs.
type upload struct {
	Key string `json:"key"`
	ID  string `json:"id"`
}

// inParts makes an object of the parts that send uploads or, if that fails, nothing.
func (s *s3Store) inParts(ctx context.Context, client *s3Client, object *s3.CreateMultipartUploadInput, send func(upload) ([]types.CompletedPart, error)) (err error) {
	created, err := client.CreateMultipartUpload(ctx, object)
	if err != nil {
		return s3Cause(err)
	}
	u, note := upload{Key: *object.Key, ID: aws.ToString(created.UploadId)}, s.key(tempName())
	if u.ID == "" { // a part would then replace the object, and an abort would delete it
		return errCutShort
	}
	defer func() {
		ctx, cancel := cleanupContext(ctx)
		defer cancel()
		if err != nil {
			s.abort(ctx, client, note, u)
		} else {
			_ = s.removeKey(ctx, client, note)
		}
	}()
	var text part
	if err := json.NewEncoder(&text).Encode(u); err != nil {
		return err
	}
	if err := s.putWhole(ctx, client, note, &text); err != nil {
		return err
	}
	sent, err := send(u)
	if err != nil {
		return err
	}
	done, err := client.CompleteMultipartUpload(ctx, &s3.CompleteMultipartUploadInput{
		Bucket: &s.bucket, Key: &u.Key, UploadId: &u.ID, MultipartUpload: &types.CompletedMultipartUpload{Parts: sent},
	})
	if err == nil && done.Bucket == nil && done.ETag == nil {
		return errCutShort
	}
	return s3Cause(err)
}

// putParts sends p, and then the rest of r.
func (s *s3Store) putParts(ctx context.Context, client *s3Client, u upload, p *part, r io.Reader) (sent []types.CompletedPart, err error) {
	var size int64
	for p.Len() > 0 {
		if len(sent) == maxParts {
			return nil, kindError{fs.ErrInvalid, fmt.Sprintf("a file on S3 may have %d GiB at most; split it", size>>30)}
		}
		number := new(int32(len(sent) + 1))
		stored, err := client.UploadPart(ctx, &s3.UploadPartInput{
			Bucket: &s.bucket, Key: &u.Key, UploadId: &u.ID, PartNumber: number, Body: bytes.NewReader(p.Bytes()), ContentMD5: s.checksum(p),
		})
		if err != nil {
			return nil, s3Cause(err)
		}
		sent, size = append(sent, types.CompletedPart{PartNumber: number, ETag: stored.ETag}), size+int64(p.Len())
		if err := p.fill(r, partSize(len(sent))); err != nil {
			return nil, err
		}
	}
	return sent, nil
}

// abort discards an upload, and then its note. Whatever remains is left to a sweep.
func (s *s3Store) abort(ctx context.Context, client *s3Client, note string, u upload) {
	_, err := client.AbortMultipartUpload(ctx, &s3.AbortMultipartUploadInput{Bucket: &s.bucket, Key: &u.Key, UploadId: &u.ID})
	if refusal, _ := refusalOf(err); err == nil || refusal.code == "NoSuchUpload" {
		_ = s.removeKey(ctx, client, note)
	}
}

func (s *s3Store) sweep(ctx context.Context, before time.Time) error {
	client, err := s.connect(ctx, "")
	if err != nil {
		return err
	}
	for note, err := range s.objects(ctx, client, listing{prefix: s.key(TempPrefix), shallow: true}) {
		if err != nil {
			return err
		}
		if !note.ModTime.Before(before) {
			continue
		}
		text, err := client.GetObject(ctx, &s3.GetObjectInput{Bucket: &s.bucket, Key: &note.Name})
		if err != nil {
			continue
		}
		var u upload
		err = json.NewDecoder(io.LimitReader(text.Body, bufferSize)).Decode(&u)
		text.Body.Close()
		// Without an id, the request to abort would be one to delete the key.
		if err == nil && u.ID != "" {
			s.abort(ctx, client, note.Name, u)
		}
	}
	return nil
}
