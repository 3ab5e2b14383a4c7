package attach

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/gzip"

	"github.com/drover/drover/fsm/model"
)

// unpack makes dir, and writes an archive's contents in it.
func unpack(ctx context.Context, packing model.Attachment_Packing, archive io.Reader, dir string, limit limits) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()

	t, source := newTree(ctx, root, limit), &errorReader{Reader: archive}
	switch packing {
	case model.Attachment_ZIP:
		err = unzip(t, source, filepath.Dir(dir))
	case model.Attachment_TAR_GZIP:
		err = untarGzip(t, source)
	default:
		err = untar(t, bufio.NewReader(source))
	}
	if err == nil {
		err = t.finish()
	}
	return cmp.Or(source.err, err) // A store that fails is no fault of the archive's.
}

// An errorReader remembers its read error, so that after a failed copy we can tell which side
// failed.
type errorReader struct {
	io.Reader
	err error
}

func (r *errorReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		r.err = err
	}
	return n, err
}

func corrupt(err error) error {
	return fmt.Errorf("it is corrupt, or not the kind of archive that its suffix says (%w): make it again", err)
}

func untarGzip(t *tree, archive io.Reader) error {
	plain, err := gzip.NewReader(archive)
	if err != nil {
		return corrupt(err)
	}
	if err := untar(t, plain); err != nil {
		return err
	}
	// The checksum comes after the padding that ends a tar.
	if _, err := io.CopyN(io.Discard, plain, t.left.bytes+1<<20); err == nil {
		return t.limit.exceeded()
	} else if !errors.Is(err, io.EOF) {
		return corrupt(err)
	}
	return nil
}

func untar(t *tree, plain io.Reader) error {
	archive := tar.NewReader(plain)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return corrupt(err)
		}
		m := member{name: header.Name, mode: header.FileInfo().Mode().Perm(), modTime: header.ModTime}
		switch header.Typeflag {
		case tar.TypeXGlobalHeader: // git archive notes the commit there
			m.name, m.mode = ".", fs.ModeDir
		case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
			m.size, m.content = header.Size, archive
		case tar.TypeDir:
			m.mode = fs.ModeDir
		case tar.TypeSymlink:
			m.mode, m.target = fs.ModeSymlink, header.Linkname
		case tar.TypeLink:
			m.target = header.Linkname
		default:
			m.mode = fs.ModeIrregular
		}
		if err := t.add(m); err != nil {
			return err
		}
	}
}

// unzip keeps a copy in spoolDir meanwhile, since a zip is read from its end.
func unzip(t *tree, source io.Reader, spoolDir string) error {
	spool, err := os.CreateTemp(spoolDir, ".zip-")
	if err != nil {
		return err
	}
	defer spool.Close()
	if err := os.Remove(spool.Name()); err != nil {
		return err
	}
	size, err := io.Copy(spool, source)
	if err != nil {
		return err
	}
	archive, err := zip.NewReader(spool, size)
	if err != nil {
		return corrupt(err)
	}
	room := uint64(t.limit.bytes)
	for _, file := range archive.File {
		if file.UncompressedSize64 > room || len(archive.File) > t.limit.entries {
			return t.limit.exceeded()
		}
		room -= file.UncompressedSize64
	}
	for _, file := range archive.File {
		if err := unzipFile(t, file); err != nil {
			return err
		}
	}
	return nil
}

func unzipFile(t *tree, file *zip.File) error {
	content, err := file.Open() // which fails a file that is longer than it says
	if err != nil {
		return corrupt(err)
	}
	defer content.Close()
	m := member{name: file.Name, mode: file.Mode(), modTime: file.Modified, size: int64(file.UncompressedSize64), content: content}
	if file.ExternalAttrs>>16 == 0 {
		m.mode |= 0o100 // A jar, or a zip from Windows, cannot say which files are programs.
	}
	if m.mode.Type() == fs.ModeSymlink {
		target, err := io.ReadAll(io.LimitReader(content, maxPathBytes+1))
		if err != nil {
			return corrupt(err)
		}
		m.target = string(target)
	}
	return t.add(m)
}
