package codec

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"
)

func TestOnlyAWholeFileIsRead(t *testing.T) {
	text := strings.Repeat("a line\n", 100)
	for name, newWriter := range map[string]func(io.Writer) (io.WriteCloser, error){
		"a.GZ":      func(w io.Writer) (io.WriteCloser, error) { return gzip.NewWriterLevel(w, gzip.BestSpeed) },
		"a.deflate": func(w io.Writer) (io.WriteCloser, error) { return zlib.NewWriterLevel(w, zlib.BestSpeed) },
		"a.xz":      func(w io.Writer) (io.WriteCloser, error) { return xz.NewWriter(w) },
		"a.zst":     func(w io.Writer) (io.WriteCloser, error) { return zstd.NewWriter(w) },
	} {
		var packed bytes.Buffer
		w, err := newWriter(&packed)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := io.WriteString(w, text); errors.Join(err, w.Close()) != nil {
			t.Fatal("cannot write", name)
		}
		format, one := ByName(name), packed.String()
		read := func(file string) ([]byte, error) { return io.ReadAll(format.NewReader(strings.NewReader(file))) }
		if got, err := read(one + one); err != nil || string(got) != text+text {
			t.Errorf("two streams of %s give %d bytes, %v", name, len(got), err)
		}
		if found := ByContent(packed.Bytes()); found != format && name != "a.deflate" {
			t.Errorf("%s is taken for %v", name, found)
		}
		if _, err := read(one + "and more than that"); err == nil {
			t.Errorf("%s is read with text after it", name)
		}
		for size := range 2 * len(one) {
			if got, err := read((one + one)[:size]); err == nil && size != len(one) {
				t.Errorf("%s, cut to %d of twice %d bytes, gives %d bytes and no error", name, size, len(one), len(got))
			}
		}
	}
}

func TestTextIsNoFormat(t *testing.T) {
	for _, text := range []string{"", "BZh9 is a word", "PK,name", "SEQ\tid", "PAR1\t5", "Obj\n"} {
		if format := ByContent([]byte(text)); format != nil {
			t.Errorf("%q is taken for %s", text, format.Name)
		}
	}
	for _, name := range []string{"part-00000", "a.", "a.gz/b", "a.txt"} {
		if format := ByName(name); format != nil {
			t.Errorf("%q is taken for %s", name, format.Name)
		}
	}
}
