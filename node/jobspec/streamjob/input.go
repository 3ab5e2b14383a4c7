package streamjob

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/drover/drover/cluster/pkg/codec"
	"github.com/drover/drover/node/internal/jobfiles/inputs"
	"github.com/drover/drover/node/storage"
)

// maxMaps bounds the input's files and folders, and its splits.
const maxMaps = 1_000_000

const recursiveKey = "mapreduce.input.fileinputformat.input.dir.recursive"

// An input says which files a job reads.
type input struct {
	patterns  []pattern
	recursive bool
}

type pattern struct {
	url string
	// direct means that its last element has no wildcard.
	direct bool
}

// setPaths resolves -input and -output.
func (c *Command) setPaths(o options, conf *configuration) error {
	s := conf.public
	resolve := func(option, typed string) (string, error) {
		expanded, secret, err := conf.expand(typed)
		switch {
		case secret:
			err = errors.New("a path is kept in the history, so it cannot refer to a secret")
		case expanded == "" && err == nil:
			err = errors.New("a path is empty: remove the stray comma")
		case err == nil:
			expanded, err = storage.Resolve(expanded, s.Get(defaultFS))
		}
		if err != nil {
			return "", fmt.Errorf("-%s: %w", option, err)
		}
		return expanded, nil
	}

	var shown []string
	for _, list := range o.all("input") {
		for _, typed := range splitPaths(list) {
			url, err := resolve("input", typed)
			if err != nil {
				return err
			}
			c.input.patterns = append(c.input.patterns, pattern{url, !strings.ContainsAny(path.Base(typed), "*?[]{}")})
			shown = append(shown, storage.Display(url))
		}
	}
	c.input.recursive = s.Bool(recursiveKey, false)
	// Tasks are told the input only while that leaves room in their environment.
	if all := strings.Join(shown, ","); len(all) <= 20_000 {
		s.Set("mapreduce.input.fileinputformat.inputdir", all)
	}

	var err error
	c.Output, err = resolve("output", o.get("output"))
	return err
}

// splitPaths splits at the commas that are outside braces.
func splitPaths(list string) (paths []string) {
	start, depth := 0, 0
	for i, r := range list {
		switch {
		case r == '{':
			depth++
		case r == '}' && depth > 0:
			depth--
		case r == ',' && depth == 0:
			paths, start = append(paths, list[start:i]), i+1
		}
	}
	return append(paths, list[start:])
}

// list returns the files in the order of the patterns, and by name within each.
func (in input) list(ctx context.Context) ([]inputs.File, error) {
	l := &lister{recursive: in.recursive}
	for _, p := range in.patterns {
		if err := l.addPattern(ctx, p); err != nil {
			return nil, err
		}
	}
	return l.files, nil
}

type lister struct {
	recursive bool
	files     []inputs.File
	visited   int
}

func (l *lister) addPattern(ctx context.Context, p pattern) error {
	matches, err := storage.Glob(ctx, p.url)
	if err != nil {
		return fmt.Errorf("cannot list the input %s: %w", storage.Display(p.url), err)
	}
	found := false
	for _, match := range matches {
		if hidden(match.Name) && !p.direct {
			continue
		}
		found = true
		if match.IsDir {
			err = l.addFolder(ctx, match.URL)
		} else {
			err = l.addFile(match.URL, match.Entry)
		}
		if err != nil {
			return err
		}
	}
	switch {
	case found:
		return nil
	case p.direct:
		return fmt.Errorf("the input %s does not exist: check the path, and fs.defaultFS", storage.Display(p.url))
	default:
		return fmt.Errorf("the input %s matches no files: check the pattern, which skips names that begin with _ or a dot", storage.Display(p.url))
	}
}

func (l *lister) addFolder(ctx context.Context, url string) error {
	folder, err := storage.Open(url)
	if err != nil {
		return err
	}
	defer folder.Close()
	return l.walk(ctx, folder, "")
}

func (l *lister) walk(ctx context.Context, folder *storage.Folder, dir string) error {
	if err := l.visit(); err != nil {
		return err
	}
	entries, err := folder.List(ctx, dir)
	if err != nil {
		return fmt.Errorf("cannot list the input: %w", err)
	}
	for _, entry := range entries {
		switch name := path.Join(dir, entry.Name); {
		case hidden(entry.Name):
		case !entry.IsDir:
			err = l.addFile(folder.URL(name), entry)
		case l.recursive:
			err = l.walk(ctx, folder, name)
		default:
			err = fmt.Errorf("the input holds the folder %s: to read that too, give -D %s=true", storage.Display(folder.URL(name)), recursiveKey)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *lister) addFile(url string, entry storage.Entry) error {
	if entry.Irregular && url != "file:///dev/null" {
		return fmt.Errorf("the input %s is a pipe, a device or a link that leads nowhere, so no map can read it: save its contents to a file, or remove it", storage.Display(url))
	}
	if err := codec.CheckName(url); err != nil {
		return fmt.Errorf("cannot read the input %s: %w", storage.Display(url), err)
	}
	l.files = append(l.files, inputs.File{URL: url, Entry: entry})
	return l.visit()
}

func (l *lister) visit() error {
	if l.visited++; l.visited > maxMaps {
		return fmt.Errorf("the input is past the limit of %d files and folders: read it in several jobs", maxMaps)
	}
	return nil
}

func hidden(name string) bool { return strings.HasPrefix(name, "_") || strings.HasPrefix(name, ".") }

// needsFormat2 reports whether a tracker of format 1 would take a compressed file for text.
func needsFormat2(file inputs.File) bool {
	return codec.ByName(file.URL) != nil && !slices.Contains([]string{".gz", ".bz2", ".deflate"}, path.Ext(file.URL))
}
