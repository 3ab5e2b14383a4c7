#!/usr/bin/env bash
# Puts what the tests of the Slurm front need into a folder, unless it is there.
# Remove the folder to get newer versions. It needs Debian and root, and for the
# clients micromamba.
#
#   install.sh DIR slurm      Slurm and MariaDB, in DIR/slurm
#   install.sh DIR clients    Snakemake and batchtools, in DIR/debian, and submitit, Dask and Parsl, in DIR/conda
#
# Each of those folders is a layer, which sandbox.sh lays over the machine's own files.
set -euo pipefail
mkdir -p "${1:?give the folder to install in}"
cd "$1"

# layer NAME COMMAND... has the command fill $root, which becomes the layer once it is whole.
layer() {
	[ -d "$1" ] && return
	local work=$PWD/$1.new
	local root=$work/root
	rm -rf "$work"
	mkdir -p "$root"/{etc,var/lib,usr/{bin,sbin,lib}}
	"${@:2}"
	mv "$root" "$1"
	rm -r "$work"
}

# unpack PACKAGE... takes the files of Debian packages, and of those that they need and
# this machine lacks. Installing them would add accounts and services to the machine.
unpack() {
	mkdir -p "$work"/{debs,lists}/partial
	# With lists and a cache of its own, apt waits for no other run of apt.
	local apt=(apt-get -qq -o APT::Sandbox::User=root -o Debug::NoLocking=true
		-o Dir::Cache="$work" -o Dir::Cache::archives=debs -o Dir::State::lists="$work/lists")
	"${apt[@]}" update
	"${apt[@]}" install --download-only --reinstall --no-install-recommends "$@"
	ln -s usr/bin usr/sbin usr/lib "$root"
	for deb in "$work"/debs/*.deb; do
		dpkg-deb --fsys-tarfile "$deb" | tar --extract --keep-directory-symlink --exclude ./usr/share/doc --directory "$root"
	done
}

debian_clients() {
	unpack snakemake r-cran-batchtools r-base-core libblas3 liblapack3
	# What the packages' own scripts would do.
	mv "$root/usr/lib/R/etc/Renviron.ucf" "$root/etc/R/Renviron"
	(cd "$root"/usr/lib/*-linux-gnu && ln -s blas/libblas.so.3 lapack/liblapack.so.3 .)
}

conda_clients() {
	micromamba create --yes --quiet --no-pyc --prefix "$root/usr/local/conda" --relocate-prefix /usr/local/conda \
		--override-channels --channel conda-forge python=3.12 submitit=1.5 dask-jobqueue=0.9 parsl=2026.4
}

case ${2:-} in
slurm)
	layer slurm unpack slurmctld slurmd slurmdbd slurm-client munge mariadb-server-core mariadb-client-core
	;;
clients)
	layer conda conda_clients &
	layer debian debian_clients
	wait $!
	;;
*)
	echo "usage: install.sh DIR slurm|clients" >&2
	exit 2
	;;
esac
