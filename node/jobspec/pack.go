package jobspec

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/drover/drover/cluster/pkg/fileutil"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/validate"
)

// A source is a file, folder or link on the submitter's disk.
type source struct {
	path string
	info fs.FileInfo
	// executable marks all files at or below it as executable, whatever their modes.
	executable bool
}

// pack writes src, and all that is below it, under a name.
func pack(archive *tar.Writer, name string, src source) error {
	children, err := packEntry(archive, name, src)
	if err != nil {
		return cannotShip(src.path, err)
	}
	for _, child := range children {
		// filepath.Join would drop a "link/.." that the kernel resolves otherwise.
		path := strings.TrimSuffix(src.path, "/") + "/" + child.Name()
		info, err := child.Info()
		if err != nil {
			return cannotShip(path, err)
		}
		if err := pack(archive, name+"/"+child.Name(), source{path, info, src.executable}); err != nil {
			return err
		}
	}
	return nil
}

// packEntry writes src alone. For a folder, it returns the contents by name.
func packEntry(archive *tar.Writer, name string, src source) ([]fs.DirEntry, error) {
	// The GNU format takes names of any length and any bytes.
	header := &tar.Header{Name: name, Mode: 0o755, Format: tar.FormatGNU}
	switch src.info.Mode().Type() {
	case 0:
		header.Typeflag, header.Size = tar.TypeReg, src.info.Size()
		if !src.executable {
			header.Mode = int64(fileMode(src.info.Mode()))
		}
		return nil, packFile(archive, header, src.path)
	case fs.ModeDir:
		header.Typeflag = tar.TypeDir
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		return os.ReadDir(src.path)
	case fs.ModeSymlink:
		target, err := os.Readlink(src.path)
		if err != nil {
			return nil, err
		}
		if !linkStaysInside(name, target) {
			return nil, fmt.Errorf("it is a link to %q, which trackers may not have: make it a relative link within the shipped folder, or a copy", target)
		}
		header.Typeflag, header.Linkname = tar.TypeSymlink, target
		return nil, archive.WriteHeader(header)
	}
	return nil, errors.New("it is a pipe, socket or device: ship only files and folders")
}

func packFile(archive *tar.Writer, header *tar.Header, path string) error {
	if header.Size > model.MaxFilesBytes {
		return validate.ErrFilesTooLarge
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := archive.WriteHeader(header); err != nil {
		return err
	}
	n, err := io.Copy(archive, f)
	if errors.Is(err, tar.ErrWriteTooLong) || (err == nil && n != header.Size) {
		return errors.New("its size changed while it was read: wait until it is complete, or ship a copy")
	}
	return err
}

func cannotShip(path string, err error) error {
	return fmt.Errorf("cannot ship %q: %w", path, fileutil.WithoutPath(err))
}

// fileMode keeps nothing of a mode but whether its owner may execute.
func fileMode(mode fs.FileMode) fs.FileMode {
	if mode&0o100 != 0 {
		return 0o755
	}
	return 0o644
}

// linkStaysInside reports whether a link in the archive points, as written,
// within the top-level folder that holds it.
func linkStaysInside(name, target string) bool {
	_, below, ok := strings.Cut(filepath.Clean(name), "/")
	return ok && !filepath.IsAbs(target) && filepath.IsLocal(filepath.Join(filepath.Dir(below), target))
}

// fileChunks is a tar archive, cut into chunks, within the limit of one job.
type fileChunks struct {
	chunks []*model.Chunk
	bytes  int
}

// trailerBytes of zeros end a tar archive.
const trailerBytes = 1024

// add appends all of a source or, if it fails, nothing.
func (c *fileChunks) add(name string, src source) error {
	before := *c
	archive := tar.NewWriter(c)
	err := pack(archive, name, src)
	if err == nil {
		err = archive.Flush()
	}
	if err != nil {
		*c = before
		if used := c.bytes % chunkCapacity; used > 0 {
			last := c.chunks[len(c.chunks)-1]
			last.Data = last.Data[:used]
		}
	}
	return err
}

func (c *fileChunks) finish() []*model.Chunk {
	c.append(make([]byte, trailerBytes))
	return c.chunks
}

func (c *fileChunks) Write(p []byte) (int, error) {
	if c.bytes+len(p)+trailerBytes > model.MaxFilesBytes {
		return 0, validate.ErrFilesTooLarge
	}
	c.append(p)
	return len(p), nil
}

func (c *fileChunks) append(p []byte) {
	for rest := p; len(rest) > 0; {
		if c.bytes%chunkCapacity == 0 {
			c.chunks = append(c.chunks, &model.Chunk{Data: make([]byte, 0, chunkCapacity)})
		}
		last := c.chunks[len(c.chunks)-1]
		n := min(len(rest), chunkCapacity-len(last.Data))
		last.Data, rest = append(last.Data, rest[:n]...), rest[n:]
		c.bytes += n
	}
}
