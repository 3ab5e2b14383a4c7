package fsshell

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"syscall"

	"github.com/drover/drover/node/storage"
)

func (s *shell) mkdir(args []string) error {
	return s.each(s.gather(args, s.expand), func(i item) error {
		switch {
		case i.exists && !i.IsDir:
			return i.fail(notDir)
		case s.options["-p"]:
			return s.makeAll(i, fs.ModePerm)
		}
		switch err := i.root.MakeDir(s.ctx, i.name, fs.ModePerm); {
		case errors.Is(err, fs.ErrExist):
			return i.fail(alreadyExists)
		case errors.Is(err, fs.ErrNotExist):
			return i.fail(notFound)
		default:
			return err
		}
	})
}

// makeAll makes a directory and its parents, if they are missing.
func (s *shell) makeAll(dir item, perm fs.FileMode) error {
	err := dir.root.MakeDir(s.ctx, dir.name, perm)
	if errors.Is(err, fs.ErrNotExist) && dir.name != "." {
		if err = s.makeAll(dir.parent(), perm); err == nil {
			err = dir.root.MakeDir(s.ctx, dir.name, perm)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

func (s *shell) touchz(args []string) error {
	return s.each(s.gather(args, s.expand), func(i item) error {
		switch {
		case i.IsDir:
			return i.fail(isDir)
		case i.Size > 0:
			return i.fail("Not a zero-length file")
		}
		if err := s.checkParent(i); err != nil {
			return err
		}
		return s.write(i, func(io.Writer) error { return nil })
	})
}

func (s *shell) mv(args []string) error {
	sources, typed := cutDestination(args)
	to, err := s.destination(typed)
	if err != nil {
		return err
	}
	return s.transfer(s.gather(sources, s.existing), to, typed, func(from, target item) error {
		switch {
		case from.root != target.root:
			return from.fail("Does not match target filesystem")
		case target.exists:
			return target.fail(alreadyExists)
		}
		if err := s.checkEncryption(target, true); err != nil {
			return err
		}
		err := from.root.Rename(s.ctx, storage.Move{From: from.name, To: target.name})
		if errors.Is(err, syscall.EXDEV) {
			return s.moveAcrossMounts(from, target)
		}
		return err
	})
}

func (s *shell) rmdir(args []string) error {
	return s.each(s.gather(args, s.existing), func(i item) error {
		if !i.IsDir {
			return i.fail(notDir)
		}
		switch err := i.root.RemoveDir(s.ctx, i.name); {
		case !errors.Is(err, fs.ErrExist):
			return err
		case s.options["--ignore-fail-on-non-empty"]:
			return nil
		}
		return i.fail("Directory is not empty")
	})
}

func (s *shell) rm(args []string) error {
	usesTrash := map[*storage.Folder]bool{}
	return s.each(s.gather(args, func(typed string) ([]item, error) {
		items, err := s.existing(typed)
		if s.options["-f"] && errors.As(err, new(noMatch)) {
			return nil, nil
		}
		return items, err
	}), func(i item) error {
		if i.IsDir && !s.options["-r"] && !s.options["-R"] {
			return i.fail(isDir)
		}
		if _, known := usesTrash[i.root]; !known {
			uses, err := s.usesTrash(i.root)
			if err != nil {
				return err
			}
			usesTrash[i.root] = uses
		}
		if usesTrash[i.root] {
			if err := s.checkEncryption(i, true); err != nil { // in S3, a move makes a new object
				return err
			}
			if moved, err := s.moveToTrash(i); err != nil {
				return fmt.Errorf("`%s': Failed to move to trash: %w. Consider using -skipTrash option", i.shown, err)
			} else if moved {
				return nil
			}
		}
		if err := i.root.RemoveAll(s.ctx, i.name); err != nil {
			return err
		}
		s.println("Deleted " + i.shown)
		return nil
	})
}
