# shellcheck shell=bash disable=SC2016
# Run as root at each boot of the guest. TestInstalledOnDebian checks what it prints.

trap '[ $? = 0 ] || journalctl --no-pager -u "drover-*" >&2' EXIT
export DROVER_ADDR=127.0.0.1:7420 DROVER_KEY=/etc/drover/admin.key HOME=/root
tasks=/sys/fs/cgroup/system.slice/drover-tasks.service
cd /

await() { until "$@" >&2; do sleep 0.1; done; }
tracker() { drover tracker show guest --json | jq -r "$1"; }
is() { [ "$("${@:2}")" = "$1" ]; }

# as USER COMMAND... runs a command of drover's with that user's key.
as() { drover "${@:2:1}" --key "/root/$1.key" "${@:3}"; }

# attempts JOB FILTER waits for a job of one task, and applies a filter to its list of attempts.
attempts() {
	drover job wait "$1" >&2 || true
	drover job tasks "$1" --json | jq -r ".[0].attempts | $2"
}

cause() { attempts "$(drover submit "$@")" '.[0].cause | split(";")[0]'; }

set_up() {
	dpkg --install /srv/drover.deb >&2
	drover init /etc/drover
	chown drover /etc/drover/jobtracker.key
	sed -i 's/^DROVER_JOIN=.*/DROVER_JOIN=127.0.0.1:7420/; s/^DROVER_EXPECT=.*/DROVER_EXPECT=1/' /etc/drover/*.env
	printf '%s\n' DROVER_SLOTS=4 DROVER_GPUS=0,1 DROVER_MAX_PROCESSES=64 DROVER_STOP_TIMEOUT=1s >>/etc/drover/tasktracker.env
	systemctl enable --now drover-jobtracker drover-tasktracker
	await is active tracker .state
	# Everything is slow under emulation, the start of a tracker too.
	drover cluster config set tracker.grace 60s >&2
	echo "limits held by: $(tracker '.limits + .limits_reason')"
}

users() {
	echo == users
	useradd --create-home ann
	chmod 700 /home/ann
	drover user add ann --account ann >/root/ann.key
	drover user add bob >/root/bob.key
	local job pid tmp
	job=$(TOKEN=hush-$((6 * 7)) as ann submit --secret TOKEN --cwd /home/ann --shell -- \
		'echo "runs as $(id -un) in $PWD, with ${TOKEN:+$USER}'\''s secret"; echo $$ $TMPDIR >began; exec sleep 600')
	await test -s /home/ann/began
	read -r pid tmp </home/ann/began
	echo "ann's task: $(drover job logs "$job" 1 --stdout)"
	as bob run --env PID="$pid" --env THEIRS="$tmp" --shell -- '
		can() { "$@" >&2 && echo yes || echo no; }
		[ "$(id -u)" -lt 2100000000 ] || echo "bob'\''s task: runs as a private uid"
		echo "bob finds ann'\''s secret: $({ ps axeww; cat /proc/*/environ; } | grep -ac "hush-[4]2") times"
		echo "bob writes in ann'\''s project: $(can touch /home/ann/bob)"
		echo "bob signals ann'\''s task: $(can kill -0 $PID)"
		echo "bob lists ann'\''s TMPDIR: $(can ls $THEIRS)"'
	drover job kill "$job" >&2
}

ordinary_tasks() {
	echo == ordinary tasks
	echo "locked memory: $(as ann run -- bash -c 'ulimit -l')"
	echo "bubblewrap: $(as ann run -- bwrap --unshare-all --hostname box --ro-bind / / --proc /proc --dev /dev sh -c 'echo pid $$')"
	echo "apptainer: $(as ann run -- /opt/apptainer/bin/apptainer exec --containall /opt/container sh -c '[ -e /usr ] || echo has no /usr')"
}

limits() {
	echo == limits
	local hold='$x = "x"; $x x= shift() << 20; sleep shift' spin='1 while time < $ARGV[0]' until wide narrow
	echo "memory: $(cause --memory 64MiB -- perl -e "$hold" 200 0)"
	echo "memory of a child: $(cause --memory 64MiB -- sh -c 'perl -e "$0" 200 0; true' "$hold")"
	echo "peak of two processes of 40 MiB is 80 to 100 MiB: $(attempts \
		"$(drover submit -- sh -c 'perl -e "$0" 40 5 & perl -e "$0" 40 5; wait' "$hold")" '.[0].peak_memory_bytes / 1048576 | . >= 80 and . < 100')"
	# With SIGCHLD ignored, the kernel adds a child's time to nobody's.
	echo "CPU time of a child that nobody waits for is counted: $(attempts \
		"$(drover submit -- perl -e '$SIG{CHLD} = "IGNORE"; if (fork) { wait } else { 1 while (times)[0] < 1 }')" '.[0].cpu_seconds | . >= 1 and . < 3')"

	until=$(($(date +%s) + 15))
	spin='select undef, undef, undef, 0.05 while time < $ARGV[0] - 8; '$spin
	wide=$(drover submit --cpus 3 -- taskset -c 1 perl -e "$spin" $until)
	narrow=$(drover submit -- taskset -c 1 perl -e "$spin" $until)
	echo "three slots get over twice the CPU of one: $(attempts "$wide" ".[0].cpu_seconds > 2 * $(attempts "$narrow" '.[0].cpu_seconds')")"
	echo "processes: $(cause --shell -- 'for i in $(seq 100); do sleep 600 & done')"

	# Nodes with no driver behind them stand in for GPUs. Opening one fails in any case, but with EPERM if it is denied.
	mount -t tmpfs tmpfs /proc/driver
	for gpu in 0 1; do
		mknod -m 666 /dev/nvidia$gpu c 195 $gpu
		echo "Device Minor: $gpu" | install -D /dev/stdin /proc/driver/nvidia/gpus/0000:0$gpu:00.0/information
	done
	mknod -m 666 /dev/nvidiactl c 195 255
	local look='opens() { cat "$@" 2>&1 | grep -vc "not permitted"; }
		echo "sees ${CUDA_VISIBLE_DEVICES:-none}, and opens $(opens /dev/nvidia?) of 2 devices$(opens /dev/nvidiactl >&2 && echo " and the control device")"'
	drover run --gpus 1 -- true # so that the next task gets GPU 1
	echo "with one GPU: $(drover run --gpus 1 --shell -- "$look")"
	echo "with no GPU: $(drover run --shell -- "$look")"
	umount /proc/driver

	drover run --memory 64MiB --shell -- 'own=/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)
		echo "cgroups that a task can move to: $(for to in $(find /sys/fs/cgroup -name cgroup.procs ! -path "$own/*"); do echo $$ >$to && echo; done | wc -l)"
		echo "limits that a task can raise: $(for limit in memory.max pids.max ../cpu.weight; do echo 9999 >$own/$limit && echo; done | wc -l)"'
}

# new_tracker COMMAND... runs a command that ends the tracker, and waits until the cluster has heard from the next.
new_tracker() {
	restarts() { drover cluster events --json | grep -c tracker_restarted || true; }
	local before
	before=$(restarts)
	"$@" >&2
	await is $((before + 1)) restarts
}

upgrade() { dpkg --force-confold --install /srv/next.deb && systemctl restart drover-tasktracker; }
kill_tracker() { kill -s KILL "$(systemctl show --value -p MainPID drover-tasktracker)" "$@"; }

restarts() {
	echo == restarts
	local job last pids
	job=$(as ann submit --on-lost fail --memory 64MiB --cwd /home/ann --shell -- \
		'i=0; until [ -e stop ]; do i=$((i + 1)); seq $((i * 100 - 99)) $((i * 100)); echo $((i * 100)) >last; sleep 0.1; done')
	await test -s /home/ann/last
	new_tracker kill_tracker
	new_tracker systemctl restart drover-tasktracker
	new_tracker upgrade
	touch /home/ann/stop
	echo "after a crash, a restart and an upgrade: $(attempts "$job" 'map(.state) | join(", ")'), with $(
		read -r last </home/ann/last
		drover job output "$job" | cmp >&2 - <(seq "$last") && echo its whole output
	)"
	echo "the tracker's version: $(tracker .version)"

	# Each is harder to find than the last. The last has shed the mark by which a tracker with no cgroups would know it.
	job=$(as ann submit --on-lost fail --cwd /home/ann -- bash -c 'echo $PPID >runner
		nap="echo \$\$ >>pids; exec sleep 600"
		sh -c "$nap" & setsid sh -c "$nap" & (env -i setsid sh -c "$nap" &); (ulimit -x 1; setsid sh -c "$nap" &); wait')
	await is 4 grep -sc . /home/ann/pids
	new_tracker kill_tracker "$(cat /home/ann/runner)"
	drover job wait "$job" >&2 || true
	pids=$(paste -sd, /home/ann/pids)
	echo "processes left by a tracker and a runner killed together: $(ps -o state= -p "$pids" | grep -vc Z || true) of 4"

	# This signals every process of the tasks' unit, as the last stage of a shutdown does.
	job=$(as ann submit --on-lost fail --cwd /home/ann --shell -- 'trap "exit 0" TERM; sleep 5; touch trapped; sleep 600 & wait')
	await test -e /home/ann/trapped
	systemctl kill drover-tasks
	echo "a task that exits 0 on the SIGTERM of a shutdown: $(attempts "$job" '.[0].state')"
}

if [ ! -e /root/rebooted ]; then
	set_up
	users
	ordinary_tasks
	limits
	restarts
	as ann submit --cwd /home/ann --shell -- '[ -e ran ] && exit; trap "exit 0" TERM; touch ran; sleep 600 & wait' >/root/rebooted
	await test -e /home/ann/ran
	systemctl reboot
else
	echo == after a reboot
	await is active tracker .state
	echo "the task that ran at the reboot: $(attempts "$(cat /root/rebooted)" 'map(.state) | join(", ")')"
	echo "a new task: runs as $(as ann run -- id -un)"
	echo "limits held by: $(tracker '.limits + .limits_reason')"
	systemctl stop drover-tasktracker
	echo "cgroups left by a stopped tracker: $(find $tasks -mindepth 1 -type d -printf '%P\n')"
	systemctl poweroff
fi
