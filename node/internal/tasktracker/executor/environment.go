package executor

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/tasktracker/account"
)

// defaultPath serves a tracker that was started with no PATH.
const defaultPath = "/usr/local/bin:/usr/bin:/bin"

const gpuVariable = "CUDA_VISIBLE_DEVICES"

// An environment maps variables to their values. A task's is built in layers,
// each of which overrides the last: the tracker's, the job's, and Drover's own.
type environment map[string]string

func (env environment) set(pair string) {
	if name, value, ok := strings.Cut(pair, "="); ok {
		env[name] = value
	}
}

// baseEnvironment is what every task gets from its tracker.
func baseEnvironment(config Config, user *account.Account) environment {
	env := environment{}
	pass := func(names ...string) {
		for _, name := range names {
			if value, ok := os.LookupEnv(name); ok {
				env[name] = value
			}
		}
	}
	env["PATH"] = cmp.Or(os.Getenv("PATH"), defaultPath)
	env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID" // so that CUDA numbers the GPUs as nvidia-smi does
	pass("LANG")
	if config.InheritEnv {
		for _, pair := range os.Environ() {
			env.set(pair)
		}
		delete(env, "TMPDIR") // the task does not share the caller's
	}
	for name, value := range map[string]string{"HOME": user.Home, "USER": user.Name, "LOGNAME": user.Name} {
		if env[name] == "" || user.Credential != nil {
			env[name] = value
		}
	}
	pass(config.PassEnv...)
	delete(env, "DROVER_KEY")
	env["DROVER_TRACKER"], env["DROVER_HOST"] = config.Tracker, config.Host
	return env
}

// forJob returns the variables that all of a job's attempts get, as KEY=VALUE pairs.
func (env environment) forJob(id model.JobID, spec *model.JobSpec, hasGPUs bool) []string {
	merged := maps.Clone(env)
	// An inherited PWD names the tracker's working directory.
	if cwd := spec.GetCwd(); len(cwd) == 0 {
		delete(merged, "PWD")
	} else if merged["PWD"] != "" {
		merged["PWD"] = string(cwd)
	}
	for _, pair := range slices.Concat(spec.GetEnv(), spec.GetEnvTemplates(), spec.GetSecrets()) { // each attempt fills in the templates
		merged.set(string(pair))
	}
	merged["DROVER_TRACKER"], merged["DROVER_HOST"], merged["DROVER_JOB"] = env["DROVER_TRACKER"], env["DROVER_HOST"], id.String()
	for _, name := range []string{"DROVER_TASK", "DROVER_ITEM", "DROVER_ATTEMPT", "DROVER_CPUS", "DROVER_OUT"} {
		delete(merged, name) // each attempt has its own
	}
	if hasGPUs {
		delete(merged, gpuVariable)
	}
	return merged.list()
}

// unsetThreadVariables returns those that are left for Drover to set. If OMP_NUM_THREADS is set there
// are none, since most libraries follow that one unless they are given their own.
func unsetThreadVariables(env []string) []string {
	isSet := func(name string) bool {
		return slices.ContainsFunc(env, func(pair string) bool { return strings.HasPrefix(pair, name+"=") })
	}
	if isSet("OMP_NUM_THREADS") {
		return nil
	}
	return slices.DeleteFunc(model.ThreadVariables(), isSet)
}

func (env environment) list() []string {
	pairs := make([]string, 0, len(env))
	for _, name := range slices.Sorted(maps.Keys(env)) {
		pairs = append(pairs, name+"="+env[name])
	}
	return pairs
}

// environment adds an attempt's own variables to its job's. The runner adds TMPDIR and
// DROVER_OUT.
func (a *attempt) environment() []string {
	cpus := strconv.Itoa(a.assignment.Need().Slots)
	env := append(slices.Clip(a.user.env),
		"DROVER_CPUS="+cpus,
		"DROVER_TASK="+strconv.FormatUint(a.assignment.GetTaskNumber(), 10),
		"DROVER_ITEM="+string(a.job.spec.Text(a.assignment.GetItem())),
		"DROVER_ATTEMPT="+strconv.FormatUint(uint64(a.id.Number), 10),
	)
	for _, name := range a.user.threadVariables {
		env = append(env, name+"="+cpus)
	}
	if a.config.HasGPUs {
		// Set it even if it is empty: without it, a task that was given no GPU would see them all.
		env = append(env, gpuVariable+"="+strings.Join(a.gpus, ","))
	}
	return env
}

// overridden returns pairs with others, which replace any of the same names.
func overridden(pairs, others []string) []string {
	if len(others) == 0 {
		return pairs
	}
	env := environment{}
	for _, pair := range slices.Concat(pairs, others) {
		env.set(pair)
	}
	return env.list()
}
