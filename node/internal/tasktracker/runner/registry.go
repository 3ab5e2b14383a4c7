package runner

import (
	"cmp"
	"errors"
	"io/fs"
	"net"
	"os"
	"slices"
	"syscall"

	"github.com/hashicorp/go-hclog"

	"github.com/drover/drover/node/internal/tasktracker/cgroup"
)

// socketSuffix follows a runner's id in the name of its listening socket. The id alone names its backlog.
const socketSuffix = ".sock"

// A Registry starts runners, and lists them on disk, so that a later process can adopt them or end what is
// left of them. It is safe for concurrent use.
//
// The caller must make its folders.
type Registry struct {
	// Root is the tracker's folder for tasks, opened by its absolute path.
	Root *os.Root
	// Scratch is the folder of Root in which each runner is given one of its own. Runners' users must be
	// able to search it, and not write it.
	Scratch string
	// Dir is the folder of Root that lists the runners. Nobody else may have access to it.
	Dir string
	// Adoptable lets runners outlive this process, so that its successor can adopt them.
	Adoptable bool
	// Cgroups may be nil.
	Cgroups *cgroup.Tree
	Log     hclog.Logger
}

func (r *Registry) path(name string) string { return r.Dir + "/" + name }

// EndAllBut ends every runner on the list except some, and all that they have started. None of them may
// be in use by this process.
func (r *Registry) EndAllBut(spared []string) {
	entries, err := fs.ReadDir(r.Root.FS(), r.Dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.Log.Warn("cannot list the runners of the last process", "error", err)
	}
	var ids []string
	for _, entry := range entries {
		if id := entry.Name(); entry.Type().IsRegular() && id != patienceFile && !slices.Contains(spared, id) {
			ids = append(ids, id)
		}
	}
	r.endLeftovers(ids...)
}

// endLeftovers ends runners that an earlier process has started.
func (r *Registry) endLeftovers(ids ...string) {
	for _, id := range ids {
		// Where processes cannot be marked, this is all that can be done.
		if socket, err := r.dial(id); err == nil {
			_, _ = socket.Write([]byte{orderCancel})
			socket.Close()
		}
	}
	if err := endMarked(ids); err != nil {
		r.Log.Error("a task of the last process has left processes that cannot be ended", "error", err)
	}
	for _, id := range ids {
		r.remove(id)
	}
}

// remove deletes all that belongs to a runner. With cgroups, it also kills whatever is still running.
func (r *Registry) remove(id string) {
	var err error
	if r.Cgroups != nil {
		err = r.Cgroups.Runner(id).Remove()
	}
	_ = syscall.Unlink(shortLink(id)) // most runners need none
	err = cmp.Or(err, RemoveAll(r.Root, r.Scratch+"/"+id), r.Root.RemoveAll(r.path(id+socketSuffix)), r.Root.RemoveAll(r.path(id)))
	if err != nil {
		r.Log.Warn("cannot clean up after a runner", "error", err)
	}
}

// openFiles puts a new runner on the list. It returns the files that an adoptable one starts with, from
// listenerFD on. The caller must close them, even after an error.
func (r *Registry) openFiles(id string) (files []*os.File, err error) {
	backlog, err := r.Root.OpenFile(r.path(id), os.O_WRONLY|os.O_CREATE|os.O_EXCL|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	} else if !r.Adoptable {
		return nil, backlog.Close()
	}
	listener, listenErr := r.listen(id)
	patience, err := r.Root.OpenFile(r.path(patienceFile), os.O_RDONLY|os.O_CREATE, 0o600)
	return []*os.File{listener, backlog, patience}, cmp.Or(listenErr, err)
}

func (r *Registry) listen(id string) (file *os.File, err error) {
	err = r.withAddress(id, func(address *net.UnixAddr) error {
		listener, err := net.ListenUnix("unix", address)
		if err != nil {
			return err
		}
		defer listener.Close()
		listener.SetUnlinkOnClose(false)
		file, err = listener.File()
		return err
	})
	return file, err
}

func (r *Registry) dial(id string) (socket net.Conn, err error) {
	err = r.withAddress(id, func(address *net.UnixAddr) (err error) {
		socket, err = net.Dial(address.Net, address.Name)
		return err
	})
	return socket, err
}

// withAddress calls use with the address of a runner's listening socket, which holds only during the call.
func (r *Registry) withAddress(id string, use func(*net.UnixAddr) error) error {
	dir, err := r.Root.Open(r.Dir)
	if err != nil {
		return err
	}
	defer dir.Close()
	return use(&net.UnixAddr{Net: "unix", Name: shortestPathOf(dir) + "/" + id + socketSuffix})
}
