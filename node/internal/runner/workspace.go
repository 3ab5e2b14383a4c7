package runner

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/drover/drover/node/jobspec"
)

// A workspace is the folders that one command is given.
type workspace struct {
	dir     *os.Root
	command *Command
	// Names within dir, kept short because a socket's path must be.
	tmp, scratch string
}

func newWorkspace(dir *os.Root, serial uint64, c *Command) workspace {
	suffix := strconv.FormatUint(serial, 10)
	return workspace{dir: dir, command: c, tmp: "tmp" + suffix, scratch: "cwd" + suffix}
}

func (w workspace) path(name string) string { return filepath.Join(w.dir.Name(), name) }

// create makes the folders by their full paths, as the task will reach them.
func (w workspace) create(archive io.Reader) error {
	if err := os.Mkdir(w.path(w.tmp), 0o700); err != nil || w.command.Cwd != "" {
		return err
	}
	if err := os.Mkdir(w.cwd(), 0o700); err != nil || w.command.ArchiveSize == 0 {
		return err
	}
	err := jobspec.Unpack(archive, w.cwd())
	if err == nil || isExhaustion(err) {
		return err
	}
	return refusal{err}
}

func (w workspace) cwd() string {
	if w.command.Cwd != "" {
		return w.command.Cwd
	}
	return w.path(w.scratch)
}

func (w workspace) env() []string {
	if _, ok := lookupEnv(w.command.Env, "TMPDIR"); ok {
		return w.command.Env
	}
	return append(w.command.Env, "TMPDIR="+w.path(w.tmp))
}

func (w workspace) remove() {
	err := RemoveAll(w.dir, w.tmp)
	if w.command.Cwd == "" {
		err = errors.Join(err, RemoveAll(w.dir, w.scratch))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "cannot remove a task's folder:", err)
	}
}

func lookupEnv(env []string, name string) (string, bool) {
	prefix := name + "="
	for _, pair := range env {
		if value, ok := strings.CutPrefix(pair, prefix); ok {
			return value, true
		}
	}
	return "", false
}

// checkSpace reports whether a small file can be written in dir.
func checkSpace(dir *os.Root) error {
	const name = "probe"
	defer dir.Remove(name)
	return dir.WriteFile(name, make([]byte, 8<<10), 0o600)
}

// RemoveAll removes a tree in which tasks have worked, read-only folders
// included. It follows no link out of root.
func RemoveAll(root *os.Root, name string) error {
	if root.Remove(name) == nil {
		return nil // most tasks leave nothing
	}
	if err := root.RemoveAll(name); !errors.Is(err, fs.ErrPermission) {
		return err
	}
	unlock(root, name)
	return root.RemoveAll(name)
}

// unlock opens a folder and those below it to their owner, as far as it can.
// It does without fs.WalkDir, which refuses names that are not UTF-8.
func unlock(root *os.Root, name string) {
	if root.Chmod(name, 0o700) != nil {
		return
	}
	dir, err := root.Open(name + "/.")
	if err != nil {
		return
	}
	entries, _ := dir.ReadDir(0)
	dir.Close()
	for _, entry := range entries {
		if entry.IsDir() {
			unlock(root, filepath.Join(name, entry.Name()))
		}
	}
}
