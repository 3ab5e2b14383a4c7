package hosts

// Clusters of each size, as the docs' variables describe them.
const (
	one   = "expect=1 join=node1:7420"
	three = "expect=3 join=node1:7420,node2:7420,node3:7420"
	five  = "expect=5 join=node1:7420,node2:7420,node3:7420,node4:7420,node5:7420"

	everyMachine = "hosts='node1 node2 node3 node4 node5'"
)

// grow goes from one jobtracker and one tracker to five and three.
func grow(o operator) {
	job := o.startLoad(1)

	more := o.with(three + " hosts='node2 node3'")
	prepare(more, fromDeb)
	more.steps(nameJobtrackers, startJobtrackers)
	more.follow("Grow and shrink", 1)
	o.expect(voters, "node1 node2 node3")
	more.steps(startTrackers)
	job.awaitWorkOn("node2")
	job.awaitWorkOn("node3")

	more = o.with(five + " hosts='node4 node5'")
	prepare(more, fromDeb)
	more.steps(nameJobtrackers, startJobtrackers)
	more.follow("Grow and shrink", 1)
	o.expect(voters, "node1 node2 node3 node4 node5")

	// node1's tracker has been told of no other jobtracker.
	more.with(everyMachine).steps(nameJobtrackers)
	more.sh("drover login $join keys/admin.key; drover cluster ok-to-stop node1 node2")
	o.start("drover cluster ok-to-stop node1 node2 node3").refused("quorum")
	o.lead("node5")
	job.awaitWorkOn("node1")
	job.finish()
}

// shrink goes from five jobtrackers to one, and removes the leader each time.
func shrink(o operator) {
	job := o.startLoad(1)

	o.lead("node4")
	o.with("hosts='node4 node5'").follow("Grow and shrink", 2)
	o.expect(members, "node1 node2 node3")

	o.lead("node2")
	o.with("hosts='node2 node3'").follow("Grow and shrink", 2)
	o.expect(members, "node1")
	o.start("drover cluster remove node1").refused("quorum")

	o.with(one + " " + everyMachine).steps(nameJobtrackers)
	o.sh("ssh root@node1 systemctl restart drover-jobtracker")
	job.awaitWorkOn("node3")
	job.finish()
}

func replace(o operator) {
	o = o.with("h=node2")
	job := o.startLoad(1)
	o.lead("node2")
	o.with("hosts=node2").loseDisks()
	o.start("drover cluster ok-to-stop node1").refused("node2")

	o.follow("Replace a jobtracker", 1)
	o.await("grep -o -m 1 'drover cluster remove node2' /shared/logs/node2-drover-jobtracker", "drover cluster remove node2")
	o.expect(voters, "node1 node3")

	o.follow("Replace a jobtracker", 2)
	o.expect(voters, "node1 node2 node3")

	// It has the history from before it joined.
	o.lead("node2")
	o.expect("ssh root@node2 find /var/lib/drover/jobtracker/history -name '*_0001.record' | wc -l", "1")
	job.finish()
}
