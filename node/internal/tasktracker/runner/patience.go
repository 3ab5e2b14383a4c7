package runner

import (
	"encoding/binary"
	"os"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/fsm/model"
)

// patienceFile holds the cluster's patience, as two big-endian counts of nanoseconds. Every runner has it
// open, and reads it when its tracker dies. So it is written in place, and never replaced.
const patienceFile = "patience"

// SetPatience tells all runners how long the cluster waits for a silent tracker.
func (r *Registry) SetPatience(p model.Patience) error {
	file, err := r.Root.OpenFile(r.path(patienceFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	return binary.Write(file, binary.BigEndian, p)
}

// readPatience is the runner's side of SetPatience.
func readPatience() (p model.Patience) {
	data := make([]byte, binary.Size(p))
	if n, err := unix.Pread(patienceFD, data, 0); err == nil {
		_, _ = binary.Decode(data[:n], binary.BigEndian, &p) // an empty file means no patience
	}
	return p
}
