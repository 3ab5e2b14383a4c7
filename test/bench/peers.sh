#!/usr/bin/env bash
# Installs the peers that `make bench-peers` measures into the folder that it is given,
# unless they are there. Remove the folder to get newer versions.
set -euo pipefail
tests=$(realpath "$(dirname "$0")/..")
mkdir -p "${1:?give the folder to install the peers in}"
cd "$1"

if [ ! -x conda/bin/nomad ]; then
	echo "installing Dask, Spark and Nomad in $PWD"
	# Before taking a newer Nomad, check that peer_nomad.hcl still keeps it on loopback.
	micromamba create --yes --quiet --prefix "$PWD/conda" --override-channels --channel conda-forge \
		dask-core distributed pyspark openjdk=21 nomad=1.11
fi
if [ ! -x ray/bin/ray ]; then
	echo "installing Ray in $PWD"
	# Apart from the others, so that it holds back none of their versions.
	micromamba create --yes --quiet --prefix "$PWD/ray" --override-channels --channel conda-forge ray-core
fi
if [ ! -x parallel/usr/bin/parallel ]; then
	# Unpacked, since installing it would bring a system service with it.
	if [ "$(id -u)" = 0 ]; then apt-get update -qq; fi
	apt-get download -qq parallel
	dpkg-deb --extract parallel_*.deb parallel
fi
if [ "$(id -u)" = 0 ]; then
	"$tests/slurm/install.sh" . slurm
fi
