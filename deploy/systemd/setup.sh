#!/bin/sh
# Makes the user and the folders that the units need, and starts nothing. It is safe to
# repeat. The .deb runs it; after installing from an archive, run it as root.
set -eu

# ensure_user NAME HOME MODE leaves a user or a folder that exists as it is.
ensure_user() {
	getent group "$1" >/dev/null || groupadd --system "$1"
	getent passwd "$1" >/dev/null ||
		useradd --system --gid "$1" --home-dir "$2" --no-create-home --shell /usr/sbin/nologin "$1"
	[ -d "$2" ] || install -d -o "$1" -g "$1" -m "$3" "$2"
}

for dir in /etc/drover /var/lib/drover; do
	[ -d $dir ] || install -d -m 755 $dir
done
ensure_user drover /var/lib/drover/jobtracker 700

if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
fi
