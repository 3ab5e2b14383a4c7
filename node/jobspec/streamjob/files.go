package streamjob

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover/drover/node/jobspec"
	"github.com/drover/drover/node/storage"
)

// setFiles gathers what is to appear in each task's directory.
func (c *Command) setFiles(o options, conf *configuration) error {
	s := conf.public
	for _, source := range []struct {
		lists []string
		// A bare path in a cache option is on the default file system, and otherwise local.
		cache, unpack bool
	}{
		{lists: append(o.all("files", "file"), s.Get("tmpfiles"))},
		{lists: append(o.all("archives"), s.Get("tmparchives")), unpack: true},
		{lists: append(o.all("cacheFile"), s.Get("mapreduce.job.cache.files")), cache: true},
		{lists: append(o.all("cacheArchive"), s.Get("mapreduce.job.cache.archives")), cache: true, unpack: true},
	} {
		for item := range strings.FieldsFuncSeq(strings.Join(source.lists, ","), func(r rune) bool { return r == ',' }) {
			place, name, _ := strings.Cut(item, "#")
			if source.cache || storage.IsURL(place) {
				url, err := storage.Resolve(place, s.Get(defaultFS))
				if err != nil {
					return fmt.Errorf("cannot ship %w", err)
				}
				place = storage.Display(url)
			}
			// Hadoop's cache makes every file executable, and `sh -c "./map.py | sort"` relies on that.
			c.files = append(c.files, jobspec.File{Path: place, Name: name, Unpack: source.unpack, Executable: true})
		}
	}
	return nil
}

// ShipNamedFiles also ships what the job's commands name in the working directory: a file, or the folder
// that leads to it. It is for a job on the caller's own machine, where Hadoop runs tasks in that directory.
// An argument that names a file above it, such as ../map.py, is made absolute.
func (c *Command) ShipNamedFiles() {
	mr := c.spec.MapReduce
	dir, _ := os.Getwd()
	for _, command := range [][][]byte{mr.Mapper, mr.Combiner, mr.Reducer} {
		for i, arg := range command {
			path := dir + "/" + string(arg) // not cleaned, since ".." follows links
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && strings.HasPrefix(filepath.Clean(string(arg)), "../") {
				command[i] = []byte(path)
			}
		}
	}
	for _, name := range c.Unshipped() {
		c.files = append(c.files, jobspec.File{Path: "./" + name, Executable: true})
	}
}

// Unshipped returns the files in the working directory that the job's commands name and its tasks do not get.
// For a file in a folder, it returns the folder.
func (c *Command) Unshipped() (names []string) {
	mr := c.spec.MapReduce
	for word := range bytes.FieldsSeq(bytes.Join(slices.Concat(mr.Mapper, mr.Combiner, mr.Reducer), []byte(" "))) {
		name := filepath.Clean(string(word))
		top, _, _ := strings.Cut(name, "/")
		if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() && filepath.IsLocal(name) && !c.ships(top) && !slices.Contains(names, top) {
			names = append(names, top)
		}
	}
	return names
}

// ships reports whether a task's directory gets something of a name.
func (c *Command) ships(name string) bool {
	return slices.ContainsFunc(c.files, func(f jobspec.File) bool { return cmp.Or(f.Name, filepath.Base(f.Path)) == name })
}
