package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"golang.org/x/sync/errgroup"
)

// unfinished returns the temporary files and the uploads in parts that a store holds.
func unfinished(t *testing.T, f *Folder) (found []string) {
	t.Helper()
	entries, err := f.store.list(t.Context(), "")
	if ignoreMissing(err) != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		if isTemp(entry.Name) {
			found = append(found, entry.Name)
		}
	}
	if s, ok := f.store.(*s3Store); ok {
		uploads, err := s.client.Load().ListMultipartUploads(t.Context(), &s3.ListMultipartUploadsInput{Bucket: &s.bucket, Prefix: new(s.prefix(""))})
		must(t, err)
		for _, upload := range uploads.Uploads {
			found = append(found, *upload.Key)
		}
	}
	return found
}

// startWrite leaves a large write in progress, and returns a function that finishes it.
func startWrite(t *testing.T, f *Folder, name string) (finish func() error) {
	t.Helper()
	halfway, goOn, ended := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	go func() {
		_, err := f.Write(t.Context(), name, func(w io.Writer) error {
			if _, err := w.Write(noise(large)); err != nil {
				return err
			}
			close(halfway)
			select {
			case <-goOn:
			case <-t.Context().Done():
			}
			return nil
		})
		ended <- err
	}()
	select {
	case <-halfway:
	case err := <-ended:
		t.Fatal(err)
	}
	return func() error {
		close(goOn)
		return <-ended
	}
}

func TestWriteInProgressIsUnseen(t *testing.T) {
	eachStore(t, func(t *testing.T, f *Folder) {
		mustWrite(t, f, "old", []byte("old"))
		finishOld, finishNew := startWrite(t, f, "old"), startWrite(t, f, "dir/new")
		wantList(t, f, "", Entry{Name: "old", Size: 3})
		wantFile(t, f, "old", []byte("old"))
		_, err := f.Stat(t.Context(), "dir/new")
		wantError(t, err, fs.ErrNotExist)

		if err := errors.Join(finishOld(), finishNew()); err != nil {
			t.Fatal(err)
		}
		wantList(t, f, "", Entry{Name: "dir", IsDir: true}, Entry{Name: "old", Size: large})
		if left := unfinished(t, f); left != nil {
			t.Errorf("left behind: %q", left)
		}
	})
}

func TestFailedWriteLeavesNothing(t *testing.T) {
	errOwn := errors.New("the caller's own")
	eachStore(t, func(t *testing.T, f *Folder) {
		mustWrite(t, f, "old", []byte("old"))
		for _, size := range []int{0, 10, large} {
			for _, name := range []string{"old", "dir/new"} {
				for _, want := range []error{errOwn, context.Canceled} {
					ctx, cancel := context.WithCancel(t.Context())
					_, err := f.Write(ctx, name, func(w io.Writer) error {
						_, _ = w.Write(noise(size))
						if errors.Is(want, errOwn) {
							return errOwn
						}
						cancel()
						return nil
					})
					cancel()
					wantError(t, err, want, f.URL(name))
				}
			}
		}
		func() {
			defer func() { _ = recover() }()
			_, _ = f.Write(t.Context(), "old", func(w io.Writer) error {
				_, _ = w.Write(noise(large))
				panic("the caller's own")
			})
		}()
		eventually(t, "nothing is left", func() bool { return unfinished(t, f) == nil })
		wantList(t, f, "", Entry{Name: "old", Size: 3})
		wantFile(t, f, "old", []byte("old"))
	})
}

func TestSomethingInTheWay(t *testing.T) {
	for _, kind := range []string{"file", "hdfs"} { // S3 lets a key stand beside a prefix
		t.Run(kind, func(t *testing.T) {
			f := mustOpen(t, newURL(t, kind))
			mustWrite(t, f, "dir/file", []byte("kept"))
			for _, name := range []string{"dir/file/below", "dir/file/far/below"} {
				wantError(t, everyCall(f, name)["write"](t.Context()), nil, f.URL(name), "in the way")
			}
			for _, op := range []string{"write", "read", "remove"} {
				wantError(t, everyCall(f, "dir")[op](t.Context()), fs.ErrInvalid, "name a file")
			}
			wantFile(t, f, "dir/file", []byte("kept"))
			if left := unfinished(t, f); left != nil {
				t.Errorf("left behind: %q", left)
			}
		})
	}
}

func TestReadersSeeOneVersion(t *testing.T) {
	eachStore(t, func(t *testing.T, f *Folder) {
		versions := [][]byte{bytes.Repeat([]byte("a"), 100), bytes.Repeat([]byte("b"), 3*bufferSize), nil}
		mustWrite(t, f, "f", versions[0])
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		var readers errgroup.Group
		for range 3 {
			readers.Go(func() error {
				for ctx.Err() == nil {
					// HDFS drops a replaced file's blocks, so a read may fail; it may not lie.
					got, err := readRange(ctx, f, "f", 0, -1)
					if errors.Is(err, fs.ErrNotExist) || err == nil && len(got) > 0 && !bytes.Equal(got, versions[0]) && !bytes.Equal(got, versions[1]) {
						return fmt.Errorf("read %d bytes %.10q, error %w", len(got), got, err)
					}
				}
				return nil
			})
		}
		for i := range 60 {
			mustWrite(t, f, "f", versions[i%len(versions)])
		}
		stop()
		if err := readers.Wait(); err != nil {
			t.Error(err)
		}
	})
}

// A write that has stalled stands in for one whose process died.
func TestSweep(t *testing.T) {
	eachStore(t, func(t *testing.T, f *Folder) {
		mustWrite(t, f, "kept", []byte("kept"))
		var foreign []string
		if s, ok := f.store.(*s3Store); ok {
			foreign = []string{s.key("foreign")}
			if _, err := s.client.Load().CreateMultipartUpload(t.Context(), &s3.CreateMultipartUploadInput{Bucket: &s.bucket, Key: &foreign[0]}); err != nil {
				t.Fatal(err)
			}
		}
		finish := startWrite(t, f, "dir/stalled")
		before := unfinished(t, f)

		other := mustOpen(t, f.URL(""))
		mustWrite(t, other, "kept", []byte("kept")) // and sweeps
		if after := unfinished(t, f); len(after) != len(before) || len(after) == len(foreign) {
			t.Fatalf("a fresh write had %q, and after a sweep %q", before, after)
		}

		if err := other.store.sweep(t.Context(), time.Now().Add(time.Hour)); err != nil {
			t.Fatal(err)
		}
		if left := unfinished(t, f); fmt.Sprint(left) != fmt.Sprint(foreign) {
			t.Errorf("the sweep left %q, want %q", left, foreign)
		}
		wantError(t, finish(), nil)
		wantList(t, f, "", Entry{Name: "kept", Size: 4})
	})
}

func TestWriteMemory(t *testing.T) {
	eachStore(t, func(t *testing.T, f *Folder) {
		measure := func() (stats runtime.MemStats) {
			runtime.GC()
			runtime.ReadMemStats(&stats)
			return stats
		}
		mustWrite(t, f, "first", nil)
		chunk := noise(1 << 20)

		before := measure()
		mustWrite(t, f, "small", chunk[:2000])
		if used := measure().TotalAlloc - before.TotalAlloc; used > 1<<20 {
			t.Errorf("a small file allocated %d bytes", used)
		}

		_, err := f.Write(t.Context(), "large", func(w io.Writer) error {
			for range 64 {
				if _, err := w.Write(chunk); err != nil {
					return err
				}
			}
			if held := int64(measure().HeapAlloc) - int64(before.HeapAlloc); held > 24<<20 {
				t.Errorf("after 64 MiB the write holds %d bytes", held)
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	})
}
