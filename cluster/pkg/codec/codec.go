// Package codec reads compressed text, and knows the other formats that must not be taken for text.
package codec

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

// A Format is a kind of file that is not plain text.
type Format struct {
	Name string
	// Suffix is how the names of such files end, in lower case.
	Suffix string
	// magic is how they begin, if no text does.
	magic []string
	// open starts on a stream. It takes no bytes past the stream's end, or else reads all that follow too.
	open func(*bufio.Reader) (io.Reader, error)
}

// MagicBytes is how much of a file's start ByContent looks at.
const MagicBytes = 10

var formats = []*Format{
	{"gzip", ".gz", []string{"\x1f\x8b\x08"}, func(r *bufio.Reader) (io.Reader, error) { return gzip.NewReader(r) }},
	{"zlib", ".deflate", nil, func(r *bufio.Reader) (io.Reader, error) { return zlib.NewReader(r) }},
	{"bzip2", ".bz2", []string{"BZh91AY&SY", "BZh11AY&SY"}, func(r *bufio.Reader) (io.Reader, error) { return bzip2.NewReader(r), nil }},
	{"xz", ".xz", []string{"\xfd7zXZ\x00"}, func(r *bufio.Reader) (io.Reader, error) { return xz.NewReader(bufio.NewReader(&xzFile{from: r})) }},
	{"zstd", ".zst", []string{"\x28\xb5\x2f\xfd"}, func(r *bufio.Reader) (io.Reader, error) {
		return zstd.NewReader(r, zstd.WithDecoderConcurrency(1)) // which has no goroutine to close
	}},

	{Name: "Snappy", Suffix: ".snappy", magic: []string{"\xff\x06\x00\x00sNaPpY"}},
	{Name: "LZ4", Suffix: ".lz4", magic: []string{"\x04\x22\x4d\x18"}},
	{Name: "LZO", Suffix: ".lzo", magic: []string{"\x89LZO\x00"}},
	{Name: "LZO", Suffix: ".lzo_deflate"},
	{Name: "LZMA", Suffix: ".lzma"},
	{Name: "lzip", Suffix: ".lz", magic: []string{"LZIP\x01"}},
	{Name: "compress", magic: []string{"\x1f\x9d\x90"}},
	{Name: "zip", Suffix: ".zip", magic: []string{"PK\x03\x04"}},
	{Name: "7z", Suffix: ".7z", magic: []string{"7z\xbc\xaf\x27\x1c"}},
	{Name: "RAR", Suffix: ".rar", magic: []string{"Rar!\x1a\x07"}},
	{Name: "tar", Suffix: ".tar"},
	{Name: "tar", Suffix: ".tgz"},
	{Name: "SequenceFile", magic: []string{"SEQ\x06"}},
	{Name: "Avro", Suffix: ".avro", magic: []string{"Obj\x01"}},
	{Name: "Parquet", Suffix: ".parquet", magic: []string{"PAR1\x15"}},
	{Name: "ORC", Suffix: ".orc"},
}

// ByName returns the format that a file's suffix stands for, in any letter case, or nil.
func ByName(name string) *Format {
	suffix := strings.ToLower(path.Ext(name))
	return find(func(f *Format) bool { return suffix != "" && f.Suffix == suffix })
}

// CheckName refuses a file whose name shows that it holds no text, not even when decompressed, such as a.tar.gz.
func CheckName(name string) error {
	format := ByName(name)
	if format != nil && format.open != nil {
		format = ByName(strings.TrimSuffix(name, path.Ext(name)))
	}
	if format == nil {
		return nil
	}
	return format.CheckReadable()
}

// ByContent returns the format of a file that begins with some bytes, or nil.
func ByContent(start []byte) *Format {
	text := string(start[:min(len(start), MagicBytes)])
	return find(func(f *Format) bool {
		return slices.ContainsFunc(f.magic, func(magic string) bool { return strings.HasPrefix(text, magic) })
	})
}

func find(matches func(*Format) bool) *Format {
	if i := slices.IndexFunc(formats, matches); i >= 0 {
		return formats[i]
	}
	return nil
}

// CheckReadable refuses a format that NewReader cannot read.
func (f *Format) CheckReadable() error {
	if f.open == nil {
		return fmt.Errorf("it is in the %s format, which Drover does not read: store it as text, plain or with gzip, zstd, xz or bzip2", f.Name)
	}
	return nil
}

// NewReader reads a file of one compressed stream or more. It fails for one that is cut short,
// or has anything else after them.
func (f *Format) NewReader(file io.Reader) io.Reader {
	return &reader{format: f, from: bufio.NewReaderSize(file, 256<<10)}
}

type reader struct {
	format *Format
	from   *bufio.Reader
	stream io.Reader // nil between streams
}

func (r *reader) Read(p []byte) (n int, err error) {
	if err := r.format.CheckReadable(); err != nil {
		return 0, err
	}
	if r.stream == nil {
		if _, err := r.from.Peek(1); err != nil {
			return 0, r.broken(err)
		}
		if r.stream, err = r.format.open(r.from); err != nil {
			r.stream = nil
			return 0, r.broken(err)
		}
	}
	switch n, err = r.stream.Read(p); {
	case errors.Is(err, io.EOF):
		r.stream = nil
		_, err = r.from.Peek(1)
	case err != nil:
		err = r.broken(err)
	}
	return n, err
}

func (r *reader) broken(err error) error {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return fmt.Errorf("it is not a whole %s file: %w", r.format.Name, err)
}

// An xzFile fails at its end unless a stream's footer comes last, but for padding. Package xz takes a file that is
// cut between two blocks for a whole one.
type xzFile struct {
	from io.Reader
	last [2]byte
}

func (f *xzFile) Read(p []byte) (int, error) {
	n, err := f.from.Read(p)
	data := bytes.TrimRight(p[:n], "\x00")
	for _, b := range data[max(len(data)-2, 0):] {
		f.last = [2]byte{f.last[1], b}
	}
	if errors.Is(err, io.EOF) && string(f.last[:]) != "YZ" {
		err = errors.New("it has no footer")
	}
	return n, err
}
