package hosts

import (
	"fmt"
	"regexp"
	"strings"
)

// deploy follows deploy.md up to the login.
func deploy(o operator, from int) {
	o.follow(install, theClient)
	prepare(o, from)
	o.steps(nameJobtrackers, makeKeys, startJobtrackers, startTrackers, logIn)
}

// prepare installs on $hosts. Each daemon gets a small disk of its own, and each tracker two slots.
func prepare(o operator, from int) {
	o.follow(install, from)
	o.sh(`for h in $hosts; do ssh root@$h 'set -e
		echo DROVER_SLOTS=2 >>/etc/drover/tasktracker.env
		for disk in /var/lib/drover/{job,task}tracker; do mkdir -p $disk; mount -t tmpfs -o size=32m disk $disk; done'
	done`)
}

func firstJob(o operator) {
	lines := strings.Split(o.follow("7. Run a job", 1), "\n")
	for i, line := range lines {
		if !regexp.MustCompile(fmt.Sprintf(`^task %d ran on node[123] as uid 2100000000$`, i+1)).MatchString(line) || len(lines) != 6 {
			o.t.Fatalf("the first job printed %q", lines)
		}
	}

	o.expect(`drover run --scratch --shell -- 'for f in /etc/drover/*.key /var/lib/drover/jobtracker; do [ -e $f -a ! -r $f ] && echo ${f##*/}; done'`,
		"jobtracker.key tasktracker.key jobtracker")
	// The page's table of ports leaves none out.
	o.expect(`ssh root@node1 ss -Hlntu | awk '{ sub(/^(\*|0.0.0.0):/, "", $5); print $5 "/" $1 }' | sort`,
		"127.0.0.1:7430/tcp 127.0.0.1:7431/tcp 7420/tcp 7420/udp 7421/tcp 7421/udp")
	o.await(`drover tracker list --json | jq -r '.[] | select(.in_gossip) | .address'`, "192.0.2.1:7421 192.0.2.2:7421 192.0.2.3:7421")

	o.follow("Runbook", 1)
	o.expect(warnings, "")
}

func failover(o operator) {
	var want []string
	for task := 1; task <= 12; task++ {
		want = append(want, fmt.Sprintf("task %d, attempt 0", task))
	}
	term := o.sh("drover cluster status --json | jq .term")
	if got := o.follow("Try a failover", 1); !strings.HasPrefix(got, strings.Join(want, "\n")) {
		o.t.Errorf("the job printed:\n%s", got)
	}
	o.expect("drover cluster status --json | jq '.healthy and .term > "+term+"'", "true")
}

func people(o operator) {
	o.follow("Add people", 1)
	o.sh("mkdir /home/alice; mv alice.key /home/alice")
	alice := o.with("export HOME=/home/alice; cd")
	if got := alice.follow("Add people", 2); got != "hello" {
		o.t.Errorf("Alice's job printed %q", got)
	}
	o.expect("drover job list --user alice --json | jq -r '.[].state'", "SUCCEEDED")

	o.follow("Add people", 3)
	alice.start("drover job list").refused("revoked")
}
