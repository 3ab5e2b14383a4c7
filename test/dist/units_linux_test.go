package dist

import "testing"

// TestInstalledUnits is the deb's life, from its installation to its purge.
func TestInstalledUnits(t *testing.T) {
	t.Parallel()
	expect(t, "the transcript", onNewMachine(t, read(t, "testdata/units.sh")), `enabled: disabled disabled
unconfigured jobtracker, stopped: 0
unconfigured tasktracker: 2
task: 2100000000 writes its home, and reads no key
end of a killed task's processes: 0
stopped tasktracker: 0
crashed jobtracker: 134
setting after an upgrade: DROVER_JOIN=127.0.0.1:7420
after a purge: admin.key ca.pem jobtracker.key tasktracker.key; jobtracker tasktracker`)
}
