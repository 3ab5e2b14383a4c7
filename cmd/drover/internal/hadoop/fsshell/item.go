package fsshell

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/drover/drover/node/storage"
)

// An item is a path in some store, which may not exist.
type item struct {
	root  *storage.Folder
	name  string // below root
	shown string // in the form that the user typed: relative, absolute or a URL

	exists bool
	storage.Entry
}

// Hadoop's words for what is wrong with a path.
const (
	notFound      = "No such file or directory"
	alreadyExists = "File exists"
	isDir         = "Is a directory"
	notDir        = "Is not a directory"
)

func (i item) fail(why string) error { return fmt.Errorf("`%s': %s", i.shown, why) }

func (i item) url() string { return i.root.URL(i.name) }

func (i item) in(scheme string) bool { return strings.HasPrefix(i.root.URL(""), scheme+":") }

// child is for an entry that is below i.
func (i item) child(entry storage.Entry) item {
	shown := strings.TrimSuffix(i.shown, "/") + "/" + entry.Name
	if i.shown == "." {
		shown = entry.Name
	}
	return item{root: i.root, name: strings.TrimPrefix(i.name+"/", "/") + entry.Name, shown: shown, exists: true, Entry: entry}
}

func (i item) parent() item { return item{root: i.root, name: path.Dir(i.name), shown: i.shown} }

// localFS is the default for arguments that name something on this machine.
const localFS = "file:///"

func (s *shell) defaultFS() string { return s.settings["fs.defaultFS"] }

var typedStore = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?i:file|hdfs|s3[an]?):(//[^/]*)?`) })

// locate turns a path into an item, without checking whether it exists.
func (s *shell) locate(typed, defaultFS string) (item, error) {
	rawURL, err := storage.Resolve(typed, defaultFS)
	if err != nil {
		return item{}, err
	}
	store := typedStore().FindString(typed)
	return s.at(rawURL, store+path.Clean(cmp.Or(typed[len(store):], "/")))
}

func (s *shell) at(rawURL, shown string) (item, error) {
	u, err := url.Parse(rawURL)
	if err != nil {
		return item{}, err
	}
	name := u.Path[1:]
	u.Path, u.RawPath = "/", ""
	root, ok := s.roots[u.String()]
	if !ok {
		if u.Scheme == "s3" {
			if err := s.applyS3Settings(u.String()); err != nil {
				return item{}, err
			}
		}
		if root, err = storage.Open(u.String()); err != nil {
			return item{}, err
		}
		s.roots[u.String()] = root
	}
	return item{root: root, name: name, shown: shown}, nil
}

// applyS3Settings puts the server and the credentials that the settings name in this process's environment.
func (s *shell) applyS3Settings(bucketURL string) (err error) {
	if s.s3 == nil {
		if s.s3, err = storage.ReadS3Settings(s.settings); err != nil {
			return err
		}
	}
	if err := s.s3.Check(bucketURL); err != nil {
		return err
	}
	for _, pair := range s.s3.Variables() {
		name, value, _ := strings.Cut(pair, "=")
		if err := os.Setenv(name, value); err != nil {
			return fmt.Errorf("cannot set %s: %w", name, err)
		}
	}
	return nil
}

func (s *shell) stat(i item) (item, error) {
	entry, err := i.root.Stat(s.ctx, i.name)
	if i.Entry, i.exists = entry, err == nil; errors.Is(err, fs.ErrNotExist) {
		err = nil
	}
	return i, err
}

// literal looks for a path that is no pattern.
func (s *shell) literal(typed, defaultFS string) (item, error) {
	i, err := s.locate(typed, defaultFS)
	if err != nil {
		return i, err
	}
	return s.stat(i)
}

// A noMatch is the error of a pattern that matches nothing.
type noMatch struct{ error }

// glob returns what a pattern matches, which is at least one item.
func (s *shell) glob(typed, defaultFS string) (items []item, err error) {
	pattern, err := s.locate(typed, defaultFS)
	if err != nil {
		return nil, err
	}
	matches, err := storage.Glob(s.ctx, pattern.url())
	if err != nil {
		return nil, err
	} else if len(matches) == 0 {
		return nil, noMatch{item{shown: typed}.fail(notFound)}
	}
	store := typedStore().FindString(typed)
	var start item
	relative := store == "" && !path.IsAbs(typed)
	if relative {
		if start, err = s.locate(".", defaultFS); err != nil {
			return nil, err
		}
	}
	for _, match := range matches {
		i, err := s.at(match.URL, "")
		if err != nil {
			return nil, err
		}
		i.exists, i.Entry, i.shown = true, match.Entry, store+"/"+i.name
		if relative {
			i.shown, _ = filepath.Rel("/"+start.name, "/"+i.name) // both are absolute
		}
		items = append(items, i)
	}
	return items, nil
}

// expand is like glob, but also returns a plain path that does not exist yet.
func (s *shell) expand(typed string) ([]item, error) {
	if strings.ContainsAny(typed, `*?[{\`) {
		return s.glob(typed, s.defaultFS())
	}
	i, err := s.literal(typed, s.defaultFS())
	return []item{i}, err
}

// existing is glob in the default store.
func (s *shell) existing(typed string) ([]item, error) { return s.glob(typed, s.defaultFS()) }

// gather finds the items of all arguments before any is acted on, and reports those that fail.
func (s *shell) gather(args []string, find func(string) ([]item, error)) (all []item) {
	for _, arg := range args {
		items, err := find(arg)
		if s.report(err); err == nil {
			all = append(all, items...)
		}
	}
	return all
}

// each goes on after an item that fails, but not after the run is interrupted or stdout has closed.
func (s *shell) each(items []item, do func(item) error) error {
	for _, i := range items {
		err := do(i)
		if _, closed := s.stdout.Write(nil); closed != nil {
			return nil // Run reports it
		}
		if s.ctx.Err() != nil {
			return cmp.Or(err, s.ctx.Err())
		}
		s.report(err)
	}
	return nil
}

func (s *shell) children(dir item) ([]item, error) {
	entries, err := dir.root.List(s.ctx, dir.name)
	items := make([]item, len(entries))
	for i, entry := range entries {
		items[i] = dir.child(entry)
	}
	return items, err
}

// checkParent demands that a new item's directory exists, except in S3, which needs none.
func (s *shell) checkParent(i item) error {
	if i.in("s3") {
		return nil
	}
	parent, err := s.stat(i.parent())
	if err == nil && !parent.IsDir {
		return i.fail(notFound)
	}
	return err
}
