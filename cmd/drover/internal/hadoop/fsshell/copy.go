package fsshell

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/drover/drover/node/storage"
)

const (
	// maxLinkDepth ends the copy of a directory that holds a link to itself.
	maxLinkDepth = 4
	copyTries    = 3
)

// cutDestination takes the last of several arguments. With only one, it is ".".
func cutDestination(args []string) (sources []string, destination string) {
	if len(args) == 1 {
		return args, "."
	}
	return args[:len(args)-1], args[len(args)-1]
}

func (s *shell) destination(typed string) (item, error) {
	items, err := s.expand(typed)
	if err != nil {
		return item{}, err
	} else if len(items) > 1 {
		return item{}, item{shown: typed}.fail("Too many matches")
	}
	return items[0], nil
}

func (s *shell) put(args []string) error {
	sources, typed := cutDestination(args)
	to, err := s.destination(typed)
	if err != nil {
		return err
	}
	if slices.Equal(sources, []string{"-"}) {
		if err := cmp.Or(s.checkFree(to), s.checkParent(to)); err != nil {
			return err
		}
		return s.write(to, func(w io.Writer) error { return plainCopy(w, s.stdin) })
	}
	return s.copyAll(s.gather(sources, func(typed string) ([]item, error) {
		// The user's shell has expanded patterns already, so a name that exists is taken
		// literally.
		if i, err := s.literal(typed, localFS); err != nil || i.exists {
			return []item{i}, err
		}
		return s.glob(typed, localFS)
	}), to, typed)
}

func (s *shell) get(args []string) error {
	sources, typed := cutDestination(args)
	to, err := s.literal(typed, localFS)
	if err != nil {
		return err
	}
	return s.copyAll(s.gather(sources, s.existing), to, typed)
}

func (s *shell) cp(args []string) error {
	sources, typed := cutDestination(args)
	to, err := s.destination(typed)
	if err != nil {
		return err
	}
	return s.copyAll(s.gather(sources, s.existing), to, typed)
}

// transfer finds where each source goes: into a destination that is a directory, or
// else, if it is the only one, in its place.
func (s *shell) transfer(sources []item, to item, typed string, do func(from, target item) error) error {
	// In S3, a slash is all that it takes to make a directory.
	into := to.IsDir || !to.exists && to.in("s3") && strings.HasSuffix(typed, "/")
	several := len(sources)+s.failures > 1 // those that were not found count too
	switch {
	case into:
	case several && !to.exists:
		return to.fail(notFound)
	case several:
		return to.fail(notDir)
	case !to.exists && strings.HasSuffix(typed, "/") && len(sources) == 1 && !sources[0].IsDir:
		return item{shown: typed}.fail(notFound)
	case !to.exists:
		if err := s.checkParent(to); err != nil {
			return err
		}
	}
	return s.each(sources, func(from item) (err error) {
		target := to
		if into {
			if target, err = s.stat(to.child(storage.Entry{Name: path.Base("/" + from.name)})); err != nil {
				return err
			}
		}
		if err := checkOutside(from, target); err != nil {
			return err
		}
		return do(from, target)
	})
}

// checkOutside refuses a target that is a directory's own self, or inside it, by whatever links.
func checkOutside(from, target item) error {
	if !from.IsDir {
		return nil
	}
	switch source, to := from.realURL(), target.realURL(); {
	case source == to:
		return fmt.Errorf("`%s' to `%s': are identical", from.shown, storage.Display(target.url()))
	case strings.HasPrefix(to, strings.TrimSuffix(source, "/")+"/"):
		return fmt.Errorf("`%s' to `%s': is a subdirectory of itself", from.shown, target.shown)
	}
	return nil
}

func (s *shell) copyAll(sources []item, to item, typed string) error {
	return s.transfer(sources, to, typed, func(from, target item) error { return s.copy(from, target, 0) })
}

// copy copies a file or a directory. links counts the links to directories that were followed
// to reach it.
func (s *shell) copy(from, target item, links int) error {
	if !from.IsDir {
		return s.copyFile(from, target)
	}
	if from.IsLink {
		if links++; links > maxLinkDepth {
			return from.fail("Too many levels of symbolic links")
		}
	}
	if err := checkOutside(from, target); err != nil {
		return err
	}
	items, err := s.children(from)
	switch {
	case err != nil:
	case !target.exists:
		err = target.root.MakeDir(s.ctx, target.name, fs.ModePerm)
	case !target.IsDir:
		err = target.fail(notDir)
	}
	if err != nil {
		return err
	}
	return s.each(items, func(i item) (err error) {
		inner := target.child(storage.Entry{Name: i.Name})
		if inner.exists = false; target.exists {
			inner, err = s.stat(inner)
		}
		if err != nil {
			return err
		}
		return s.copy(i, inner, links)
	})
}

// copyFile starts again if a datanode fails, unless the source is such as a pipe, which can be read only once.
func (s *shell) copyFile(from, target item) error {
	if err := s.checkFree(target); err != nil {
		return err
	}
	for try := 1; ; try++ {
		err := s.write(target, func(w io.Writer) error { return s.copyRange(w, from, 0, -1) })
		if !storage.IsWriteInterrupted(err) || from.Irregular || try == copyTries {
			return err
		}
	}
}

func (s *shell) checkFree(target item) error {
	if target.IsDir || target.exists && !s.options["-f"] {
		return target.fail(alreadyExists)
	}
	return nil
}

// checkEncryption refuses to read or write in S3 if that would ignore a setting about encryption.
func (s *shell) checkEncryption(i item, writing bool) error {
	return s.s3.CheckEncryption(i.url(), writing)
}

// write makes a file, or replaces it whole. A link stays, and what it leads to is replaced.
func (s *shell) write(target item, content func(io.Writer) error) (err error) {
	if target, err = s.followLinks(target); err != nil {
		return err
	} else if err := s.checkEncryption(target, true); err != nil {
		return err
	}
	if target.Irregular { // such a name as /dev/stdout is to be written to, not replaced
		file, err := os.OpenFile("/"+target.name, os.O_WRONLY|os.O_APPEND, 0)
		if err != nil {
			return err
		}
		return errors.Join(content(file), file.Close())
	}
	// A Folder scans its directory at its first write, so we keep the last one open for the
	// next file.
	if dir := target.parent().url(); s.writing == nil || s.writing.URL("") != dir {
		folder, err := storage.Open(dir)
		if err != nil {
			return err
		}
		if s.writing != nil {
			s.writing.Close()
		}
		s.writing = folder
	}
	if target.exists {
		_, err = s.writing.Replace(s.ctx, path.Base(target.name), target.Entry, content)
	} else {
		_, err = s.writing.Write(s.ctx, path.Base(target.name), content)
	}
	return err
}

func (s *shell) getmerge(args []string) error {
	sources, typed := cutDestination(args)
	target, err := s.literal(typed, localFS)
	if err != nil {
		return err
	} else if target.IsDir {
		return target.fail(isDir)
	}
	var files []item
	for _, i := range s.gather(sources, s.existing) {
		inside := []item{i}
		if i.IsDir {
			if inside, err = s.children(i); err != nil {
				return err
			}
		}
		files = append(files, slices.DeleteFunc(inside, func(i item) bool { return i.IsDir })...)
	}
	if s.failures > 0 {
		return nil // A source is missing, and a partial result would look like a whole one.
	}
	return s.write(target, func(w io.Writer) error {
		for _, file := range files {
			err := s.copyRange(w, file, 0, -1)
			if err == nil && s.options["-nl"] {
				_, err = io.WriteString(w, "\n")
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}
