#!/usr/bin/env bash
# Starts real Slurm in a sandbox, runs a command there as root, and ends both.
#
#   oracle.sh DIR COMMAND [ARG...]
#
# DIR is the folder that install.sh filled. These variables are optional:
#
#   LAYERS   more of DIR's layers for the sandbox, with commas between them
#   SITE     a file of settings and nodes, in place of oracle.conf; MariaDB runs if it asks for slurmdbd
#   STATE    a folder for Slurm's state and logs, in place of one in memory
set -euo pipefail
here=$(dirname "$(realpath "$0")")
if [ "${1:-}" != --inside ]; then
	exec "$here/sandbox.sh" "${1:?give the folder that install.sh filled}" "slurm${LAYERS:+,$LAYERS}" "$0" --inside "${@:2}"
fi
shift
site=${SITE:-$here/oracle.conf}
state=${STATE:-/run/slurm}
mkdir -p "$state" /run/munge /var/lib/munge

# await COMMAND... waits until a command succeeds.
await() {
	for _ in $(seq 600); do
		"$@" >/dev/null 2>&1 && return
		sleep 0.1
	done
	echo "Slurm did not start: this still fails: $*" >&2
	tail -n 20 "$state"/*.log >&2
	exit 1
}

# start NAME COMMAND... runs a daemon.
start() {
	"${@:2}" </dev/null >"$state/$1.log" 2>&1 &
}

# Installing the packages would make these links. Under its other name, slurmctld crashes.
for daemon in slurmctld slurmd slurmstepd; do ln -sf "$daemon-wlm" "/usr/sbin/$daemon"; done

cat - "$site" >/etc/slurm/slurm.conf <<END
ClusterName=drover
SlurmctldHost=login(127.0.0.1)
SlurmUser=root
StateSaveLocation=$state/controller
SlurmdSpoolDir=$state/%n
SlurmdPidFile=$state/%n.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
END
# Slurm wants a device for each GPU. These are copies of /dev/null.
mknod /run/gpu0 c 1 3
mknod /run/gpu1 c 1 3
echo 'NodeName=t2 Name=gpu File=/run/gpu[0-1]' >/etc/slurm/gres.conf

mungekey --create --force
start munge munged --foreground --force --num-threads 10
await munge --no-input

if grep -q accounting_storage/slurmdbd "$site"; then
	mkdir -p "$state/mariadb" /run/mysqld
	start mariadb mariadbd --no-defaults --user=root --datadir="$state/mariadb" --skip-grant-tables \
		--socket=/run/mysqld/mysqld.sock --bind-address=127.0.0.1 --innodb-log-file-size=16M
	await mariadb --no-defaults --execute 'select 1'
	install -m 600 /dev/stdin /etc/slurm/slurmdbd.conf <<END
DbdHost=localhost
SlurmUser=root
StorageType=accounting_storage/mysql
StorageUser=root
END
	start slurmdbd slurmdbd -D
	await sacctmgr list cluster
fi

start slurmctld slurmctld -D
await sinfo
for node in $(sinfo --noheader --Node --format %N | sort -u); do
	start "$node" slurmd -D -N "$node"
done
all_idle() { [ "$(sinfo --noheader --format %t)" = idle ]; }
await all_idle

"$@"
