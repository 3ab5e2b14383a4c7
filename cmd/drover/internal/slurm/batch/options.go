// Package batch turns the options of sbatch or srun, and a script, into a Drover job.
//
// The job ships the script together with a launcher, a few lines of sh that set Slurm's variables, change
// directory, redirect the output and then become the script. What Slurm shows of a job and Drover's spec has no
// field for is kept as the launcher's arguments: see Description.
package batch

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/drover/drover/cmd/drover/internal/slurm/syntax"
)

const (
	sharedOptions = `J/job-name= o/output= e/error= i/input= open-mode= D/chdir|workdir= t/time= comment= export= signal=
		c/cpus-per-task= n/ntasks= N/nodes= ntasks-per-node|tasks-per-node= mincpus= O/overcommit exclusive=?
		mem= mem-per-cpu= mem-per-gpu= gres= G/gpus= gpus-per-node= gpus-per-task= cpus-per-gpu= ntasks-per-gpu=
		C/constraint= w/nodelist= x/exclude= p/partition= M/clusters|cluster= d/dependency= H/hold b/begin= nice=?
		Q/quiet test-only`

	// ignoredOptions cannot change what a job computes.
	ignoredOptions = `A/account= q/qos= wckey= mail-type= mail-user= mem-bind= hint= m/distribution= s/oversubscribe v/verbose
		time-min= k/no-kill=? contiguous switches= use-min-nodes spread-job profile= acctg-freq= prefer= threads-per-core=
		ntasks-per-core= ntasks-per-socket= gres-flags= cpu-freq= gpu-freq= delay-boot=`

	refusedOptions = `reservation= L/licenses= deadline= tmp= bb= bbf= container= uid= gid= network= reboot priority= propagate=?
		F/nodefile= B/extra-node-info= sockets-per-node= cores-per-socket= gpus-per-socket= gpu-bind= S/core-spec= thread-spec=
		mcs-label= power= cluster-constraint=`
	refusedBySbatch = `get-user-env=? export-file= batch=`
	refusedBySrun   = `pty multi-prog x11=? bcast=? het-group= jobid= prolog= epilog= task-prolog= task-epilog= I/immediate=? r/relative= W/wait=`
)

// SbatchOptions returns the options of sbatch, with those that checkSupported refuses.
func SbatchOptions() []syntax.Option {
	return syntax.Options(strings.Join([]string{
		sharedOptions, ignoredOptions, refusedOptions, refusedBySbatch,
		"a/array= requeue no-requeue parsable W/wait wrap= kill-on-invalid-dep= ignore-pbs wait-all-nodes=",
	}, " "))
}

// SrunOptions returns the options of srun, with those that checkSupported refuses.
func SrunOptions() []syntax.Option {
	return syntax.Options(strings.Join([]string{
		sharedOptions, ignoredOptions, refusedOptions, refusedBySrun,
		"l/label u/unbuffered K/kill-on-bad-exit=? overlap exact whole mpi= cpu-bind|cpu_bind= E/preserve-env X/disable-status quit-on-interrupt",
	}, " "))
}

// checkSupported refuses, by name, the options that would change a result and that Drover cannot honour.
func checkSupported(settings syntax.Settings) error {
	refused := syntax.Options(refusedOptions + " " + refusedBySbatch + " " + refusedBySrun)
	for _, s := range settings {
		var instead string
		switch value, _ := settings.Lookup(s.Name); {
		case s.Name == "wait" && value == "": // sbatch's, which has no value
			continue
		case s.Name == "pty":
			instead = "tasks have no terminal, so run the command without it, or log in to the machine"
		case s.Name == "mpi" && value != "none":
			instead = "Drover starts no MPI ranks, so run mpirun in a job that has --cpus-per-task"
		case s.Name == "nodes" && value != "1" && !strings.HasPrefix(value, "1-"):
			instead = "a job runs on exactly one node, so give --nodes=1, or use --array"
		case s.Name == "begin" && value != "now":
			instead = "submit with --hold and release the job later, or use `drover schedule`"
		case s.Name == "clusters" && value != syntax.Cluster && value != "all":
			instead = "there is one cluster, named " + syntax.Cluster
		case s.Name == "kill-on-invalid-dep" && value != "yes":
			instead = "a job whose dependency can never be met is always cancelled, so leave it out"
		case slices.ContainsFunc(refused, func(o syntax.Option) bool { return o.Name == s.Name }):
			instead = "leave it out if the job can do without it"
		default:
			continue
		}
		return fmt.Errorf("--%s is not supported: %s", strings.TrimSuffix(s.Name+"="+settings.Get(s.Name), "="), instead)
	}
	return nil
}

// sbatchVariables maps what follows SBATCH_ in a variable's name to the option that it sets.
var sbatchVariables = map[string]string{
	"ACCOUNT": "account", "ARRAY_INX": "array", "CLUSTERS": "clusters", "CONSTRAINT": "constraint", "CONTAINER": "container",
	"CPUS_PER_GPU": "cpus-per-gpu", "ERROR": "error", "EXCLUSIVE": "exclusive", "EXPORT": "export", "GET_USER_ENV": "get-user-env",
	"GPUS": "gpus", "GPUS_PER_NODE": "gpus-per-node", "GPUS_PER_TASK": "gpus-per-task", "GRES": "gres", "IGNORE_PBS": "ignore-pbs",
	"INPUT": "input", "JOB_NAME": "job-name", "MEM_PER_CPU": "mem-per-cpu", "MEM_PER_GPU": "mem-per-gpu", "MEM_PER_NODE": "mem",
	"NO_REQUEUE": "no-requeue", "OPEN_MODE": "open-mode", "OUTPUT": "output", "OVERCOMMIT": "overcommit", "PARTITION": "partition",
	"QOS": "qos", "REQUEUE": "requeue", "RESERVATION": "reservation", "SIGNAL": "signal", "TIMELIMIT": "time", "WAIT": "wait",
}

// SbatchEnvironment returns the options that the caller's SBATCH_* variables set.
func SbatchEnvironment() (settings syntax.Settings) {
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		suffix, ok := strings.CutPrefix(name, "SBATCH_")
		switch option := sbatchVariables[suffix]; {
		case !ok || option == "":
		case slices.Contains([]string{"ignore-pbs", "no-requeue", "overcommit", "requeue", "wait"}, option):
			if value != "0" && !strings.EqualFold(value, "no") {
				settings = append(settings, syntax.Setting{Name: option})
			}
		case value != "" || option == "exclusive":
			settings = append(settings, syntax.Setting{Name: option, Value: value})
		}
	}
	return settings
}

// Merge joins the options of several sources, of which a later one overrides an earlier one. Within one source, only
// one way of asking for memory may be used.
func Merge(sources ...syntax.Settings) (merged syntax.Settings, _ error) {
	isMemory := func(s syntax.Setting) bool { return s.Name == "mem" || strings.HasPrefix(s.Name, "mem-per-") }
	for _, source := range sources {
		if i := slices.IndexFunc(source, isMemory); i >= 0 {
			if slices.ContainsFunc(source, func(s syntax.Setting) bool { return isMemory(s) && s.Name != source[i].Name }) {
				return nil, fmt.Errorf("--mem, --mem-per-cpu, and --mem-per-gpu are mutually exclusive: give only one")
			}
			merged = slices.DeleteFunc(merged, isMemory)
		}
		merged = append(merged, source...)
	}
	return merged, checkSupported(merged)
}

// Support returns a note for the help on an option of sbatch or srun, and whether the option is always refused.
func Support(o syntax.Option) (note string, refused bool) {
	among := func(declarations string) bool {
		return slices.ContainsFunc(syntax.Options(declarations), func(other syntax.Option) bool { return other.Name == o.Name && other.Arity == o.Arity })
	}
	if among(ignoredOptions + " cpu-bind= wait-all-nodes=") {
		note = " (has no effect)"
	}
	return note, among(refusedOptions + " " + refusedBySbatch + " " + refusedBySrun)
}
