package jobspec

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover/drover/fsm/model"
)

var errFilesTooLarge = fmt.Errorf("the job's files pass the limit of %s: ship fewer, and keep large ones where the trackers can read them", size(model.MaxFilesBytes))

// SetFiles ships files and folders with the job, each under its base name.
// With no paths, it ships nothing.
//
// The chunks depend only on names, contents and the owner's executable bit. A
// path that is a symbolic link is followed. A link inside a folder stays a
// link, and must not point out of that folder.
func (j *Job) SetFiles(paths ...string) error {
	if len(paths) == 0 {
		j.Chunks = slices.DeleteFunc(j.Chunks, func(c *model.Chunk) bool { return !holdsItems(c) })
		j.Spec.Files = nil
		return nil
	}
	sources, err := nameSources(paths)
	if err != nil {
		return err
	}
	var out fileChunks
	archive := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(sources)) {
		if err := pack(archive, name, sources[name]); err != nil {
			return err
		}
	}
	if err := archive.Close(); err != nil {
		return err
	}
	j.Spec.Files = j.replaceChunks(out.chunks)
	return nil
}

// A source is a file, folder or link on the submitter's disk.
type source struct {
	path string
	info fs.FileInfo
}

// nameSources finds the name under which each path is shipped.
func nameSources(paths []string) (map[string]source, error) {
	sources := make(map[string]source)
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, cannotShip(path, err)
		}
		absolute, err := filepath.Abs(path) // so that "." has a name
		if err != nil {
			return nil, cannotShip(path, err)
		}
		name := filepath.Base(absolute)
		if !filepath.IsLocal(name) {
			return nil, cannotShip(path, errors.New("it is the root folder: name the files that the job needs"))
		}
		if other, ok := sources[name]; ok && !os.SameFile(info, other.info) {
			return nil, fmt.Errorf("%q and %q would both be shipped as %q: rename one, or ship a folder that holds both", other.path, path, name)
		}
		sources[name] = source{path, info}
	}
	return sources, nil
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
		if err := pack(archive, name+"/"+child.Name(), source{path, info}); err != nil {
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
		header.Mode = int64(fileMode(src.info.Mode()))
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
		return errFilesTooLarge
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
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err // It would repeat the path, unquoted.
	}
	return fmt.Errorf("cannot ship %q: %w", path, err)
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

// fileChunks cuts what is written to it into chunks, within the limit of one job.
type fileChunks struct {
	chunks []*model.Chunk
	bytes  int
}

func (c *fileChunks) Write(p []byte) (int, error) {
	if c.bytes+len(p) > model.MaxFilesBytes {
		return 0, errFilesTooLarge
	}
	for rest := p; len(rest) > 0; {
		if c.bytes%chunkCapacity == 0 {
			c.chunks = append(c.chunks, &model.Chunk{Data: make([]byte, 0, chunkCapacity)})
		}
		last := c.chunks[len(c.chunks)-1]
		n := min(len(rest), chunkCapacity-len(last.Data))
		last.Data, rest = append(last.Data, rest[:n]...), rest[n:]
		c.bytes += n
	}
	return len(p), nil
}
