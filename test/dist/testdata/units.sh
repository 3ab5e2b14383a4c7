# shellcheck shell=bash
# Run by TestInstalledUnits, on a machine of its own.

setting() { sed -n "s/^$2=//p" "/lib/systemd/system/drover-$1.service"; }

# become ROLE turns into that unit's process, with its user, environment and
# capabilities. The rest of its sandbox takes a running systemd.
become() {
	local user capabilities=() variables
	user=$(setting "$1" User)
	user=${user:-root}
	# Only the jobtracker's unit takes any away, and that takes all.
	if grep -qx CapabilityBoundingSet= "/lib/systemd/system/drover-$1.service"; then
		capabilities=(--no-new-privs --bounding-set=-all)
	fi
	mapfile -t variables < <(setting "$1" Environment && grep '^[A-Z]' "$(setting "$1" EnvironmentFile)")
	install -d -o "$user" -m "$(setting "$1" StateDirectoryMode)" "/var/lib/$(setting "$1" StateDirectory)"
	ulimit -c 0
	# shellcheck disable=SC2046
	exec env -i PATH="$PATH" "${variables[@]}" setpriv --reuid "$user" --regid "$user" --init-groups \
		--inh-caps=-all "${capabilities[@]}" $(setting "$1" ExecStart) >&2
}

# tell WHAT COMMAND... prints the command's exit code.
tell() {
	local code=0
	"${@:2}" || code=$?
	echo "$1: $code"
}

dpkg --install "$DEB" >&2
units=(drover-jobtracker.service drover-tasktracker.service)
echo enabled: $(systemctl --root / is-enabled "${units[@]}" || true)

# It only warns of a misspelt setting, so it must also be silent.
systemd-analyze verify "${units[@]}" 2>&1
systemd-analyze security --offline=true --threshold=20 "/lib/systemd/system/${units[0]}" | tail -n 1 >&2

drover init /etc/drover
chown drover /etc/drover/jobtracker.key

# With no --join and no address but loopback, a jobtracker exits to wait for the network.
ip address add 192.0.2.1/32 dev lo

# Started as installed, a jobtracker must not form a cluster of its own.
become jobtracker &
until drover cluster status --addr 127.0.0.1:7420 --key /etc/drover/admin.key | grep 'is in no cluster yet' >&2; do :; done
kill -s TERM $!
tell "unconfigured jobtracker, stopped" wait $!
become tasktracker &
tell "unconfigured tasktracker" wait $!

sed -i 's/^DROVER_JOIN=.*/DROVER_JOIN=127.0.0.1:7420/; s/^DROVER_EXPECT=.*/DROVER_EXPECT=1/' /etc/drover/*.env
become jobtracker &
jobtracker=$!
become tasktracker &
tasktracker=$!

export DROVER_ADDR=127.0.0.1:7420 DROVER_KEY=/etc/drover/admin.key
echo shipped >input
# shellcheck disable=SC2016
drover run --file input --shell -- 'set -e; mkdir locked; cp input locked/; cp input "$HOME"; chmod 0 locked
	for secret in /etc/drover/*.key /var/lib/drover/jobtracker /var/lib/drover/tasktracker; do
		test -e $secret
		test ! -r $secret
	done
	echo "task: $(id -u) writes its home, and reads no key"'

job=$(drover submit --shell -- 'echo began; sleep 600')
until drover job logs "$job" 1 --stdout | grep began >&2; do :; done
drover job kill "$job" >&2
tell "end of a killed task's processes" drover tracker drain "$(uname -n)" --wait --timeout 20s

kill -s TERM $tasktracker
tell "stopped tasktracker" wait $tasktracker

# Go treats SIGQUIT as it does a panic. With exit code 2, systemd would not restart it.
kill -s QUIT $jobtracker
tell "crashed jobtracker" wait $jobtracker

dpkg --install "$DEB" >&2
echo "setting after an upgrade: $(grep ^DROVER_JOIN /etc/drover/tasktracker.env)"
dpkg --purge drover >&2
echo "after a purge: $(cd /etc/drover && echo *); $(cd /var/lib/drover && echo *)"
