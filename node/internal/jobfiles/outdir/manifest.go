package outdir

import (
	"context"
	"io/fs"
	"path"

	"github.com/drover/drover/node/internal/jobfiles/inputs"
)

// RecordInputs stores the versions of a job's input files beside its marker. The submitter calls it after
// [Claim].
func (d *Dir) RecordInputs(ctx context.Context, manifest inputs.Manifest) error {
	name, err := manifest.Write(ctx, d.staged)
	if local, isLocal := d.localPath(path.Join(d.staging, name)); err == nil && isLocal {
		// Whoever is let into the staging folder must be able to read it, whatever the submitter's umask.
		changeMode(local, func(fs.FileMode) fs.FileMode { return 0o644 })
	}
	return err
}

// InputOf returns the version of a map's input file, or nil if none was recorded.
func (d *Dir) InputOf(ctx context.Context, mapNumber uint32) (*inputs.Version, error) {
	return inputs.Lookup(ctx, d.staged, mapNumber)
}
