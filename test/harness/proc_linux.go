package harness

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/procfs"
)

// Alive reports whether a process exists, and is more than a zombie.
func Alive(pid int) bool {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	stat, err := proc.Stat()
	return err == nil && stat.State != "Z"
}

// Children returns the living children of a process.
func Children(pid int) (children []int) {
	procs, _ := procfs.AllProcs()
	for _, proc := range procs {
		if stat, err := proc.Stat(); err == nil && stat.PPID == pid && stat.State != "Z" {
			children = append(children, proc.PID)
		}
	}
	return children
}

func runnersIn(data string) (pids []int) {
	procs, _ := procfs.AllProcs()
	for _, proc := range procs {
		if args, _ := proc.CmdLine(); len(args) > 2 && args[1] == "__runner" && strings.HasPrefix(args[2], data+"/") {
			pids = append(pids, proc.PID)
		}
	}
	return pids
}

// TaskProcesses returns those of the tasks whose trackers keep their data below dir.
func TaskProcesses(dir string) (pids []int) {
	procs, _ := procfs.AllProcs()
	for _, proc := range procs {
		env, _ := proc.Environ()
		if slices.ContainsFunc(env, func(v string) bool { return strings.HasPrefix(v, "TMPDIR="+dir+"/") }) {
			pids = append(pids, proc.PID)
		}
	}
	return pids
}

// WatchTaskMemory follows the processes that sort for the tasks below dir. stop returns the
// most bytes that any had resident.
func WatchTaskMemory(dir string) (stop func() uint64) {
	var peak uint64
	var watching sync.WaitGroup
	done := make(chan struct{})
	watching.Go(func() {
		for {
			for _, pid := range TaskProcesses(dir) {
				if proc, err := procfs.NewProc(pid); err == nil {
					if status, _ := proc.NewStatus(); status.Name == "drover-task" {
						peak = max(peak, status.VmHWM)
					}
				}
			}
			select {
			case <-done:
				return
			case <-time.After(50 * time.Millisecond):
			}
		}
	})
	return func() uint64 {
		close(done)
		watching.Wait()
		return peak
	}
}

// checkStopped fails while a SIGSTOP has yet to reach any thread of a process.
func checkStopped(pid int) error {
	threads, err := procfs.AllThreads(pid)
	for _, thread := range threads {
		if stat, err := thread.Stat(); err == nil && stat.State != "T" {
			return fmt.Errorf("thread %d of process %d is in state %s, not stopped", thread.PID, pid, stat.State)
		}
	}
	return err
}

// checkNoStrays fails while a task works in dir, or a process of one of the binaries,
// such as a runner, has dir in its arguments.
func checkNoStrays(binaries map[string]bool, dir string) error {
	procs, err := procfs.AllProcs()
	for _, proc := range procs {
		// A process that has just gone, or is another user's, yields nothing.
		cwd, _ := proc.Cwd()
		args, _ := proc.CmdLine()
		inDir := func(path string) bool { return strings.HasPrefix(path+"/", dir+"/") }
		isDrover := slices.ContainsFunc(args, func(arg string) bool { return binaries[arg] })
		if inDir(cwd) || isDrover && slices.ContainsFunc(args, inDir) {
			return fmt.Errorf("process %d outlives its cluster: %q", proc.PID, args)
		}
	}
	return err
}
