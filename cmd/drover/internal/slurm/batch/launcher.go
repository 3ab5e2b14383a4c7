package batch

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/drover/drover/cmd/drover/internal/slurm/syntax"
)

// The files that a job ships.
const (
	launcherName = "slurm_job"
	scriptName   = "slurm_script"
	stdinName    = "slurm_stdin"
)

// launcherStart sets the variables that differ from run to run. It uses no variable of its own, which might be one
// of the user's. DROVER_JOB is an id such as job_202612251200_0007.
const launcherStart = `#!/bin/sh
export ` + DirVariable + `="$PWD" SLURM_JOB_ID="${DROVER_JOB##*_}" SLURM_TASK_PID=$$
SLURM_JOB_ID=${SLURM_JOB_ID#"${SLURM_JOB_ID%%[!0]*}"}
export SLURMD_NODENAME="$DROVER_HOST" SLURM_JOB_NODELIST="$DROVER_HOST" SLURM_NODELIST="$DROVER_HOST"
export SLURM_CPUS_ON_NODE="$DROVER_CPUS" SLURM_JOB_CPUS_PER_NODE="$DROVER_CPUS"
export SLURM_TASKS_PER_NODE="${SLURM_NTASKS:-$((DROVER_CPUS / ${SLURM_CPUS_PER_TASK:-1}))}"
[ "$DROVER_ATTEMPT" = 0 ] || export SLURM_RESTART_COUNT="$DROVER_ATTEMPT"
[ -z "${CUDA_VISIBLE_DEVICES-}" ] || export SLURM_JOB_GPUS="$CUDA_VISIBLE_DEVICES"
`

const accessAdvice = "its folder must be there, and an admin lets you write as your own account with drover user update NAME --account NAME"

// launcher returns the program that starts the script. It forks no process, and the script takes its place as the
// task's main process. All of the user's text in it has gone through quote.
func (r *Request) launcher(programs map[string][]byte) []byte {
	text := bytes.NewBufferString(launcherStart)
	line := func(format string, args ...any) { fmt.Fprintf(text, format+"\n", args...) }
	if len(r.spec.Ranges) > 0 {
		line(`export SLURM_ARRAY_JOB_ID="$SLURM_JOB_ID" SLURM_ARRAY_TASK_ID="$DROVER_TASK"`)
		line(`SLURM_JOB_ID=$((%d + SLURM_JOB_ID * %d + DROVER_TASK))`, uint64(syntax.ElementBase), syntax.ArraySize)
	}
	line(`export SLURM_JOBID="$SLURM_JOB_ID"`)
	if r.defaultThreads {
		line(`export %s="$OMP_NUM_THREADS"`, threadsVariable)
	}
	if programs["srun"] != nil {
		line(`PATH="$%s:$PATH"`, DirVariable)
	}
	if programs[stdinName] != nil {
		line(`exec <%s`, stdinName)
	}

	// A file is emptied and then opened for appending, so that several writers do not overwrite each other. If a
	// step fails, the shell's message goes to the task's stderr, where `drover job why` finds it.
	d := r.description
	line(`fail() { echo "sbatch: cannot $1 on $DROVER_HOST as uid $(id -u): %s" >&2; exit 1; }`, accessAdvice)
	line(`cd %s || fail "enter the job's folder"`, quote(d.Dir))
	var redirections []string
	for i, pattern := range []string{d.Input, d.Output, d.Error} {
		if pattern == "" {
			continue
		}
		name, probe, open := r.fileName(pattern), ">|", fmt.Sprint(i, ">>")
		if i == 0 {
			probe, open = "<", "<"
		} else if r.appends {
			probe = ">>"
		}
		line(`true %s%s || fail "open the job's file"`, probe, name)
		redirections = append(redirections, open+name)
	}
	if d.Output != "" && d.Error == "" {
		redirections = append(redirections, "2>&1")
	}
	if len(redirections) > 0 {
		line(`exec %s`, strings.Join(redirections, " "))
	}

	if words := r.script.interpreter(); len(words) > 0 {
		line(`[ -x %s ] || { echo "sbatch: $DROVER_HOST has no program "%[1]s", which the script's first line names" >&2; exit 1; }`, quote(words[0]))
	}
	line(`set -- "$%s/%s" %s`, DirVariable, scriptName, quoteAll(r.script.Args))
	if shell := r.script.loginShell(); shell != nil { // a profile sets PATH anew
		line(`set -- %s -c 'PATH="$%s:$PATH"; . "$0"' "$@"`, quoteAll(shell), DirVariable)
	}
	if carriers := r.carriers(); len(carriers) > 0 {
		// env expands them itself, so their values are in no command line, which every user can read.
		line(`set -- /usr/bin/env -S '-u %s -- ${%s}' "$@"`, strings.Join(carriers, " -u "), strings.Join(carriers, "} ${"))
	}
	line(`exec "$@"`)
	return text.Bytes()
}

// carriers returns the names of the job's variables that begin with oddPrefix.
func (r *Request) carriers() (names []string) {
	for _, pair := range r.spec.Secrets {
		if name, _, _ := strings.Cut(string(pair), "="); strings.HasPrefix(name, oddPrefix) {
			names = append(names, name)
		}
	}
	return names
}

// fileName returns a shell word that gives the name of a pattern's file.
func (r *Request) fileName(pattern string) (word string) {
	variables := map[byte]string{'j': "SLURM_JOB_ID", 'J': "SLURM_JOB_ID", 'A': "SLURM_JOB_ID", 'n': "SLURM_NODEID", 't': "SLURM_PROCID", 'u': "SLURM_JOB_USER", 'x': "SLURM_JOB_NAME"}
	if len(r.spec.Ranges) > 0 {
		variables['A'], variables['a'] = "SLURM_ARRAY_JOB_ID", "SLURM_ARRAY_TASK_ID"
	}
	for _, piece := range syntax.ParsePattern(pattern) {
		switch name := variables[piece.Field]; {
		case piece.Field == 0:
			word += quote(piece.Text)
		case piece.Field == 'N':
			word += `"${SLURMD_NODENAME%%.*}"`
		case piece.Field == 's':
			word += "batch"
		case name == "":
			word += syntax.NoIndex
		case piece.Width > 0:
			word += fmt.Sprintf(`"$(printf %%0%dd "$%s")"`, piece.Width, name)
		default:
			word += `"$` + name + `"`
		}
	}
	return "''" + word
}

// quote returns a shell word that stands for exactly the text.
func quote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }

// quoteAll returns a shell word for each text.
func quoteAll(texts []string) string {
	words := make([]string, len(texts))
	for i, text := range texts {
		words[i] = quote(text)
	}
	return strings.Join(words, " ")
}

// Wrapper returns a script that runs one of Slurm's commands. On a tracker that lacks the caller's program, it looks
// for drover on the PATH.
func Wrapper(command string) []byte {
	self, _ := os.Executable() // "" is no file, so the PATH serves
	return fmt.Appendf(nil, "#!/bin/sh\n[ -x %s ] && exec %[1]s slurm %s \"$@\"\nexec drover slurm %[2]s \"$@\"\n", quote(self), command)
}

// commandWrappers returns a Wrapper for each command, or none if the srun on a PATH is this program already.
func commandWrappers(path string) map[string][]byte {
	wrappers := map[string][]byte{}
	self, _ := os.Executable()
	own, _ := os.Stat(self) // without it no file is the same
	for _, dir := range filepath.SplitList(path) {
		if found, err := os.Stat(filepath.Join(dir, "srun")); err == nil && os.SameFile(found, own) && filepath.IsAbs(dir) {
			return wrappers
		} else if err == nil {
			break
		}
	}
	for _, command := range Commands {
		wrappers[command] = Wrapper(command)
	}
	return wrappers
}
