package fsshell

import (
	"bufio"
	"cmp"
	"errors"
	"io"

	"github.com/drover/drover/cluster/pkg/codec"
)

// previewBytes is how much -head and -tail show.
const previewBytes = 1024

func (s *shell) cat(args []string) error {
	return s.each(s.gather(args, s.existing), func(i item) error { return s.copyRange(s.stdout, i, 0, -1) })
}

func (s *shell) head(args []string) error {
	return s.each(s.gather(args, s.existing), func(i item) error { return s.copyRange(s.stdout, i, 0, previewBytes) })
}

func (s *shell) tail(args []string) error {
	return s.each(s.gather(args, s.existing), func(i item) error { return s.copyRange(s.stdout, i, max(i.Size-previewBytes, 0), -1) })
}

func (s *shell) open(i item, offset, length int64) (io.ReadCloser, error) {
	if i.IsDir {
		return nil, i.fail(isDir)
	} else if err := s.checkEncryption(i, false); err != nil {
		return nil, err
	}
	return i.root.Read(s.ctx, i.name, offset, length)
}

func (s *shell) copyRange(to io.Writer, i item, offset, length int64) error {
	content, err := s.open(i, offset, length)
	if err != nil {
		return err
	}
	defer content.Close()
	return plainCopy(to, content)
}

// plainCopy is io.Copy without bufio.Writer's ReadFrom. That would record a read error as a
// write error, and refuse all further output.
func plainCopy(to io.Writer, from io.Reader) error {
	_, err := io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from})
	return err
}

func (s *shell) text(args []string) error {
	return s.each(s.gather(args, s.existing), func(i item) error {
		content, err := s.open(i, 0, -1)
		if err != nil {
			return err
		}
		defer content.Close()
		plain, err := decode(i.Name, bufio.NewReader(content))
		if err == nil {
			err = plainCopy(s.stdout, plain)
		}
		if err != nil {
			return i.fail(err.Error())
		}
		return nil
	})
}

// decode knows a format by its suffix, or else by its first bytes.
func decode(name string, content *bufio.Reader) (io.Reader, error) {
	start, err := content.Peek(codec.MagicBytes)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if format := cmp.Or(codec.ByName(name), codec.ByContent(start)); format != nil && len(start) > 0 {
		return format.NewReader(content), nil
	}
	return content, nil
}
