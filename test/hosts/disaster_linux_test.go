package hosts

import "strings"

// fill leaves no room on the disk of one of $h's daemons. The result frees it.
func fill(o operator, daemon string) (free func()) {
	ballast := "/var/lib/drover/" + daemon + "/ballast"
	// The daemon may free a little at any time.
	o.sh("touch filling")
	filler := o.start("while [ -e filling ] && ((SECONDS < 100)); do ssh root@$h 'cat /dev/zero >>" + ballast + "' || sleep 0.05; done")
	return func() {
		o.sh("rm filling")
		filler.succeeds()
		o.sh("ssh root@$h rm " + ballast)
	}
}

func fullJobtracker(o operator) {
	o = o.with("h=node1")
	job := o.startLoad(1)
	o.lead("node1")
	free := fill(o, "jobtracker")

	// This is more than its log has spare.
	o.sh("head -c 4M /dev/urandom >big; drover job kill $(drover submit --file big -- true)")
	o.await(voters, "node2 node3")
	if got := o.sh(warnings); !strings.Contains(got, "jobtracker node1") {
		o.t.Errorf("the warnings do not name the full jobtracker: %q", got)
	}
	job.awaitWorkOn("node1")

	free()
	o.follow("Full disk", 1)
	o.expect(voters, "node1 node2 node3")
	job.finish()
}

func fullTracker(o operator) {
	o = o.with("h=node2")
	job := o.startLoad(0)
	free := fill(o, "tasktracker")

	o.await(trackers, "node1:active node2:unhealthy node3:active")
	if got := o.follow("Full disk", 2); !strings.Contains(got, "no space left") {
		o.t.Errorf("the tracker does not show the cause:\n%s", got)
	}
	o.follow("Full disk", 3)

	free()
	o.await(trackers, "node1:active node2:active node3:active")
	job.awaitWorkOn("node2")
	job.finishRerunning(func(s start) bool { return s.tracker == "node2" })
}

func lostQuorum(o operator) {
	o = o.with("h=node3 hosts='node1 node2'")
	job := o.startLoad(1)
	o.lead("node1")
	saved := job.succeeded()
	o.sh("drover cluster check") // so the survivor has those

	o.with("hosts=node1").loseDisks()
	o.sh("ssh root@node2 systemctl stop drover-jobtracker")
	o.await(leader, "")
	o.expect("drover job list --timeout 500ms || echo $?", "4")

	o.follow("Lost quorum", 1)
	o.expect(members, "node3")
	o.start("drover submit --scratch -- true").refused("safe mode")

	// A peer that was given up too soon changes nothing.
	o.sh("ssh root@node2 systemctl start drover-jobtracker")
	o.await("grep -o -m 1 'recovered without this one' /shared/logs/node2-drover-jobtracker", "recovered without this one")
	o.expect(members, "node3")

	o.follow("Lost quorum", 2)
	o.expect(voters, "node1 node2 node3")
	job.finishRerunning(func(s start) bool { return !saved[s.task] })
}

func restore(o operator) {
	const history = "drover job list --all --json | jq -c '[.[] | [.id, .state]]'; drover job output 1"
	job := o.startLoad(1)
	saved := job.succeeded()
	o.follow("Back up", 1)
	before := o.sh(history)
	o.start("drover cluster restore drover.backup").refused("has jobs")
	job.awaitWorkOn("node1")
	o.sh("drover submit --name later --scratch -- true")

	o.follow("Restore", 1)
	o.start("drover cluster wait; head -c -1 drover.backup >short; drover cluster restore short").refused("")
	o.expect("drover job list --all --json", "[]")

	o.follow("Restore", 2)
	if after := o.sh(history); after != before {
		o.t.Errorf("at the backup the cluster had\n%s\nand now it has\n%s", before, after)
	}
	o.with("export HOME=/home/alice").start("drover job list").refused("revoked")

	// For a while there was no such job, so its client may have given up.
	job.client = o.start("drover job output " + job.job)
	o.follow("Safe mode", 2)
	for _, tracker := range []string{"node1", "node2", "node3"} {
		job.awaitWorkOn(tracker)
	}
	if job.finishRerunning(func(s start) bool { return !saved[s.task] }) == 0 {
		o.t.Error("the tasks that ran at the backup did not run again")
	}
}
