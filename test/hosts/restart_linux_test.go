package hosts

import "strings"

// staleDaemons names the daemons that do not run the installed binary.
const staleDaemons = `for h in $hosts; do for unit in drover-{job,task}tracker; do
	ssh root@$h "[ /proc/\$(systemctl show --value --property MainPID $unit)/exe -ef \$(which drover) ]" || echo $h
done; done`

// upgrade installs the same version again, which still replaces the binary's file.
func upgrade(o operator, from int) {
	job := o.startLoad(3) // those tasks run throughout
	const settings = "ssh root@node1 cat /etc/drover/{job,task}tracker.env"
	before := o.sh(settings)
	o.follow(install, from)
	if after := o.sh(settings); after != before {
		o.t.Errorf("installing changed the settings to:\n%s", after)
	}

	o.expect(staleDaemons, "node1 node1 node2 node2 node3 node3")
	restartAll(o, job)
	o.expect(staleDaemons, "")
	job.finish()
}

// restartAll is the runbook's rolling restart. Meanwhile no submit may fail, or make two jobs.
func restartAll(o operator, job *load) {
	o.sh("touch submitting")
	submitter := o.start(`while [ -e submitting ] && ((SECONDS < 100)); do
		drover job kill $(drover submit --name ` + job.job + ` --scratch -- true) >&2
		echo x
		sleep 0.1
	done | wc -l`)

	o.follow("Upgrade", 1)
	o.follow("Upgrade", 2)
	o.sh("rm submitting")
	o.expect("drover job list --name "+job.job+" --json | jq length", submitter.succeeds())
	o.await(trackers, "node1:active node2:active node3:active")
}

func renewKeys(o operator) {
	const expiries = `{ drover cluster status --json | jq -r '.jobtrackers[].key_expires'; drover tracker list --json | jq -r '.[].key_expires'; }`
	job := o.startLoad(0)
	old := strings.Fields(o.sh(expiries))
	o.sh("cp keys/admin.key old-admin.key")

	o.follow("Renew keys", 1)
	o.steps(startJobtrackers, startTrackers)
	restartAll(o, job)

	renewed := strings.Fields(o.sh(expiries))
	for i := range old {
		if len(renewed) != 6 || renewed[i] <= old[i] {
			o.t.Fatalf("the daemons' keys were to expire at %q, and now at %q", old, renewed)
		}
	}
	o.sh("drover job list --addr $join --key old-admin.key")
	job.finish()
}
