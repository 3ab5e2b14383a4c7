package streaming

import (
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"

	"github.com/drover/drover/node/internal/mapreduce/jobconf"
)

// compress returns a writer in a codec. Closing it leaves the file open.
func compress(file io.Writer, codec jobconf.Codec) (io.WriteCloser, error) {
	switch codec {
	case jobconf.Gzip:
		return gzip.NewWriter(file), nil
	case jobconf.Deflate:
		return zlib.NewWriter(file), nil
	case jobconf.Zstd:
		return zstd.NewWriter(file, zstd.WithEncoderConcurrency(1), zstd.WithZeroFrames(true))
	default:
		return plain{file}, nil
	}
}

type plain struct{ io.Writer }

func (plain) Close() error { return nil }
