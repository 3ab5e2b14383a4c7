package storage

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"
)

// A Match is a file or a directory that a pattern names.
type Match struct {
	URL string
	Entry
}

// Glob returns what a URL's unescaped path matches as one of Hadoop's patterns, each
// once, in the byte order of the paths. No match is no error.
//
// In any element, * is any text, ? any character, [a-c] one of a set, [^a] or [!a] one
// outside it, and a backslash takes the next character as it is. {a,b} is either
// pattern; these nest, and may hold slashes. The working directory, with which
// [Resolve] begins a relative path, is never a pattern, nor is a directory above it.
func Glob(ctx context.Context, rawURL string) ([]Match, error) {
	whole, err := Open(rawURL)
	if err != nil {
		return nil, err
	}
	defer whole.Close()
	start, pattern := whole.url, whole.url.Path
	start.Path = "/"
	for dir, err := startDir(start.Scheme); err == nil && dir != "/"; dir = path.Dir(dir) {
		if strings.HasPrefix(pattern+"/", dir+"/") {
			start.Path, pattern = dir, pattern[len(dir):]
			break
		}
	}
	patterns, err := compileGlob(pattern)
	if err != nil {
		return nil, fmt.Errorf("pattern %q: %w", Display(rawURL), err)
	}
	return glob(ctx, start, patterns)
}

func glob(ctx context.Context, start url.URL, patterns [][]element) ([]Match, error) {
	dir := start.Path
	start.Path = "/"
	root, err := Open(start.String())
	if err != nil {
		return nil, err
	}
	defer root.Close()
	g := globber{root: root, listed: make(map[string][]Entry), found: make(map[string]Match)}
	for _, pattern := range patterns {
		if err := g.match(ctx, dir, pattern); err != nil {
			return nil, err
		}
	}
	var matches []Match
	for _, name := range slices.Sorted(maps.Keys(g.found)) {
		matches = append(matches, g.found[name])
	}
	return matches, nil
}

// A globber lists each directory once, however many patterns lead to it. Its paths are
// absolute.
type globber struct {
	root   *Folder
	listed map[string][]Entry
	found  map[string]Match
}

// match finds what a pattern matches below a path.
func (g *globber) match(ctx context.Context, at string, pattern []element) error {
	for ; len(pattern) > 0 && pattern[0].wild == nil; pattern = pattern[1:] {
		at = path.Join(at, pattern[0].literal)
	}
	if len(pattern) == 0 {
		entry, err := g.root.Stat(ctx, at[1:])
		if err == nil {
			g.found[at] = Match{g.root.URL(at), entry}
		}
		return ignoreMissing(err)
	}
	entries, ok := g.listed[at]
	if !ok {
		var err error
		if entries, err = g.root.List(ctx, at[1:]); err != nil {
			return err
		}
		g.listed[at] = entries
	}
	for _, entry := range entries {
		if !pattern[0].matches(entry.Name) {
			continue
		}
		if entry.Name == "." || entry.Name == ".." { // which would stand for another directory
			return fmt.Errorf("%s has keys with %q as an element, which no path can name; rename them", g.root.URL(at), entry.Name)
		}
		if name := path.Join(at, entry.Name); len(pattern) == 1 {
			g.found[name] = Match{g.root.URL(name), entry}
		} else if entry.IsDir {
			if err := g.match(ctx, name, pattern[1:]); err != nil {
				return err
			}
		}
	}
	return nil
}
