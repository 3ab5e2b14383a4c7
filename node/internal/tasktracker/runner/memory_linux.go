package runner

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// What counts is the memory that only swap could take from a task: its heap, its stacks
// and the shared memory that it maps. The pages of a mapped file do not.

// maxrssUnit is the unit of Rusage.Maxrss, in bytes.
const maxrssUnit = 1 << 10

// listProcesses returns the runner's descendants, with their memory.
func listProcesses(int) (processes []processMemory) {
	for parent, pid := range descendants {
		if !shareAllMemory(parent, pid) {
			processes = append(processes, processMemory{pid, heldBy(pid)})
		}
	}
	return processes
}

// descendants yields the parent and the pid of each of the runner's descendants, parents first.
func descendants(yield func(parent, pid int) bool) {
	childrenOf := listChildren
	if !kernelListsChildren() {
		childrenOf = scanChildren()
	}
	seen := map[int]bool{} // a walk is no snapshot, and may meet a process twice
	for queue := []int{os.Getpid()}; len(queue) > 0; queue = queue[1:] {
		for _, pid := range childrenOf(queue[0]) {
			if seen[pid] {
				continue
			}
			if seen[pid], queue = true, append(queue, pid); !yield(queue[0], pid) {
				return
			}
		}
	}
}

var kernelListsChildren = sync.OnceValue(func() bool { return unix.Access("/proc/thread-self/children", unix.R_OK) == nil })

// listChildren asks each thread, since a child belongs to the one that forked it.
func listChildren(pid int) (children []int) {
	for _, thread := range threadsOf(pid) {
		list, _ := os.ReadFile(thread + "/children") // it may have gone
		for field := range bytes.FieldsSeq(list) {
			if child, err := strconv.Atoi(string(field)); err == nil {
				children = append(children, child)
			}
		}
	}
	return children
}

// scanChildren stands in for listChildren, at the cost of reading all of /proc.
func scanChildren() func(pid int) []int {
	byParent, _ := scanProcesses() // signalTree complains of this
	return func(pid int) (children []int) {
		for _, p := range byParent[pid] {
			children = append(children, p.PID)
		}
		return children
	}
}

// threadsOf returns the /proc folder of each thread of a process.
func threadsOf(pid int) (threads []string) {
	dir := fmt.Sprintf("/proc/%d/task/", pid)
	entries, _ := os.ReadDir(dir) // it may have gone
	for _, entry := range entries {
		threads = append(threads, dir+entry.Name())
	}
	return threads
}

// shareAllMemory reports whether two processes are known to be a parent and its child
// of vfork. A container may forbid the question.
func shareAllMemory(a, b int) bool {
	const kcmpVM = 1
	order, _, errno := unix.Syscall6(unix.SYS_KCMP, uintptr(a), uintptr(b), kcmpVM, 0, 0, 0)
	return errno == 0 && order == 0
}

func heldBy(pid int) uint64 {
	read := func(dir string) (uint64, bool) {
		status, _ := os.ReadFile(dir + "/status") // it may have gone
		return sumOfKind(status, "RssAnon", "RssShmem", "VmRSS", "VmSwap")
	}
	held, ok := read(fmt.Sprint("/proc/", pid))
	if !ok { // its first thread has ended, but others may go on
		for _, thread := range threadsOf(pid) {
			if held, ok = read(thread); ok {
				break
			}
		}
	}
	return held
}

// shareOf is what a process holds, with each page divided among all who hold it. Where
// the kernel will not tell, the whole stands in.
func shareOf(h processMemory) uint64 {
	rollup, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", h.pid))
	if errors.Is(err, fs.ErrNotExist) { // before Linux 4.14
		rollup, _ = os.ReadFile(fmt.Sprintf("/proc/%d/smaps", h.pid))
	}
	if share, ok := sumOfKind(rollup, "Pss_Anon", "Pss_Shmem", "Pss", "SwapPss"); ok {
		return share
	}
	return heldBy(h.pid)
}

// sumOfKind adds up the fields that count. An older kernel has only one for all that is resident.
func sumOfKind(table []byte, anonymous, shared, resident, swapped string) (total uint64, found bool) {
	if !bytes.Contains(table, []byte("\n"+anonymous+":")) {
		return sumFields(table, resident, swapped)
	}
	return sumFields(table, anonymous, shared, swapped)
}

// sumFields adds up some of a table's lines, such as "VmRSS:  1024 kB", in bytes.
func sumFields(table []byte, names ...string) (total uint64, found bool) {
	for line := range bytes.Lines(table) {
		if name, value, _ := bytes.Cut(line, []byte(":")); slices.Contains(names, string(name)) {
			kilobytes, _ := strconv.ParseUint(string(bytes.Trim(value, " \tkB\n")), 10, 64)
			total, found = total+kilobytes<<10, true
		}
	}
	return total, found
}

// inheritedPeak is the peak that the runner's children start from. Our own rusage would
// not do, since that has started from the tracker's.
func inheritedPeak() uint64 {
	status, _ := os.ReadFile("/proc/self/status") // without it, no peak is doubted
	peak, _ := sumFields(status, "VmHWM")
	return peak
}

// alwaysSample says that it is cheap enough to sample a task that has no limit.
const alwaysSample = true
