#!/usr/bin/env bash
# Puts what the tests of the Slurm front need into a folder, unless it is there.
# Remove the folder to get newer versions. It needs Debian and root, and for the
# clients micromamba.
#
#   install.sh DIR slurm      Slurm and MariaDB, in DIR/slurm
#   install.sh DIR clients    Snakemake and R, in DIR/clients, and Python's clients, in DIR/conda
set -euo pipefail
mkdir -p "${1:?give the folder to install in}"
cd "$1"

# unpack NAME PACKAGE... puts the files of Debian packages, and of those that they need
# and this machine lacks, in the folder NAME. Installing them would add accounts and
# services to the machine. sandbox.sh lays such a folder over the machine's own.
unpack() {
	local name=$1
	shift
	[ -d "$name" ] && return
	rm -rf "$name.new"
	mkdir -p "$name.new"/{debs/partial,lists/partial,root}
	# With lists and a cache of its own, apt waits for no other run of apt.
	local apt=(apt-get -qq -o APT::Sandbox::User=root -o Debug::NoLocking=true -o Dir::Cache="$PWD/$name.new"
		-o Dir::Cache::archives=debs -o Dir::State::lists="$PWD/$name.new/lists")
	"${apt[@]}" update
	"${apt[@]}" install --download-only --reinstall --no-install-recommends "$@"
	printf '%s\0' "$name.new"/debs/*.deb | xargs -0 -P 2 -I {} dpkg-deb --extract {} "$name.new/root"
	mv "$name.new/root" "$name"
	rm -r "$name.new"
}

case ${2:-} in
slurm)
	unpack slurm slurmctld slurmd slurmdbd slurm-client munge mariadb-server-core mariadb-client-core
	;;
clients)
	if [ ! -e conda/installed ]; then
		rm -rf conda
		(micromamba create --yes --quiet --no-pyc --prefix "$PWD/conda" --override-channels --channel conda-forge \
			python=3.12 submitit=1.5 dask-jobqueue=0.9 parsl && touch conda/installed) &
	fi
	unpack clients snakemake r-cran-batchtools
	wait
	[ -e conda/installed ]
	;;
*)
	echo "usage: install.sh DIR slurm|clients" >&2
	exit 2
	;;
esac
