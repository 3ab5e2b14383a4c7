package hosts

const takeOut = "Take a tracker out"

func drain(o operator) {
	o = o.with("h=node3")
	job := o.startLoad(loadTasks)
	draining := o.start(o.manual.block(o.t, takeOut, 1))
	o.await(trackers, "node1:active node2:active node3:draining")
	if draining.ended() {
		o.t.Fatalf("the drain did not wait for the tracker's tasks: %v", draining.wait())
	}
	job.finish()
	draining.succeeds()
	if n := job.startsOn("node3", 0); n > 2 {
		o.t.Errorf("%d tasks started on a tracker that was drained when its two slots were full", n)
	}
	o.expect(trackers, "node1:active node2:active")

	o.follow(takeOut, 2)
	o.await(trackers, "node1:active node2:active node3:active")
}

func exclude(o operator) {
	job := o.startLoad(loadTasks)
	const tasksOnNode1 = "ssh root@node1 'grep -s -l DIR/ledge[r] /proc/[0-9]*/cmdline || true' | wc -l"
	o.await(tasksOnNode1, "2")
	o.with("h=node1").follow(takeOut, 3)
	o.await(trackers, "node2:active node3:active")
	o.await(tasksOnNode1, "0")

	o.follow(takeOut, 4)
	job.awaitWorkOn("node1")
	if job.finishRerunning(func(s start) bool { return s.tracker == "node1" }) == 0 {
		o.t.Error("the excluded tracker's tasks did not run again")
	}
}

func safeMode(o operator) {
	job := o.startLoad(1)
	o.follow("Safe mode", 1)
	o.start("drover submit --scratch -- true").refused("safe mode")
	o.await("drover job status "+job.job+" --json | jq .tasks.running", "1")

	// Five slots are free, and not even a new leader fills them.
	started := len(job.starts())
	o.sh("drover cluster transfer; drover cluster wait; drover cluster check")
	o.expect("drover job status "+job.job+" --json | jq .tasks.running", "1")
	if more := len(job.starts()) - started; more > 0 {
		o.t.Errorf("%d tasks started in safe mode", more)
	}

	o.follow("Safe mode", 2)
	job.finish()
}
