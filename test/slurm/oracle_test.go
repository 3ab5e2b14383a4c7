package slurm

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/drover/drover/test/harness"
)

// findSlurm returns the site that oracle.sh has started around this process.
func findSlurm(t *testing.T) site {
	if host, _ := os.Hostname(); host != "login" {
		t.Fatal("-oracle works only under oracle.sh; see README.md")
	}
	s := newSite(t, "/run")
	s.user = &syscall.Credential{Uid: 3001, Gid: 3001}

	// Nothing listens on these ports.
	config, err := os.ReadFile("/etc/slurm/slurm.conf")
	harness.Must(t, err)
	outage := filepath.Join(s.dir, "outage.conf")
	harness.Must(t, os.WriteFile(outage, append(config, "SlurmctldPort=7998\nAccountingStoragePort=7999\n"...), 0o644))
	s.env = []string{"OUTAGE=SLURM_CONF=" + outage}
	return s
}
