package attach

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/drover/drover/cluster/pkg/fileutil"
)

// Unpack writes one of Drover's own tar archives into dir, which must exist: the data of
// a job's file chunks, in order, or the FILES stream of an attempt.
//
// The archive is not trusted: nothing is written outside dir, nothing is overwritten, no
// file is larger than its part of the archive, and only the executable bits of a mode are
// kept. Its links may point anywhere, so a privileged caller must not follow them. After
// an error, dir may hold some of the files.
func Unpack(r io.Reader, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return fmt.Errorf("unpack the files: %w", err)
	}
	folders := openFolders{{root: root}}
	defer func() { folders.closeDownTo(0) }()
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return fmt.Errorf("unpack the files: %w", err)
		}
		if err := unpackEntry(&folders, header, archive); err != nil {
			return fmt.Errorf("unpack %.200q: %w", header.Name, fileutil.WithoutPath(err))
		}
	}
}

// openFolders are the folders from the top of an archive down to that of the last entry. The next entry is
// usually in one of them, and so costs the same few system calls at any depth.
type openFolders []openFolder

type openFolder struct {
	prefix string // how the names in it begin
	root   *os.Root
}

// enter returns the folder of a clean name, and the name within that.
func (f *openFolders) enter(name string) (*os.Root, string, error) {
	if !filepath.IsLocal(name) {
		return (*f)[0].root, name, nil // which refuses it
	}
	prefix, base := path.Split(name)
	for !strings.HasPrefix(prefix, (*f)[len(*f)-1].prefix) {
		f.closeDownTo(len(*f) - 1)
	}
	last := (*f)[len(*f)-1]
	if last.prefix == prefix {
		return last.root, base, nil
	}
	root, err := last.root.OpenRoot(prefix[len(last.prefix):])
	if err == nil {
		*f = append(*f, openFolder{prefix, root})
	}
	return root, base, err
}

// closeDownTo closes all but the first n folders.
func (f *openFolders) closeDownTo(n int) {
	for _, folder := range (*f)[n:] {
		folder.root.Close()
	}
	*f = (*f)[:n]
}

func unpackEntry(folders *openFolders, header *tar.Header, content io.Reader) error {
	switch root, name, err := folders.enter(path.Clean(header.Name)); {
	case err != nil:
		return err
	case header.Typeflag == tar.TypeDir:
		return root.Mkdir(name, fs.ModePerm)
	case header.Typeflag == tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	case header.Typeflag == tar.TypeReg && !isSparse(header):
		f, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666|header.FileInfo().Mode()&0o111)
		if err != nil {
			return err
		}
		_, err = io.Copy(f, content)
		return cmp.Or(err, f.Close())
	}
	return errors.New("it is not a plain file, a folder or a symbolic link")
}

// isSparse finds the entries that package tar would fill out with any number of zeros.
func isSparse(header *tar.Header) bool {
	for key := range header.PAXRecords {
		if strings.HasPrefix(key, "GNU.sparse.") {
			return true
		}
	}
	return false
}
