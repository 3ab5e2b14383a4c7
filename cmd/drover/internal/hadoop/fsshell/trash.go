package fsshell

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/node/storage"
)

// usesTrash reports whether the user counts on getting back what is removed from a store.
func (s *shell) usesTrash(root *storage.Folder) (bool, error) {
	if s.options["-skipTrash"] {
		return false, nil
	}
	if keeps, err := root.KeepsTrash(s.ctx); keeps || err != nil {
		return keeps, err
	}
	minutes, err := s.trashMinutes()
	return minutes > 0, err
}

// trashMinutes returns how long the user's own settings keep what is removed.
func (s *shell) trashMinutes() (float64, error) {
	const key = "fs.trash.interval"
	settings, err := s.allSettings()
	if err != nil {
		return 0, err
	}
	minutes, err := strconv.ParseFloat(cmp.Or(strings.TrimSpace(settings[key]), "0"), 64)
	if err != nil {
		return 0, fmt.Errorf("%s is %q; set it to a number of minutes, or give -rm -skipTrash", key, settings[key])
	}
	return minutes, nil
}

// trashOf returns .Trash in the user's home, in the store of an item.
func (s *shell) trashOf(i item) (_ item, err error) {
	home := "."
	if i.in("file") {
		if home, err = os.UserHomeDir(); err != nil {
			return item{}, err
		}
	}
	return s.locate(path.Join(home, ".Trash"), storage.Display(i.root.URL("")))
}

// moveToTrash moves an item below .Trash/Current, unless it is in .Trash.
func (s *shell) moveToTrash(i item) (moved bool, err error) {
	trash, err := s.trashOf(i)
	if err != nil || strings.HasPrefix(i.name+"/", trash.name+"/") {
		return false, err
	}
	target, err := s.placeInTrash(trash, i.name)
	if err != nil {
		return false, err
	}
	// The trash is private, since the item may come from a directory that others could not
	// enter.
	if err := s.makeAll(target.parent(), 0o700); err != nil {
		return false, err
	}
	if err := i.root.Rename(s.ctx, storage.Move{From: i.name, To: target.name}); err != nil {
		return false, err
	}
	s.println(fmt.Sprintf("Moved: '%s' to trash at: %s", storage.Display(i.url()), storage.Display(target.url())))
	return true, nil
}

// placeInTrash returns a free name for a path. Like Hadoop, it adds the time to an element that is in the way: the
// last if that exists, or an earlier one that is a file or a link.
func (s *shell) placeInTrash(trash item, name string) (item, error) {
	target, elements := trash, strings.Split(path.Join("Current", name), "/")
	for n, element := range elements {
		found, err := s.stat(target.child(storage.Entry{Name: element}))
		if err != nil {
			return item{}, err
		} else if found.exists && (!found.IsDir || found.IsLink || n == len(elements)-1) {
			element += strconv.FormatInt(time.Now().UnixMilli(), 10)
		}
		target = target.child(storage.Entry{Name: element})
	}
	return target, nil
}

// checkpointLayout is the name, in local time, that .Trash/Current gets when it is set aside to expire.
const checkpointLayout = "060102150405"

// expunge deletes the trash's checkpoints that are older than fs.trash.interval, and makes one of .Trash/Current.
func (s *shell) expunge([]string) error {
	minutes, err := s.trashMinutes()
	if err != nil {
		return err
	}
	here, err := s.locate(".", s.defaultFS())
	if err != nil {
		return err
	}
	trash, err := s.trashOf(here)
	if err != nil {
		return err
	} else if trash, err = s.stat(trash); err != nil || !trash.exists {
		return err
	}
	folders, err := s.children(trash)
	if err != nil {
		return err
	}
	var current string
	now, kept := time.Now(), map[string]bool{}
	for _, folder := range folders {
		stamp, _, _ := strings.Cut(path.Base(folder.name), "-")
		made, err := time.ParseInLocation(checkpointLayout, stamp, time.Local)
		switch {
		case path.Base(folder.name) == "Current":
			current = folder.name
		case err == nil && folder.IsDir && now.Sub(made).Minutes() > minutes:
			s.report(trash.root.RemoveAll(s.ctx, folder.name))
		default:
			kept[folder.name] = true
		}
	}
	if current == "" {
		return nil
	}
	base := path.Join(trash.name, now.Format(checkpointLayout))
	checkpoint := base
	for n := 1; kept[checkpoint]; n++ {
		checkpoint = fmt.Sprint(base, "-", n)
	}
	return trash.root.Rename(s.ctx, storage.Move{From: current, To: checkpoint})
}
