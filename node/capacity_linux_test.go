package node

import (
	"math"
	"testing"
	"testing/fstest"
)

func TestCgroupLimits(t *testing.T) {
	const (
		unified = "30 24 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
		none    = math.MaxUint64
	)
	for name, test := range map[string]struct {
		files         map[string]string
		cores, memory uint64
	}{
		"no cgroups": {nil, none, none},
		"a slice is tighter than its service": {map[string]string{
			"proc/self/cgroup": "0::/a.slice/b.service\n", "proc/self/mountinfo": unified,
			"sys/fs/cgroup/a.slice/b.service/cpu.max": "max 100000\n", "sys/fs/cgroup/a.slice/b.service/memory.max": "9000\n",
			"sys/fs/cgroup/a.slice/cpu.max": "250000 100000\n", "sys/fs/cgroup/a.slice/memory.max": "4096\n",
			"sys/fs/cgroup/other.slice/memory.max": "1\n",
		}, 2, 4096},
		"a container with a namespace": {map[string]string{
			"proc/self/cgroup": "0::/\n", "proc/self/mountinfo": unified,
			"sys/fs/cgroup/cpu.max": "50000 100000\n", "sys/fs/cgroup/memory.max": "max\n",
		}, 1, none},
		"a container on the old hierarchy": {map[string]string{
			"proc/self/cgroup": "5:cpuset:/\n4:memory:/docker\\x2d1\n3:cpu,cpuacct:/docker\\x2d1/in\n",
			"proc/self/mountinfo": `1 0 0:1 /docker\134x2d1 /c/memory ro - cgroup cgroup rw,memory` + "\n" +
				`2 0 0:2 /docker\134x2d1 /c/cpu ro - cgroup cgroup rw,cpu,cpuacct` + "\n" +
				`3 0 0:1 /docker /elsewhere ro - cgroup cgroup rw,memory` + "\n",
			"c/memory/memory.limit_in_bytes": "8192\n", "elsewhere/memory.limit_in_bytes": "1\n",
			"c/cpu/in/cpu.cfs_quota_us": "-1\n", "c/cpu/in/cpu.cfs_period_us": "100000\n",
			"c/cpu/cpu.cfs_quota_us": "300000\n", "c/cpu/cpu.cfs_period_us": "100000\n",
		}, 3, 8192},
	} {
		root := fstest.MapFS{}
		for path, text := range test.files {
			root[path] = &fstest.MapFile{Data: []byte(text)}
		}
		if cores, memory := cgroupCores(root), cgroupMemory(root); cores != test.cores || memory != test.memory {
			t.Errorf("%s: got %d cores and %d bytes, want %d and %d", name, cores, memory, test.cores, test.memory)
		}
	}
}

func TestLimitsOfTheTasksOwnCgroupCount(t *testing.T) {
	root := fstest.MapFS{
		"sys/fs/cgroup/a.slice/tasks.service/cpu.max": {Data: []byte("300000 100000\n")},
		"sys/fs/cgroup/a.slice/memory.max":            {Data: []byte("4096\n")},
	}
	dirs := ancestors("/sys/fs/cgroup/a.slice/tasks.service")
	if cores, memory := cgroupCores(root, dirs...), cgroupMemory(root, dirs...); cores != 3 || memory != 4096 {
		t.Errorf("got %d cores and %d bytes, want 3 and 4096", cores, memory)
	}
}
