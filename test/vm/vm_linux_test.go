package vm

import (
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// TestSystem only fills the cache, so that CI can do so while other tests run.
func TestSystem(t *testing.T) {
	if os.Getenv("DROVER_TEST_DEB") == "" {
		t.Skip("run `make test-vm`")
	}
	if _, err := os.Stat(system(t) + "/lib/systemd/systemd"); err != nil {
		t.Error(err)
	}
}

func TestInstalledOnDebian(t *testing.T) {
	deb, next := os.Getenv("DROVER_TEST_DEB"), os.Getenv("DROVER_TEST_NEXT_DEB")
	if deb == "" {
		t.Skip("run `make test-vm`")
	}
	const want = `limits held by: cgroups
== users
ann's task: runs as ann in /home/ann, with ann's secret
bob's task: runs as a private uid
bob finds ann's secret: 0 times
bob writes in ann's project: no
bob signals ann's task: no
bob lists ann's TMPDIR: no
== ordinary tasks
locked memory: unlimited
bubblewrap: pid 2
apptainer: has no /usr
== limits
memory: it used more than its --memory of 64 MiB
memory of a child: it used more than its --memory of 64 MiB
peak of two processes of 40 MiB is 80 to 100 MiB: true
CPU time of a child that nobody waits for is counted: true
three slots get over twice the CPU of one: true
processes: it failed after reaching its limit of 64 processes and threads
with one GPU: sees 0, and opens 1 of 2 devices and the control device
with no GPU: sees none, and opens 0 of 2 devices and the control device
cgroups that a task can move to: 0
limits that a task can raise: 0
== restarts
after a crash, a restart and an upgrade: SUCCEEDED, with its whole output
the tracker's version: 2
processes left by a tracker and a runner killed together: 0 of 4
a task that exits 0 on the SIGTERM of a shutdown: LOST
== after a reboot
the task that ran at the reboot: STOPPED, SUCCEEDED
a new task: runs as ann
limits held by: cgroups
cgroups left by a stopped tracker: main`
	got := boot(t, map[string]string{"guest.sh": "testdata/guest.sh", "drover.deb": deb, "next.deb": next})
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the transcript (-want +got):\n%s", diff)
	}
}
