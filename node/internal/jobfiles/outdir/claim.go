package outdir

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/storage"
)

// ErrExists is the refusal of an output that is there already.
var ErrExists = errors.New("already exists")

// ownStaging tells Drover's staging folders from those of Hadoop.
var ownStaging = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^drover-[A-Z2-7]{26,}$`) })

// claimTries bounds how often a claim starts again, because another job's end removed a
// directory while it was empty.
const claimTries = 10

// Claim prepares the folder at a URL for a job that is about to be submitted. If the
// job is then not submitted, the caller must call [Dir.Discard].
//
// A path that exists is [ErrExists], and is left alone, unless it holds only other jobs'
// staging folders. Whether one of those still runs is for the jobtracker to say.
//
// The directories follow the caller's umask. If tasks run as another user, call [Dir.Admit].
func Claim(ctx context.Context, url string) (*model.Output, error) {
	return claimIf(ctx, url, (*Dir).checkUnused)
}

// Reclaim is [Claim] for a job that completes the output of another. The folder may hold
// anything but a _SUCCESS, and a [Dir.Discard] leaves that as it is.
func Reclaim(ctx context.Context, url string) (*model.Output, error) {
	return claimIf(ctx, url, (*Dir).checkIncomplete)
}

// HasParts reports whether any task's stdout is published.
func (d *Dir) HasParts(ctx context.Context) (bool, error) {
	entries, err := d.out.List(ctx, "")
	return slices.ContainsFunc(entries, func(e storage.Entry) bool { return strings.HasPrefix(e.Name, "part-") }), err
}

func claimIf(ctx context.Context, url string, check func(*Dir, context.Context) error) (*model.Output, error) {
	named, err := storage.Open(url)
	if err != nil {
		return nil, err
	}
	defer named.Close()
	output := &model.Output{Url: named.URL(""), Staging: "drover-" + rand.Text()}
	d, err := Open(output)
	if err != nil {
		return nil, err
	}
	defer d.Close()

	if err := check(d, ctx); err != nil {
		return nil, err
	}
	for range claimTries {
		if err = d.stage(ctx); !errors.Is(err, fs.ErrNotExist) {
			break
		}
	}
	if err != nil {
		_ = d.Discard(ctx)
		return nil, fmt.Errorf("cannot make the output directory %q: %w", d, err)
	}
	return output, nil
}

func (d *Dir) checkIncomplete(ctx context.Context) error {
	switch entry, err := d.out.Stat(ctx, ""); {
	case errors.Is(err, fs.ErrNotExist):
		return d.checkUnused(ctx)
	case err != nil:
		return err
	case !entry.IsDir:
		return fmt.Errorf("the output directory %q %w as a file: remove it", d, ErrExists)
	}
	complete, err := d.exists(ctx, success)
	if complete {
		return fmt.Errorf("the output directory %q %w with a %s, so some job has completed it: submit a new job with another", d, ErrExists, success)
	}
	return err
}

func (d *Dir) checkUnused(ctx context.Context) error {
	errExists := fmt.Errorf("the output directory %q %w: remove it, or name another", d, ErrExists)
	if found, err := d.exists(ctx, ""); err != nil {
		return err
	} else if !found {
		// A dangling symbolic link takes up the name, though storage reports it as missing.
		if name, isLocal := d.localPath(""); isLocal {
			if _, err := os.Readlink(name); err == nil {
				return errExists
			}
		}
		return nil
	}
	entries, err := d.out.List(ctx, "")
	switch {
	case errors.Is(err, fs.ErrPermission):
		return errExists
	case err != nil:
		return err
	case len(entries) != 1 || entries[0].Name != temporary || !entries[0].IsDir || entries[0].IsLink:
		return errExists
	}
	if entries, err = d.out.List(ctx, temporary); err != nil {
		return err
	}
	if slices.ContainsFunc(entries, func(e storage.Entry) bool { return !e.IsDir || !ownStaging().MatchString(e.Name) }) {
		return errExists
	}
	return nil
}

// stage makes the staging folder, and the marker in it.
func (d *Dir) stage(ctx context.Context) error {
	if hasDirs(d.out) {
		rootURL, name := split(d.out.URL(d.staging))
		root, err := storage.Open(rootURL)
		if err != nil {
			return err
		}
		defer root.Close()
		if err := makeShared(ctx, root, name); err != nil {
			return err
		}
	}
	_, err := d.staged.Write(ctx, success, func(io.Writer) error { return nil })
	if name, isLocal := d.localPath(d.marker); err == nil && isLocal {
		changeMode(name, func(mode fs.FileMode) fs.FileMode { return mode &^ 0o002 })
	}
	return err
}

// makeShared makes a directory and its missing parents, and shares each with the team that has the one above.
func makeShared(ctx context.Context, root folder, name string) error {
	err := root.MakeDir(ctx, name, dirMode)
	if errors.Is(err, fs.ErrNotExist) && name != "." {
		if err := makeShared(ctx, root, path.Dir(name)); err != nil {
			return err
		}
		err = root.MakeDir(ctx, name, dirMode)
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	} else if err != nil {
		return err
	}
	return root.Share(ctx, name)
}
