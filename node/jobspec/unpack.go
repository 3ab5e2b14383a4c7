package jobspec

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/drover/drover/fsm/model"
)

// Unpack writes a job's files into dir, which must exist. r yields the data of
// the spec's file chunks, in order.
//
// The archive is not trusted: nothing is written outside dir, nothing is
// overwritten, and only the executable bit of a mode is kept. Links in it can
// combine to point anywhere, so a privileged caller must not follow them. After
// an error, dir may hold some of the files.
func Unpack(r io.Reader, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return fmt.Errorf("unpack the job's files: %w", err)
	}
	defer root.Close()

	archive := tar.NewReader(r)
	room := int64(model.MaxFilesBytes)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("unpack the job's files: %w", err)
		}
		// A sparse entry can be far larger than the archive that holds it.
		if room -= max(header.Size, 0); room < 0 {
			return errFilesTooLarge
		}
		if err := unpackEntry(root, header, archive); err != nil {
			return fmt.Errorf("unpack %q: %w", header.Name, err)
		}
	}
}

func unpackEntry(root *os.Root, header *tar.Header, content io.Reader) error {
	switch header.Typeflag {
	case tar.TypeDir:
		return root.Mkdir(header.Name, 0o755)
	case tar.TypeSymlink:
		if !linkStaysInside(header.Name, header.Linkname) {
			return fmt.Errorf("it is a link to %q, outside its folder", header.Linkname)
		}
		return root.Symlink(header.Linkname, header.Name)
	case tar.TypeReg:
		f, err := root.OpenFile(header.Name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode(header.FileInfo().Mode()))
		if err != nil {
			return err
		}
		_, err = io.Copy(f, content)
		return errors.Join(err, f.Close())
	}
	return errors.New("it is not a file, a folder or a symbolic link")
}
