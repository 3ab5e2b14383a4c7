# What every case can call. A case's folder is its own, and NAME is a job name that no other case uses.

# try COMMAND... shows a command's stdout, its stderr and its exit code.
try() {
	"$@" 2>.stderr
	set -- $?
	sed 's/^/stderr: /' .stderr
	echo "exit $1"
}

# submit ARG... calls sbatch, and sets id. The job is cancelled when the case ends.
submit() {
	id=$(sbatch --parsable "$@") || exit
	echo "submitted $id"
	submitted="$submitted $id"
}
submitted=
trap '[ -z "$submitted" ] || scancel $submitted 2>/dev/null' EXIT

# run ARG... calls sbatch, sets id, waits for the job, and shows its output unless that went elsewhere.
run() {
	id=$(sbatch --parsable --wait "$@") || echo "exit $?"
	echo "ran ${id:?}"
	if [ -e "slurm-$id.out" ]; then cat "slurm-$id.out"; fi
}

# await COMMAND... waits until a command succeeds. The test ends a case that takes too long.
await() {
	until "$@"; do sleep "${pause:-0.1}"; done
}

# await_files FILE... waits until they exist.
await_files() {
	for file; do await test -e "$file"; done
}

# await_output TEXT COMMAND... waits until a command's words are those of TEXT. A case that
# fails here shows the words that it last saw.
await_output() {
	pause=0.2 await prints "$@"
	rm .awaited
}
prints() {
	want=$1
	shift
	got=$(set -f; echo $("$@" 2>&1))
	echo "$* gave '$got', and not '$want'" >.awaited
	[ "$got" = "$want" ]
}

# await_states ID 'STATE...' waits until sacct has the job, or each element of it, in these states.
await_states() { await_output "$2" states "$1"; }
# For a few seconds, Slurm may have a stub called "allocation" in place of a job's record.
states() { sacct -n -X -P -o State,JobName -j "$1" | sed '/|allocation$/d; s/[ |].*//'; }

# clock hides the lengths of time in a table, and keeps its columns.
clock() { sed -E 's/ 00:0[0-9]:[0-9]{2} / hh:mm:ss /; s/ [0-9]:[0-9]{2}( |$)/ m:ss\1/'; }

# field ID KEY... shows some of what scontrol says of a job.
field() {
	scontrol show job "$1" | tr ' ' '\n' >.fields
	shift
	for key; do grep "^$key=" .fields; done
}

# forget has the scheduler drop its finished jobs from memory. Slurm's sacct never reads that.
forget() {
	[ -n "${DROVER_ADDR:-}" ] || return 0
	for setting in 'retire.cache 0' 'retire.check 1s' 'retire.after 1s'; do
		drover cluster config set $setting --key "$ADMIN_KEY" >/dev/null 2>&1
	done
	await none_in_memory
	drover cluster config unset retire.after --key "$ADMIN_KEY" >/dev/null 2>&1
}
none_in_memory() { drover cluster status --json | grep -q '"finished_jobs": *0'; }
