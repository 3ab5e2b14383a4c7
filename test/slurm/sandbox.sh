#!/usr/bin/env bash
# Runs a command as root, on what looks like a machine with some unpacked packages installed.
#
#   sandbox.sh DIR LAYER[,LAYER...] COMMAND [ARG...]
#
# The command has its own processes, which all end with it, and a network that is only
# loopback. /usr, /etc and /var/lib show the layers that install.sh put in DIR, and what is
# written to them or to /run is lost at the end. The user ann has a private home.
set -euo pipefail
if [ "${1:-}" != --inside ]; then
	exec unshare --mount --net --uts --ipc --pid --mount-proc --kill-child "$0" --inside "$@"
fi
installed=$(realpath "$2")
IFS=, read -r -a layers <<<"$3"
shift 3

mount -t tmpfs -o mode=755 tmpfs /run
for dir in /usr /etc /var/lib; do
	mkdir -p "/run/layers$dir"/{upper,work}
	lower=$dir
	for layer in "${layers[@]}"; do lower=$installed/$layer$dir:$lower; done
	mount -t overlay -o "lowerdir=$lower,upperdir=/run/layers$dir/upper,workdir=/run/layers$dir/work" overlay "$dir"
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
