package attach

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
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

// Place puts the sealed attachments of dir in an attempt's working directory. All folders are the
// attempt's own, so what it adds, removes or replaces reaches no other. If share is set, the read-only files
// are linked, and returned. All others are copied. After an error, cwd may hold some files.
func Place(dir, cwd string, share bool) (Shared, error) {
	shared := Shared{dir: dir}
	sealed, err := os.ReadFile(dir + digestSuffix)
	var digest []byte
	if err == nil {
		digest, err = walk(dir, func(name string, info fs.FileInfo) error {
			from, to := filepath.Join(dir, name), filepath.Join(cwd, name)
			switch mode := info.Mode(); {
			case name == ".":
				return nil
			case share && mode.IsRegular() && mode&writeBits == 0:
				shared.files = append(shared.files, sharedFile{name, mode, info.Size(), info.ModTime()})
				return os.Link(from, to)
			default:
				return copyEntry(from, to, info)
			}
		})
	}
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) || err == nil && !bytes.Equal(digest, sealed) {
		err = ErrChanged
	}
	return shared, err
}

// Shared lists the files that an attempt has in common with others, as they were when it got them.
type Shared struct {
	dir   string
	files []sharedFile
}

type sharedFile struct {
	name    string
	mode    fs.FileMode
	size    int64
	modTime time.Time
}

// Changed returns the name of a file that has been written to, or that its owner may no longer read or
// execute, or "" if there is none. An added permission, as from chmod +x, spoils no attempt's result.
//
// It looks in the sealed folder, since the attempt may have removed or replaced its own link. It cannot go by
// a file's ctime, which changes whenever any attempt's link is made or removed.
func (s Shared) Changed() string {
	for _, f := range s.files {
		now, err := os.Lstat(filepath.Join(s.dir, f.name))
		if err != nil || now.Size() != f.size || !now.ModTime().Equal(f.modTime) || f.mode&^now.Mode()&ownerBits != 0 {
			return f.name
		}
	}
	return ""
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
