#!/usr/bin/env bash
# Runs a command as root, on what looks like a machine with some unpacked packages installed.
#
#   sandbox.sh FOLDER COMMAND [ARG...]
#
# The command has its own processes, which all end with it, and a network that is only
# loopback. /usr, /etc and /var/lib show the files of FOLDER too, and what is written to
# them or to /run is lost at the end. There is an account called ann, whose home is private.
set -euo pipefail
if [ "${1:-}" != --inside ]; then
	exec unshare --mount --net --uts --ipc --pid --mount-proc --kill-child "$0" --inside "$@"
fi
packages=$(realpath "$2")
shift 2

mount -t tmpfs -o mode=755 tmpfs /run
for dir in /usr /etc /var/lib; do
	mkdir -p "/run/layers$dir"/{upper,work} "$packages$dir"
	mount -t overlay -o "lowerdir=$packages$dir:$dir,upperdir=/run/layers$dir/upper,workdir=/run/layers$dir/work" overlay "$dir"
done

ip link set lo up
# The resolver finds no host at all unless there is an address other than 127.0.0.1.
ip address add 127.0.0.2/8 dev lo
hostname login
printf '127.0.0.1 localhost login\n' >/etc/hosts
printf 'passwd: files\ngroup: files\nhosts: files\n' >/etc/nsswitch.conf

printf 'root:x:0:0::/root:/bin/sh\nann:x:3001:3001::/run/ann:/bin/sh\n' >/etc/passwd
printf 'root:x:0:\nann:x:3001:\n' >/etc/group
install -d -m 700 -o ann -g ann /run/ann

# This shell stays, as the first process, to collect orphans.
"$@"
exit
