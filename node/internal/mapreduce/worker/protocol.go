// Package worker is the process that does a job's work on storage: a map, a reduce,
// fetching attachments, and publishing or discarding an output.
//
// It is the tracker's own binary, which a runner starts as it would any command. So it
// has the task's user and directory and no cluster key, its memory goes back when it
// ends, and the runner ends whatever it leaves. main must call Main when its first
// argument is Arg.
//
// It reads one Request from stdin, and writes a Report to stdout every second. Its
// stderr is the task's log. Its own environment says how to reach HDFS and S3.
package worker

import (
	"bytes"
	"encoding/gob"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/mapreduce/extsort"
)

// Arg is the first argument of a worker process.
const Arg = "__task"

// An Action is what a worker is started to do.
type Action int

// The actions.
const (
	// Attempt runs a map or a reduce, or publishes.
	Attempt Action = iota
	// Attach fetches and unpacks the job's attachments.
	Attach
	// Discard removes what an ended job has left staged in its output.
	Discard
)

// A Request is a worker's input: what to do, and for which job.
type Request struct {
	Action Action
	// Spec is an encoded model.JobSpec.
	Spec []byte

	Attempt model.AttemptID
	// Env is what any task of the job would get.
	Env []string
	// Item is a map's split, and Sorted the empty file for its output, if there are reduces.
	Item   []byte
	Sorted string
	// Scratch is the folder that holds the working files of all tasks on this tracker.
	Scratch string
	// Runs are a reduce's input.
	Runs []extsort.Run
	// Winners are the attempts to publish, and Complete says that the job is to succeed.
	Winners  []model.AttemptID
	Complete bool

	// Attachments is the folder that Attach makes, fills and seals.
	Attachments string
}

// Encode returns the request as a worker reads it. The two are always the same build.
func (r *Request) Encode() ([]byte, error) {
	var encoded bytes.Buffer
	err := gob.NewEncoder(&encoded).Encode(r)
	return encoded.Bytes(), err
}

// A Report is a worker's progress so far, as one line of JSON. Each replaces the last. A task
// can tamper with its worker, which runs as the same user, so the reader must validate it.
type Report struct {
	Done     float32
	Status   string
	Counters []*model.Counter
	// WaitsFor is what holds the worker up, in words that follow "waits for".
	WaitsFor string
	// OutputDigest is set in the last report of a map that has left output for reduces.
	OutputDigest uint64
	// Failure is set in the last report of a worker that exits with an error.
	Failure *Failure
}

// A Failure is why a worker did not succeed.
type Failure struct {
	Cause string
	// ExitCode is that of the command that failed, if one did.
	ExitCode *int32
	// Fault means that this machine is to blame.
	Fault bool
	// Fatal means that any other attempt would fail too, and that the job must not succeed without it.
	Fatal bool
	// StartOver means that the attempt lost its work to a store's outage, which is now over.
	StartOver bool
	// BadRun is the position among Request.Runs of one that is damaged.
	BadRun *int
}
