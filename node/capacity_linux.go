package node

import (
	"io/fs"
	"math"
	"os"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// detectCores returns how many cores tasks can use, given this process's CPU affinity and cgroup
// quota, and the quota of the tasks' own cgroup if they have one.
func detectCores(cgroup string) int {
	return int(min(uint64(runtime.NumCPU()), cgroupCores(os.DirFS("/"), ancestors(cgroup)...)))
}

func detectMemory(cgroup string) (uint64, error) {
	var machine unix.Sysinfo_t
	if err := unix.Sysinfo(&machine); err != nil {
		return 0, err
	}
	return min(uint64(machine.Totalram)*uint64(machine.Unit), cgroupMemory(os.DirFS("/"), ancestors(cgroup)...)), nil //nolint:unconvert // it is narrower on some machines
}

// ancestors returns an absolute path and the folders above it, as paths within the root.
func ancestors(dir string) (dirs []string) {
	for dir = path.Join(".", dir); dir != "."; dir = path.Dir(dir) {
		dirs = append(dirs, dir)
	}
	return dirs
}

// cgroupCores returns the lowest CPU quota of this process's cgroups and some others, in whole cores and at
// least 1.
func cgroupCores(root fs.FS, others ...string) uint64 {
	cores := uint64(math.MaxUint64)
	for _, dir := range append(cgroupsOf(root, "cpu"), others...) {
		if quota := readNumbers(root, dir, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"); len(quota) == 2 && quota[1] > 0 {
			cores = min(cores, max(quota[0]/quota[1], 1))
		}
	}
	return cores
}

// cgroupMemory returns the lowest memory limit of this process's cgroups and some others.
func cgroupMemory(root fs.FS, others ...string) uint64 {
	limits := []uint64{math.MaxUint64}
	for _, dir := range append(cgroupsOf(root, "memory"), others...) {
		limits = append(limits, readNumbers(root, dir, "memory.max", "memory.limit_in_bytes")...)
	}
	return slices.Min(limits)
}

// readNumbers returns the numbers in those of the named files that exist. A cgroup without a
// limit has "max" or -1 there, which is skipped.
func readNumbers(root fs.FS, dir string, names ...string) (numbers []uint64) {
	for _, name := range names {
		text, _ := fs.ReadFile(root, path.Join(dir, name))
		for field := range strings.FieldsSeq(string(text)) {
			if n, err := strconv.ParseUint(field, 10, 64); err == nil {
				numbers = append(numbers, n)
			}
		}
	}
	return numbers
}

// cgroupsOf returns the folders of this process's cgroup and its ancestors, as far as they are
// mounted. It covers cgroup v2, and the v1 hierarchy that has the given controller.
func cgroupsOf(root fs.FS, controller string) (dirs []string) {
	has := func(list string) bool { return slices.Contains(strings.Split(list, ","), controller) }
	own := map[string]string{} // by the type of the file system
	memberships, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(memberships)) {
		switch fields := strings.SplitN(strings.TrimSuffix(line, "\n"), ":", 3); {
		case len(fields) < 3:
		case fields[1] == "":
			own["cgroup2"] = fields[2]
		case has(fields[1]):
			own["cgroup"] = fields[2]
		}
	}

	mounts, _ := fs.ReadFile(root, "proc/self/mountinfo")
	for line := range strings.Lines(string(mounts)) {
		// As in: 40 36 0:36 /docker/1f /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory
		before, after, _ := strings.Cut(line, " - ")
		mount, source := strings.Fields(before), strings.Fields(after)
		if len(mount) < 5 || len(source) < 3 || own[source[0]] == "" || source[0] == "cgroup" && !has(source[2]) {
			continue
		}
		top, at := mountEscapes.Replace(mount[3]), mountEscapes.Replace(mount[4])
		below, ok := strings.CutPrefix(own[source[0]]+"/", strings.TrimSuffix(top, "/")+"/")
		for dir := path.Clean(below); ok; dir, ok = path.Dir(dir), path.Dir(dir) != dir {
			dirs = append(dirs, path.Join(".", at, dir))
		}
	}
	return dirs
}

// mountEscapes undoes the escapes in mountinfo. They do occur, since systemd puts backslashes
// in the names of its cgroups.
var mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
