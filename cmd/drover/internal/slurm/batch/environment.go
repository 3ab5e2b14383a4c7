package batch

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/cmd/drover/internal/slurm/syntax"
	"github.com/drover/drover/fsm/model"
)

const (
	// DirVariable names a folder that belongs to one run of a job. It is set only inside a job.
	DirVariable = "DROVER_SLURM_DIR"
	// AddrVariable gives a job its submitter's DROVER_ADDR, so that Slurm's commands find the cluster from inside it.
	AddrVariable = "DROVER_SLURM_ADDR"
	// KeyVariable does the same for the path in DROVER_KEY. The key itself never travels.
	KeyVariable = "DROVER_SLURM_KEY"
	// threadsVariable has the value that Drover gave to model.ThreadVariables, if the submitter gave none.
	threadsVariable = "DROVER_SLURM_THREADS"
	// oddPrefix begins the variables that carry others past sh, which drops a name such as BASH_FUNC_module%%.
	oddPrefix = "DROVER_SLURM_ENV_"
)

// Commands are the names of Slurm's programs that Drover has.
var Commands = []string{"sacct", "sbatch", "scancel", "scontrol", "sinfo", "squeue", "srun"}

// Variables are an environment, by name.
type Variables map[string]string

// Environment returns the caller's variables.
func Environment() Variables {
	env := Variables{}
	for _, pair := range os.Environ() {
		if name, value, ok := strings.Cut(pair, "="); ok && name != "" {
			env[name] = value
		}
	}
	return env
}

// Pairs returns the variables as KEY=VALUE, in order.
func (v Variables) Pairs() (pairs []string) {
	for _, name := range slices.Sorted(maps.Keys(v)) {
		pairs = append(pairs, name+"="+v[name])
	}
	return pairs
}

// isOfJob reports whether a variable describes the job that the caller runs in, so that it would be wrong for another.
func (v Variables) isOfJob(name string) bool {
	if slices.Contains(model.ThreadVariables(), name) {
		return v[name] == v[threadsVariable]
	}
	prefixes := []string{"SLURM_JOB", "SLURM_ARRAY_", "SLURM_STEP", "SLURM_RESTART_COUNT", "SLURM_OPEN_MODE", "SLURM_OVERCOMMIT"}
	return v["SLURM_JOB_ID"] != "" && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// submittersEnvironment returns the caller's variables, less those that describe this machine or the job that the
// caller runs in.
func submittersEnvironment() Variables {
	all, env := Environment(), Variables{}
	for name, value := range all {
		ofMachine := slices.Contains([]string{"PWD", "OLDPWD", "TMPDIR", "HOSTNAME", "XDG_RUNTIME_DIR", "CUDA_VISIBLE_DEVICES", "_"}, name)
		if !all.isOfJob(name) && !ofMachine && !strings.HasPrefix(name, "DROVER_") {
			env[name] = value
		}
	}
	return env
}

// Exported returns the variables that a value of --export passes on. all are those that ALL stands for.
func Exported(export string, all Variables) (Variables, error) {
	exported, named := Variables{}, Variables{}
	var quote rune
	for _, item := range strings.FieldsFunc(cmp.Or(export, "ALL"), func(c rune) bool {
		if c == quote {
			quote = 0
		} else if quote == 0 && (c == '"' || c == '\'') {
			quote = c
		}
		return c == ',' && quote == 0
	}) {
		switch name, value, hasValue := strings.Cut(item, "="); {
		case name == "":
			return nil, fmt.Errorf("--export has a value without a name: write NAME or NAME=VALUE")
		case hasValue:
			named[name] = value
		case strings.EqualFold(name, "ALL"):
			maps.Copy(exported, all)
		default: // NONE and NIL name no variable
			if value, ok := os.LookupEnv(name); ok {
				named[name] = value
			}
		}
	}
	maps.Copy(exported, named)
	return exported, nil
}

// UserName returns the caller's Unix name, as clients know it. It is only ever shown or searched for: the key says
// who the caller is.
func UserName() string {
	if name := os.Getenv("USER"); name != "" {
		return name
	} else if u, err := user.Current(); err == nil {
		return u.Username
	}
	return strconv.Itoa(os.Getuid())
}

// setEnvironment gives the job the exported variables as secrets, and those of Slurm's that are the same for all its
// runs. It returns the programs that the job needs in order to find Slurm's commands.
func (r *Request) setEnvironment(exported Variables, partition string) (programs map[string][]byte) {
	for name, value := range r.slurmVariables(partition) {
		if delete(exported, name); value != "" {
			r.spec.Env = append(r.spec.Env, []byte(name+"="+value))
		}
	}
	r.defaultThreads = !slices.ContainsFunc(model.ThreadVariables(), func(name string) bool { return exported[name] != "" })
	if r.defaultThreads && r.resources.Tasks > 1 { // Drover's default is all of the job's CPUs, which its tasks share
		for _, name := range model.ThreadVariables() {
			r.spec.Env = append(r.spec.Env, fmt.Appendf(nil, "%s=%d", name, max(r.resources.CPUsPerTask, 1)))
		}
	}
	slices.SortFunc(r.spec.Env, slices.Compare)

	if addr := cmp.Or(os.Getenv("DROVER_ADDR"), os.Getenv(AddrVariable)); addr != "" {
		exported[AddrVariable] = addr
	}
	if path := cmp.Or(os.Getenv("DROVER_KEY"), os.Getenv(KeyVariable)); filepath.IsAbs(path) {
		exported[KeyVariable] = path
	} else if path != "" {
		exported[KeyVariable] = filepath.Join(r.submitDir, path)
	}
	for _, name := range []string{"XDG_CONFIG_HOME", "XDG_STATE_HOME"} { // these lead to a login, or to a `drover dev`
		if dir := cmp.Or(exported[name], os.Getenv(name)); dir != "" {
			exported[name] = dir
		}
	}
	for i, pair := range exported.Pairs() {
		if name, _, _ := strings.Cut(pair, "="); !isShellName(name) {
			pair = oddPrefix + strconv.Itoa(i) + "=" + pair
		}
		r.spec.Secrets = append(r.spec.Secrets, []byte(pair))
	}
	if r.script.loginShell() != nil {
		return commandWrappers("")
	}
	return commandWrappers(exported["PATH"])
}

func isShellName(name string) bool {
	const letters = "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	return strings.Trim(name, letters+"0123456789") == "" && strings.Contains(letters, name[:1])
}

// slurmVariables returns Slurm's variables that are known at the submit. An empty one is to be unset.
func (r *Request) slurmVariables(partition string) Variables {
	host, _ := os.Hostname() // without one, the variable stays unset
	d, s := r.description, r.settings
	v := Variables{
		"SLURM_JOB_NAME": r.spec.Name, "SLURM_JOB_USER": UserName(), "SLURM_JOB_PARTITION": partition, "SLURM_CLUSTER_NAME": syntax.Cluster,
		"SLURM_SUBMIT_DIR": r.submitDir, "SLURM_SUBMIT_HOST": host, "SLURM_JOB_ACCOUNT": d.Account, "SLURM_JOB_QOS": d.QOS,
		"SLURM_JOB_NUM_NODES": "1", "SLURM_NNODES": "1", "SLURM_NODEID": "0", "SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_GTIDS": "0",
		"SLURM_NTASKS": d.Tasks, "SLURM_NPROCS": d.Tasks, "SLURM_CPUS_PER_TASK": d.CPUsPerTask, "SLURM_MEM_PER_CPU": d.MemoryPerCPU,
		"SLURM_NTASKS_PER_NODE": s.Get("ntasks-per-node"), "SLURM_JOB_DEPENDENCY": s.Get("dependency"), "SLURM_EXPORT_ENV": "",
		"SLURM_GPUS": s.Get("gpus"), "SLURM_GPUS_PER_NODE": s.Get("gpus-per-node"), "SLURM_GPUS_PER_TASK": s.Get("gpus-per-task"),
		"SLURM_NTASKS_PER_GPU": s.Get("ntasks-per-gpu"),
		"SLURM_CPUS_PER_GPU":   s.Get("cpus-per-gpu"), "SLURM_GPUS_ON_NODE": countText(r.resources.GPUs), "SLURM_MEM_PER_NODE": "",
	}
	if s.Has("mem") {
		v["SLURM_MEM_PER_NODE"] = countText(r.resources.memory)
	}
	if s.Has("open-mode") {
		v["SLURM_OPEN_MODE"] = map[bool]string{true: "a", false: "t"}[r.appends]
	}
	if s.Has("overcommit") {
		v["SLURM_OVERCOMMIT"] = "1"
	}
	if indexes := syntax.Indexes(r.spec.Ranges); len(indexes) > 0 {
		v["SLURM_ARRAY_TASK_COUNT"], v["SLURM_ARRAY_TASK_STEP"] = countText(indexes.Len()), countText(indexes.Stride())
		v["SLURM_ARRAY_TASK_MIN"], v["SLURM_ARRAY_TASK_MAX"] = fmt.Sprint(indexes[0].First), fmt.Sprint(indexes[len(indexes)-1].Last)
	}
	return v
}
