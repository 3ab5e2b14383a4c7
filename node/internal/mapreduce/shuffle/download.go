package shuffle

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/mapreduce/extsort"
)

// stallTimeout allows for a disk that a thousand reduces read at once.
const stallTimeout = 30 * time.Second

var errStalled = fmt.Errorf("it sent nothing for %s", stallTimeout)

// A download copies what a source has into one file.
type download struct {
	*source
	client *http.Client
	path   string
	file   *os.File
	size   int64 // of the partitions that have arrived whole
	// diskErr is why the file could not be written, which is not the source's fault.
	diskErr error
}

// download returns its file even with an error, for the caller to remove.
func (f *Fetcher) download(ctx context.Context, owner *syscall.Credential, s *source) (*File, error) {
	file := f.Store.input(s.wanted[0].attempt.ID().Task.Job)
	open, err := file.create(owner)
	if err != nil {
		return nil, err
	}
	d := &download{source: s, client: f.Client, path: file.Path(), file: open}
	return file, errors.Join(d.fetchAll(ctx, f.Patience), open.Close())
}

// fetchAll requests the remaining partitions until all have arrived. It gives up when none has
// arrived for as long as patience, or when a request stalls.
func (d *download) fetchAll(ctx context.Context, patience time.Duration) error {
	delays := &backoff.ExponentialBackOff{InitialInterval: patience / 50, MaxInterval: patience / 5, Multiplier: 2, RandomizationFactor: 0.5}
	var giveUp time.Time
	for {
		left := len(d.wanted)
		err := d.request(ctx)
		if giveUp.IsZero() || len(d.wanted) < left {
			giveUp = time.Now().Add(patience)
		}
		switch {
		case err == nil, d.diskErr != nil:
			return d.diskErr
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, errStalled), time.Now().After(giveUp):
			return d.unfetched(slices.Concat(d.gone, d.wanted), err)
		}
		wait.For(ctx, delays.NextBackOff())
	}
}

func (d *download) request(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := time.AfterFunc(stallTimeout, func() { cancel(errStalled) })
	defer stall.Stop()

	body, err := proto.Marshal(&api.ShuffleRequest{Maps: attemptsOf(d.wanted), Partition: d.partition})
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, "https://"+d.address+Route, bytes.NewReader(body))
	if err != nil {
		return err
	}
	res, err := d.client.Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", d.address, res.Status)
	}
	return d.receive(stallReader{res.Body, stall})
}

func (d *download) receive(answer io.Reader) error {
	buffer := make([]byte, copyBytes)
	for len(d.wanted) > 0 {
		run := extsort.Run{Path: d.path, Offset: d.size}
		if err := binary.Read(answer, binary.BigEndian, &run.Length); err != nil {
			return err
		}
		if err := copyAll(&diskWriter{d, d.size}, answer, run.Length, buffer); err != nil {
			return err
		}
		d.size += max(run.Length, 0)
		d.resolveNext(run, run.Length >= 0)
	}
	return nil
}

// A diskWriter writes to a download's file from an offset. It overwrites what an interrupted
// transfer left there.
type diskWriter struct {
	*download
	offset int64
}

func (w *diskWriter) Write(p []byte) (n int, err error) {
	n, w.diskErr = w.file.WriteAt(p, w.offset)
	w.offset += int64(n)
	return n, w.diskErr
}

// A stallReader resets a timer on each read, so that the timer fires only if the data stops.
type stallReader struct {
	io.Reader
	stall *time.Timer
}

func (r stallReader) Read(p []byte) (int, error) {
	r.stall.Reset(stallTimeout)
	return r.Reader.Read(p)
}
