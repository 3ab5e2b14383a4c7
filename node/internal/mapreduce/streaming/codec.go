package streaming

import (
	"bufio"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"path"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"

	"github.com/drover/drover/node/internal/mapreduce/jobconf"
)

// A codec reads a kind of compressed file.
type codec struct {
	name string
	// open starts on a stream, and takes no bytes past its end.
	open func(*bufio.Reader) (io.Reader, error)
}

func codecOf(url string) (codec, bool) {
	switch path.Ext(url) {
	case string(jobconf.Gzip):
		return codec{"gzip", func(r *bufio.Reader) (io.Reader, error) { return gzip.NewReader(r) }}, true
	case string(jobconf.Deflate):
		return codec{"zlib", func(r *bufio.Reader) (io.Reader, error) { return zlib.NewReader(r) }}, true
	case ".bz2":
		return codec{"bzip2", func(r *bufio.Reader) (io.Reader, error) { return bzip2.NewReader(r), nil }}, true
	}
	return codec{}, false
}

// decompress reads a file of one compressed stream or more.
func (c codec) decompress(file io.Reader) io.Reader {
	from := bufio.NewReaderSize(file, blockBytes)
	broken := func(err error) error {
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		return fmt.Errorf("it is not a whole %s file: %w", c.name, err)
	}
	var stream io.Reader
	return readerFunc(func(p []byte) (n int, err error) {
		if stream == nil {
			if stream, err = c.open(from); err != nil {
				stream = nil
				return 0, broken(err)
			}
		}
		switch n, err = stream.Read(p); {
		case errors.Is(err, io.EOF):
			stream = nil
			_, err = from.Peek(1)
		case err != nil:
			err = broken(err)
		}
		return n, err
	})
}

// compress returns a writer in a codec. Closing it leaves the file open.
func compress(file io.Writer, codec jobconf.Codec) io.WriteCloser {
	switch codec {
	case jobconf.Gzip:
		return gzip.NewWriter(file)
	case jobconf.Deflate:
		return zlib.NewWriter(file)
	default:
		return plain{file}
	}
}

type plain struct{ io.Writer }

func (plain) Close() error { return nil }
