package storage

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/minio/minio-go/v7"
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

func (p *part) sha256() string {
	sum := sha256.Sum256(p.Bytes())
	return hex.EncodeToString(sum[:])
}

// put does without the library's PutObject, which takes over 500 MiB for any stream
// of unknown length, and cannot abort an upload once its context has ended.
func (s *s3Store) put(ctx context.Context, name string, r io.Reader, _ *Entry) error {
	client, err := s.connect(name)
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
	return s.inParts(ctx, client, s.key(name), minio.PutObjectOptions{}, func(u upload) ([]minio.CompletePart, error) {
		return s.putParts(ctx, client, u, &p, r)
	})
}

func (s *s3Store) putWhole(ctx context.Context, client *minio.Core, key string, p *part) error {
	// The option turns off only the signing in chunks: the server checks the sum given here.
	_, err := client.PutObject(ctx, s.bucket, key, bytes.NewReader(p.Bytes()), int64(p.Len()), "", p.sha256(),
		minio.PutObjectOptions{DisableContentSha256: true})
	return err
}

// An upload identifies a multipart upload. While it lasts it is recorded in a temporary object,
// its "note", by which a sweep tells Drover's abandoned uploads from those of other programs.
type upload struct {
	Key string `json:"key"`
	ID  string `json:"id"`
}

// inParts makes an object of the parts that send uploads or, if that fails, nothing.
func (s *s3Store) inParts(ctx context.Context, client *minio.Core, key string, options minio.PutObjectOptions, send func(upload) ([]minio.CompletePart, error)) (err error) {
	u, note := upload{Key: key}, s.key(tempName())
	if u.ID, err = client.NewMultipartUpload(ctx, s.bucket, key, options); err != nil {
		return err
	}
	defer func() {
		ctx, cancel := cleanupContext(ctx)
		defer cancel()
		if err != nil {
			s.abort(ctx, client, note, u)
		} else {
			_ = client.RemoveObject(ctx, s.bucket, note, minio.RemoveObjectOptions{})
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
	_, err = client.CompleteMultipartUpload(ctx, s.bucket, key, u.ID, sent, minio.PutObjectOptions{})
	return err
}

// putParts sends p, and then the rest of r.
func (s *s3Store) putParts(ctx context.Context, client *minio.Core, u upload, p *part, r io.Reader) (sent []minio.CompletePart, err error) {
	var size int64
	for p.Len() > 0 {
		if len(sent) == maxParts {
			return nil, kindError{fs.ErrInvalid, fmt.Sprintf("a file on S3 may have %d GiB at most; split it", size>>30)}
		}
		number := len(sent) + 1
		stored, err := client.PutObjectPart(ctx, s.bucket, u.Key, u.ID, number, bytes.NewReader(p.Bytes()), int64(p.Len()),
			minio.PutObjectPartOptions{Sha256Hex: p.sha256(), DisableContentSha256: true})
		if err != nil {
			return nil, err
		}
		sent, size = append(sent, minio.CompletePart{PartNumber: number, ETag: stored.ETag}), size+int64(p.Len())
		if err := p.fill(r, partSize(len(sent))); err != nil {
			return nil, err
		}
	}
	return sent, nil
}

// abort discards an upload, and then its note. Whatever remains is left to a sweep.
func (s *s3Store) abort(ctx context.Context, client *minio.Core, note string, u upload) {
	err := client.AbortMultipartUpload(ctx, s.bucket, u.Key, u.ID)
	if err == nil || minio.ToErrorResponse(err).Code == minio.NoSuchUpload {
		_ = client.RemoveObject(ctx, s.bucket, note, minio.RemoveObjectOptions{})
	}
}

func (s *s3Store) sweep(ctx context.Context, before time.Time) error {
	client, err := s.connect("")
	if err != nil {
		return err
	}
	for note, err := range s.objects(ctx, client, minio.ListObjectsOptions{Prefix: s.key(TempPrefix)}) {
		if err != nil {
			return err
		}
		if !note.LastModified.Before(before) {
			continue
		}
		text, _, _, err := client.GetObject(ctx, s.bucket, note.Key, minio.GetObjectOptions{})
		if err != nil {
			continue
		}
		var u upload
		err = json.NewDecoder(io.LimitReader(text, bufferSize)).Decode(&u)
		text.Close()
		// Without an id, the request to abort would be one to delete the key.
		if err == nil && u.ID != "" {
			s.abort(ctx, client, note.Key, u)
		}
	}
	return nil
}
