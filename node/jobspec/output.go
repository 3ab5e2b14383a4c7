package jobspec

import (
	"context"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobfiles/outdir"
)

// ErrOutputExists is the refusal of an output that is there already.
var ErrOutputExists = outdir.ErrExists

// ClaimOutput makes the folder at a storage URL, in which the job's results will be published.
// A path that exists is [ErrOutputExists], and is left alone. If the job is then refused, or
// ends without publishing, the caller must call [DiscardOutput]. Package launch does both for
// you.
func (j *Job) ClaimOutput(ctx context.Context, url string) error {
	output, err := outdir.Claim(ctx, url)
	if err != nil {
		return err
	}
	if len(j.InputManifest) > 0 {
		if err := recordInputs(ctx, output, j.InputManifest); err != nil {
			return err
		}
	}
	j.Spec.Output = output
	return nil
}

// recordInputs stores a manifest in a claimed output. If that fails, it gives up the claim.
func recordInputs(ctx context.Context, output *model.Output, manifest []byte) error {
	dir, err := outdir.Open(output)
	if err != nil {
		return err
	}
	defer dir.Close()
	if err = dir.RecordInputs(ctx, manifest); err != nil {
		_ = dir.Discard(ctx)
	}
	return err
}

// ReclaimOutput is ClaimOutput for the retry of a job that has an output. The folder of a
// command job may hold the parts that it published, but one with a _SUCCESS is
// [ErrOutputExists]. A [DiscardOutput] leaves the earlier parts alone. If the folder has no
// parts, it sets OutputIsEmpty, and the cluster then refuses a retry that would skip the tasks
// that had published some.
func (j *Job) ReclaimOutput(ctx context.Context, retried *model.JobSpec) error {
	if retried.MapReduce != nil { // its retry runs every task, so it needs a fresh folder
		return j.ClaimOutput(ctx, retried.Output.GetUrl())
	}
	output, err := outdir.Reclaim(ctx, retried.Output.GetUrl())
	if err != nil {
		return err
	}
	dir, err := outdir.Open(output)
	if err != nil {
		return err
	}
	defer dir.Close()
	hasParts, err := dir.HasParts(ctx)
	if err != nil {
		_ = dir.Discard(ctx)
		return err
	}
	j.Spec.Output, j.OutputIsEmpty = output, !hasParts
	return nil
}

// DiscardOutput removes what a job has left unpublished, and then its output folder if
// that is empty. The job must be over, or never have been accepted. With a nil output
// it does nothing.
func DiscardOutput(ctx context.Context, output *model.Output) error {
	return outdir.Discard(ctx, output)
}
