// Package jobspec builds a [Job] from what users type: a command, an array or a list of
// items, files to ship and an output folder. Package client submits it.
//
// Errors are worded for the user who submitted the job. They do not name the
// flag or the item file, which only the caller knows.
package jobspec

import (
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/fsm/model"
)

// A Job is a spec together with the chunks that it refers to.
//
// Ship and each Set method replace what an earlier call set, and change nothing
// if they fail. The spec's other fields are the caller's to fill in.
type Job struct {
	Spec   *model.JobSpec
	Chunks []*model.Chunk
	// Umask is that of the job's tasks and of its output. Nil means 022.
	Umask *uint32
	// Followed is a promise to read the tasks' stdout as they end: see api.SubmitRequest.
	Followed bool
	// DropLostSecrets lets the retry of a retired job go without the secrets that it does not give again.
	DropLostSecrets bool
	// OutputIsEmpty is set by ReclaimOutput if the folder holds no part of the earlier job.
	OutputIsEmpty bool
	// InputManifest records the state of a streaming job's input files, so that its maps notice if one
	// changes. ClaimOutput stores it.
	InputManifest []byte
}

// New returns a job that runs the command once.
func New(command ...string) *Job {
	spec := &model.JobSpec{}
	for _, arg := range command {
		spec.Command = append(spec.Command, []byte(arg))
	}
	return &Job{Spec: spec}
}

// replaceChunks swaps the job's chunks of one kind, items or files, for others,
// of which there is at least one. It returns their references.
func (j *Job) replaceChunks(chunks []*model.Chunk) []*model.ChunkRef {
	sameKind := func(c *model.Chunk) bool { return holdsItems(c) == holdsItems(chunks[0]) }
	j.Chunks = append(slices.DeleteFunc(j.Chunks, sameKind), chunks...)
	refs := make([]*model.ChunkRef, len(chunks))
	for i, c := range chunks {
		refs[i] = c.Ref()
	}
	return refs
}

func holdsItems(c *model.Chunk) bool { return len(c.GetItemEnds()) > 0 }

// What protobuf adds to a chunk's data, at most. Lengths and offsets are below
// 2^21, so each takes three bytes.
const (
	itemOverhead  = 3
	chunkOverhead = 2 * (1 + 3) // a tag and a length for each field
	chunkCapacity = model.MaxChunkBytes - chunkOverhead
)

func size(bytes uint64) string { return humanize.IBytes(bytes) }

func count(n int64) string { return humanize.Comma(n) }
