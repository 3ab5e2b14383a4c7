package node

import (
	"bytes"
	"fmt"
	"io"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/jobtracker/backup"
)

// VerifyBackup reads a backup to its end, with no cluster and no key. It checks the file's checksum, and
// that the state in it loads and keeps its invariants.
func VerifyBackup(from io.Reader) (*api.BackupSummary, error) {
	r, err := backup.NewReader(from)
	if err != nil {
		return nil, err
	}
	var snapshot bytes.Buffer
	for piece := range r.Snapshot {
		snapshot.Write(piece)
	}
	summary, err := r.Summarise()
	if err != nil {
		return nil, err
	}
	if err := fsm.CheckBackup(&snapshot); err != nil {
		return nil, fmt.Errorf("%w; take another", err)
	}
	return summary, nil
}
