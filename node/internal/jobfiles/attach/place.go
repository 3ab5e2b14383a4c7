package attach

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"
)

const (
	// maxCopiedBytes is the size of the largest attachment that is copied for each attempt. The
	// files of a larger one are shared through hard links.
	maxCopiedBytes = 64 << 20
	digestSuffix   = ".digest"
	writeBits      = 0o222
	ownerBits      = 0o700
)

// ErrChanged means that a task has changed a shared file, so the attachments must be prepared again.
var ErrChanged = errors.New("a task has changed the job's files on this tracker")

// ErrLargeCopy marks a failure to copy a file of a large attachment.
var ErrLargeCopy = errors.New("cannot copy the job's large files for an attempt")

// Seal makes the attachments in dir ready for Place. It makes the files that will be shared read-only.
// Since that stops neither root nor chmod, it also stores a digest of all files' metadata beside dir.
func Seal(dir string) error {
	attachments, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, a := range attachments {
		if err := protectIfLarge(filepath.Join(dir, a.Name())); err != nil {
			return err
		}
	}
	digest, err := walk(dir, func(string, fs.FileInfo) error { return nil })
	if err != nil {
		return err
	}
	return os.WriteFile(dir+digestSuffix, digest, 0o600)
}

func protectIfLarge(attachment string) error {
	var size int64
	modes := map[string]fs.FileMode{}
	if _, err := walk(attachment, func(name string, info fs.FileInfo) error {
		if info.Mode().IsRegular() {
			size += info.Size()
			modes[name] = info.Mode()
		}
		return nil
	}); err != nil || size <= maxCopiedBytes {
		return err
	}
	for name, mode := range modes {
		if err := os.Chmod(filepath.Join(attachment, name), mode&^writeBits); err != nil {
			return err
		}
	}
	return nil
}

// An entry is a file, link or folder, with its name within a sealed folder.
type entry struct {
	name string
	fs.FileInfo
}

// Place puts the sealed attachments of dir in an attempt's working directory. All folders are the
// attempt's own, so what it adds, removes or replaces reaches no other. If share is set, the read-only files
// are linked as far as they can be watched, the largest first. All others are copied.
//
// The caller must close the result. After an error, cwd may hold some files.
func Place(dir, cwd string, share bool) (*Shared, error) {
	shared, err := place(dir, cwd, share)
	if err == nil {
		return shared, nil
	}
	shared.Close()
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) {
		err = ErrChanged
	}
	return nil, err
}

func place(dir, cwd string, share bool) (*Shared, error) {
	var readOnly []entry
	digest, err := walk(dir, func(name string, info fs.FileInfo) error {
		switch mode := info.Mode(); {
		case name == ".":
			return nil
		case mode.IsRegular() && mode&writeBits == 0:
			readOnly = append(readOnly, entry{name, info})
			return nil
		default:
			return copyEntry(filepath.Join(dir, name), filepath.Join(cwd, name), info)
		}
	})
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(readOnly, func(a, b entry) int { return cmp.Compare(b.Size(), a.Size()) })
	var shared *Shared
	if share && len(readOnly) > 0 {
		if shared, err = linkFiles(dir, cwd, readOnly); err != nil {
			return shared, err
		}
		readOnly = readOnly[len(shared.files):]
	}
	for _, f := range readOnly {
		if err := copyFile(filepath.Join(dir, f.name), filepath.Join(cwd, f.name), f); err != nil {
			return shared, fmt.Errorf("%w: %w", ErrLargeCopy, err)
		}
	}
	// This comes last, since the digest is gone if a task has written to any file before we had it.
	sealed, err := os.ReadFile(dir + digestSuffix)
	if err == nil && !bytes.Equal(digest, sealed) {
		err = ErrChanged
	}
	return shared, err
}

func copyEntry(from, to string, info fs.FileInfo) error {
	switch mode := info.Mode(); {
	case mode.IsDir():
		return os.Mkdir(to, 0o755)
	case mode.Type() == fs.ModeSymlink:
		target, err := os.Readlink(from)
		if err != nil {
			return err
		}
		return os.Symlink(target, to)
	case mode.IsRegular():
		return copyFile(from, to, info)
	default:
		return ErrChanged
	}
}

func copyFile(from, to string, info fs.FileInfo) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, info.Mode()|0o200)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close(), os.Chtimes(to, time.Time{}, info.ModTime()))
}

// walk visits top and all below it, by their names within top, and returns a digest of their metadata.
func walk(top string, visit func(name string, info fs.FileInfo) error) ([]byte, error) {
	digest := sha256.New()
	err := filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		name, err := filepath.Rel(top, path)
		if err != nil {
			return err
		}
		fmt.Fprintf(digest, "%q %o %d %d\n", name, info.Mode(), info.Size(), info.ModTime().UnixNano())
		return visit(name, info)
	})
	return digest.Sum(nil), err
}
