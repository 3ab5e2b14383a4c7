package batch

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/drover/drover/cmd/drover/internal/slurm/syntax"
)

// Resources are what a job or a step asks for. What it does not ask for is 0.
type Resources struct {
	Tasks, CPUsPerTask, GPUs, GPUsPerTask, TasksPerGPU uint64
	// gpuType is a model, such as a100.
	gpuType string

	cpus uint64
	// memory and memoryPerCPU are in MiB.
	memory, memoryPerCPU uint64
	wholeNode            bool
}

// ParseResources reads the options that ask for tasks, CPUs, memory and GPUs.
func ParseResources(s syntax.Settings) (r Resources, failure error) {
	count := func(name string) uint64 {
		text, given := s.Lookup(name)
		n, err := strconv.ParseUint(text, 10, 16)
		if given && (err != nil || n == 0) {
			failure = cmp.Or(failure, fmt.Errorf("Invalid numeric value %.40q for --%s: give a whole number from 1", text, name))
		}
		return n
	}
	size := func(name string) uint64 {
		text, given := s.Lookup(name)
		mib, err := syntax.ParseMemory(text)
		if given && err != nil {
			failure = cmp.Or[error](failure, syntax.UsageError(fmt.Sprintf("Invalid --%s specification: %v", name, err)))
		}
		return mib
	}
	gpus := func(name, text string) uint64 {
		n, kind, err := parseGPUs(text)
		if r.gpuType = cmp.Or(r.gpuType, kind); err != nil {
			failure = cmp.Or(failure, fmt.Errorf("Invalid generic resource (gres) specification: --%s=%.60s: %w", name, s.Get(name), err))
		}
		return n
	}

	r.Tasks, r.CPUsPerTask = cmp.Or(count("ntasks"), count("ntasks-per-node")), count("cpus-per-task")
	if perNode := count("ntasks-per-node"); perNode > 0 && r.Tasks > perNode {
		return r, fmt.Errorf("--ntasks=%d with --ntasks-per-node=%d needs several nodes, which is not supported: make them equal", r.Tasks, perNode)
	}
	if gres := s.Get("gres"); gres != "" && !strings.EqualFold(gres, "none") {
		name, rest, _ := strings.Cut(strings.TrimPrefix(gres, "gres:"), ":")
		if name != "gpu" || strings.Contains(rest, ",") {
			return r, fmt.Errorf("Invalid generic resource (gres) specification: --gres=%.60s is not supported: the one resource is gpu, as in --gres=gpu:2", gres)
		}
		r.GPUs = gpus("gres", cmp.Or(rest, "1"))
	}
	r.GPUs = max(r.GPUs, gpus("gpus", s.Get("gpus")), gpus("gpus-per-node", s.Get("gpus-per-node")))
	if r.GPUsPerTask = gpus("gpus-per-task", s.Get("gpus-per-task")); r.GPUsPerTask > 0 {
		r.Tasks = cmp.Or(r.Tasks, r.GPUs/r.GPUsPerTask)
		r.GPUs = max(r.GPUs, r.GPUsPerTask*max(r.Tasks, 1))
	}
	if r.TasksPerGPU = count("ntasks-per-gpu"); r.TasksPerGPU > 0 {
		r.GPUs = cmp.Or(r.GPUs, (r.Tasks+r.TasksPerGPU-1)/r.TasksPerGPU)
		r.Tasks = cmp.Or(r.Tasks, r.GPUs*r.TasksPerGPU)
	}

	if r.cpus = max(r.CPUsPerTask, 1); !s.Has("overcommit") {
		r.cpus *= max(r.Tasks, 1)
	}
	r.cpus = max(r.cpus, count("mincpus"), count("cpus-per-gpu")*r.GPUs)
	r.memoryPerCPU = size("mem-per-cpu")
	r.memory = cmp.Or(size("mem"), r.memoryPerCPU*r.cpus, size("mem-per-gpu")*r.GPUs)
	r.wholeNode = s.Has("exclusive") || s.Has("mem") && r.memory == 0 // 0 is all the memory
	return r, failure
}

// parseGPUs reads COUNT, TYPE or TYPE:COUNT. "" is none.
func parseGPUs(text string) (count uint64, kind string, _ error) {
	kind, digits, both := strings.Cut(text, ":")
	if !both {
		if n, err := strconv.ParseUint(cmp.Or(text, "0"), 10, 16); err == nil {
			return n, "", nil
		}
		digits = "1"
	}
	count, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return 0, "", fmt.Errorf("write COUNT or TYPE:COUNT")
	}
	return count, kind, nil
}
