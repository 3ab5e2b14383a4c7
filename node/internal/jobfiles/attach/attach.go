// Package attach fetches and unpacks a job's attachments on a tracker.
//
// An archive is not trusted. It cannot write or link outside its folder, nor grow past
// a limit, and nothing of a mode is kept but whether the file is executable.
package attach

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/storage"
)

const (
	parallelFetches = 8
	// maxLinkDepth ends the fetch of a folder that holds a link to itself.
	maxLinkDepth = 4
	maxNameBytes = 255
)

// Prepare leaves each attachment at dir/<name>, in place of whatever was there, and
// nothing of one that fails. shippedDir holds the job's shipped files. The caller runs
// as the tasks' user. An error of the local disk wraps its syscall.Errno.
func Prepare(ctx context.Context, attachments []*model.Attachment, shippedDir, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for _, a := range attachments {
		if err := Validate(a); err != nil {
			return err
		}
		target := filepath.Join(dir, string(a.Name))
		if err := prepare(ctx, a, shippedDir, target); err != nil {
			_ = os.RemoveAll(target)
			return fmt.Errorf("cannot prepare %s: %w", describe(a), err)
		}
	}
	return nil
}

// Validate reports the first reason why an attachment cannot be accepted. It does no I/O.
func Validate(a *model.Attachment) error {
	if err := CheckName(string(a.GetName())); err != nil {
		return err
	}
	if model.Attachment_Packing_name[int32(a.Packing)] == "" || len(a.ProtoReflect().GetUnknown()) > 0 {
		return fmt.Errorf("the attachment %q has settings that this version of Drover does not know: leave them out, or upgrade the cluster", a.Name)
	}
	switch source := a.Source.(type) {
	case *model.Attachment_Shipped:
		return CheckName(string(source.Shipped))
	case *model.Attachment_Url:
		folder, err := storage.Open(source.Url)
		if err != nil {
			return fmt.Errorf("the attachment %q: %w", a.Name, err)
		}
		return folder.Close()
	}
	return fmt.Errorf("the attachment %q has no source: give a URL or a shipped file", a.Name)
}

// CheckName reports whether a task's working directory can hold a name.
func CheckName(name string) error {
	if name == "" || name == "." || name == ".." || len(name) > maxNameBytes || strings.ContainsAny(name, "/\x00") {
		return fmt.Errorf("%.300q cannot name a file in a task's directory: give one name of up to %d bytes, without a slash", name, maxNameBytes)
	}
	return nil
}

func describe(a *model.Attachment) string {
	if a.GetUrl() == "" {
		return fmt.Sprintf("the shipped archive %q", a.Name)
	}
	return fmt.Sprintf("%q from %q", a.Name, storage.Display(a.GetUrl()))
}

func prepare(ctx context.Context, a *model.Attachment, shippedDir, target string) (err error) {
	var source *storage.Folder
	if a.GetUrl() == "" {
		source = storage.Local(filepath.Join(shippedDir, string(a.GetShipped())))
	} else if source, err = storage.Open(a.GetUrl()); err != nil {
		return err
	}
	defer source.Close()
	entry, err := source.Stat(ctx, "")
	if err != nil {
		return err
	}
	if err := os.RemoveAll(target); err != nil {
		return err
	}
	if a.Packing == model.Attachment_PLAIN {
		fetchers, ctx := errgroup.WithContext(ctx)
		fetchers.SetLimit(parallelFetches + 1)
		fetchers.Go(func() error { return fetcher{source, fetchers, target}.fetch(ctx, "", entry, 0) })
		return fetchers.Wait()
	}
	archive, err := source.Read(ctx, "", 0, -1)
	if err != nil {
		return err
	}
	defer archive.Close()
	return unpack(ctx, a.Packing, archive, target, limitsFor(entry.Size))
}

// A fetcher copies a file, or a folder with its files in parallel.
type fetcher struct {
	source *storage.Folder
	copies *errgroup.Group
	target string
}

// fetch copies one file or folder. links counts the links to folders that were followed to
// reach it.
func (f fetcher) fetch(ctx context.Context, name string, entry storage.Entry, links int) error {
	if !entry.IsDir {
		f.copies.Go(func() error { return f.copy(ctx, name) })
		return nil
	}
	if entry.IsLink {
		if links++; links > maxLinkDepth {
			return fmt.Errorf("%q is below more than %d links to folders: remove the link that leads in a circle", name, maxLinkDepth)
		}
	}
	entries, err := f.source.List(ctx, name)
	if err != nil {
		return err
	}
	if err := os.Mkdir(filepath.Join(f.target, name), 0o755); err != nil {
		return err
	}
	for _, entry := range entries {
		if err := CheckName(entry.Name); err != nil { // a key in S3 may hold ".."
			return err
		}
		if err := f.fetch(ctx, path.Join(name, entry.Name), entry, links); err != nil {
			return err
		}
	}
	return nil
}

// copy makes every file executable, as Hadoop does: S3 has no modes, and HDFS drops that bit.
func (f fetcher) copy(ctx context.Context, name string) error {
	content, err := f.source.Read(ctx, name, 0, -1)
	if err != nil {
		return err
	}
	defer content.Close()
	file, err := os.OpenFile(filepath.Join(f.target, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}
