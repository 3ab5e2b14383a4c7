package outdir

import (
	"context"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/node/internal/jobfiles/outage"
	"github.com/drover/drover/node/storage"
)

// maxLinks is how many links Linux follows in one path.
const maxLinks = 40

// lasts reports whether a link will mean the same once it is published. A relative one does if it climbs
// no more than height folders, and so stays among the results. An absolute one does if it passes through no
// transient folder.
func (w *walker) lasts(target string, height int) bool {
	if path.IsAbs(target) {
		return !w.passesThroughTransient(target)
	}
	steps := slices.DeleteFunc(strings.Split(target, "/"), func(step string) bool { return step == "" || step == "." })
	for ; len(steps) > 0 && steps[0] == ".."; steps = steps[1:] {
		height--
	}
	// A later ".." may follow a link, and lead elsewhere once that is a copy.
	return height >= 0 && !slices.Contains(steps, "..")
}

// passesThroughTransient resolves an absolute path a step at a time, as the kernel does, and reports whether
// any step is a transient folder. The end alone would not tell: the path may leave by another link.
func (w *walker) passesThroughTransient(target string) bool {
	var info unix.Stat_t
	if w.transient == nil {
		w.transient = map[fileID]bool{}
		for _, dir := range slices.Concat(w.Transient, []string{w.Dir}) {
			if unix.Stat(dir, &info) == nil {
				w.transient[idOf(&info)] = true
			}
		}
	}
	at, steps := "/", strings.Split(target, "/")
	for links := 0; len(steps) > 0 && links <= maxLinks; {
		next := path.Join(at, steps[0])
		if steps = steps[1:]; unix.Lstat(next, &info) != nil {
			return false
		}
		if w.transient[idOf(&info)] {
			return true
		}
		if info.Mode&unix.S_IFMT != unix.S_IFLNK {
			at = next
			continue
		}
		onward, err := os.Readlink(next)
		if err != nil {
			return false
		}
		if path.IsAbs(onward) {
			at = "/"
		}
		steps, links = append(strings.Split(onward, "/"), steps...), links+1
	}
	return false
}

// ResolveLinks replaces links in the folder of a map or a reduce by copies of what they lead to: those that
// would break once the folder is published, or the transient folders are gone. It comes before [Dir.End].
func (d *Dir) ResolveLinks(ctx context.Context, waiter *outage.Waiter, attempt string, transient ...string) error {
	dir, err := d.attemptDir(attempt)
	local, isLocal := d.localPath(dir)
	if err != nil || !isLocal {
		return err
	}
	// The copies are made outside the tree that is being walked. No attempt has a "+" in its name.
	copies := map[string]string{} // by the link that each is to replace
	c := d.newCopier(ctx, waiter)
	err = c.wait(Tree{Dir: local, Title: "the task's output folder", Transient: transient}.Walk(func(e Entry) error {
		if e.via == "" {
			return nil
		}
		if e.via == e.Name {
			copies[e.via] = fmt.Sprint(attempt, "+", len(copies))
		}
		return c.add(e, copies[e.via]+e.Name[len(e.via):])
	}))
	if err != nil {
		return err
	}
	for link, copied := range copies {
		link = path.Join(dir, link)
		if err := d.out.RemoveAll(ctx, link); err != nil {
			return err
		}
		if err := d.out.Rename(ctx, storage.Move{From: path.Join(d.staging, copied), To: link}); err != nil {
			return err
		}
	}
	return nil
}
