# Does the work of a Slurm measure, with whichever sbatch and squeue are on the PATH. It prints
# their version, and then answers each request, such as ["submit",500], with a count of what was done.
set -eu
sbatch --version

submit() {
	seq "$1" | xargs -P 4 -I {} sbatch --hold --wrap true | grep -c '^Submitted batch job'
}

list() {
	squeue | grep -c ' PD '
}

# array SIZE [PARTITION]. With --wait, Slurm's sbatch would notice the end up to 32 s late.
array() {
	cd "$(mktemp -d -p .)"
	id=$(sbatch --parsable --array "1-$1" ${2:+--partition "$2"} --wrap 'echo ran')
	while [ -n "$(squeue --noheader --jobs "$id")" ]; do sleep 0.1; done
	cat slurm-*.out | grep -c '^ran$'
}

while read -r request; do
	($(echo "$request" | tr '[",]' ' '))
done
