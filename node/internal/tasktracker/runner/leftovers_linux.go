package runner

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

// A descendant is a leftover, with the pipes that it has open.
type descendant struct {
	leftover
	stdin         string // if that is a pipe or a socket
	reads, writes []string
}

// inspectLeftovers returns the runner's living descendants, each parent before its children. out is
// DROVER_OUT, or "".
func inspectLeftovers(out string) []leftover {
	if out != "" {
		out, _ = filepath.EvalSymlinks(out) // the command may have removed it
	}
	children, _ := scanProcesses() // with none found, the whole tree is ended
	var all []*descendant
	for queue := []int{os.Getpid()}; len(queue) > 0; queue = queue[1:] {
		for _, stat := range children[queue[0]] {
			if queue = append(queue, stat.PID); stat.State != "Z" {
				all = append(all, inspect(stat, out))
			}
		}
		delete(children, queue[0]) // a scan is no snapshot, and may hold a cycle
	}

	// A pipe that a process writes to itself, or gets from its own children, brings it nothing of the
	// command's. Runtimes use the first kind to wake themselves, and $(...) is the second.
	written := map[int][]string{}
	for _, p := range slices.Backward(all) {
		own := slices.Concat(written[p.pid], p.writes)
		written[p.parent] = append(written[p.parent], own...)
		p.readsPipe = p.readsPipe || p.stdin != "" || slices.ContainsFunc(p.reads, func(pipe string) bool { return !slices.Contains(own, pipe) })
	}
	markPipelinesIntoOut(all)

	leftovers := make([]leftover, len(all))
	for i, p := range all {
		leftovers[i] = p.leftover
	}
	return leftovers
}

// markPipelinesIntoOut sets writesOut for gen in `gen | xz > $DROVER_OUT/f &`, since to end gen would cut
// that file short. It does not for monitor in `exec > >(tee $DROVER_OUT/log); monitor &`. What tells the two
// apart is that the stages of a pipeline start from left to right.
func markPipelinesIntoOut(all []*descendant) {
	leadsOut := map[string]bool{}
	newestFirst := func(a, b *descendant) int { return cmp.Or(cmp.Compare(b.began, a.began), cmp.Compare(b.pid, a.pid)) }
	for _, p := range slices.SortedFunc(slices.Values(all), newestFirst) {
		if p.writesOut = p.writesOut || slices.ContainsFunc(p.writes, func(pipe string) bool { return leadsOut[pipe] }); p.writesOut && p.stdin != "" {
			leadsOut[p.stdin] = true
		}
	}
}

func inspect(stat procfs.ProcStat, out string) *descendant {
	p := &descendant{leftover: leftover{processID: processID{stat.PID, stat.Starttime}, parent: stat.PPID, name: stat.Comm, activity: uint64(stat.UTime + stat.STime)}}
	if proc, err := procfs.NewProc(stat.PID); err == nil {
		io, _ := proc.IO() // not every kernel counts it
		p.activity += io.RChar + io.WChar
	}

	dir := fmt.Sprintf("/proc/%d/fd/", stat.PID)
	fds, err := os.ReadDir(dir)
	if os.IsPermission(err) {
		// It may be the sudo of >(sudo tee file), unless it has made itself a daemon, as ssh-agent does.
		p.readsPipe = stat.Session == os.Getpid()
	}
	for _, fd := range fds {
		target, _ := os.Readlink(dir + fd.Name())
		link, err := fd.Info() // whose mode is that in which the file is open
		if err != nil {
			continue
		}
		readable, writable := link.Mode()&0o400 != 0, link.Mode()&0o200 != 0
		isPipe := strings.HasPrefix(target, "pipe:") || strings.HasPrefix(target, "/") && isNamedPipe(dir+fd.Name())
		if fd.Name() == "0" && (isPipe || strings.HasPrefix(target, "socket:")) { // the pipes of ksh and Node.js are sockets
			p.stdin = target
		}
		if isPipe && readable {
			p.reads = append(p.reads, target)
		}
		if isPipe && writable {
			p.writes = append(p.writes, target)
		}
		p.writesOut = p.writesOut || writable && !isPipe && out != "" && strings.HasPrefix(target, out+"/")
	}
	return p
}

func isNamedPipe(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().Type() == os.ModeNamedPipe
}
