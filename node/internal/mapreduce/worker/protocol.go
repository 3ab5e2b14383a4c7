// Package worker is the process that does a job's work on storage: a map, a reduce,
// fetching attachments, and publishing or discarding an output.
//
// It is the tracker's own binary, which a runner starts as it would any command. So it
// has the task's user and directory and no cluster key, its memory goes back when it
// ends, and the runner ends whatever it leaves. main must call Main when its first
// argument is Arg.
//
// It reads one Order from stdin, and writes a line of News to stdout now and then. Its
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

// An Errand is what a worker is started for.
type Errand int

// The errands.
const (
	// Attempt runs a map or a reduce, or publishes.
	Attempt Errand = iota
	// Attach readies the job's attachments.
	Attach
	// Discard removes what an ended job has left staged in its output.
	Discard
)

// An Order says what to do.
type Order struct {
	Errand Errand
	// Spec is an encoded model.JobSpec.
	Spec []byte

	Attempt model.AttemptID
	// Env is what any task of the job would get.
	Env []string
	// Item is a map's split, and Sorted the empty file for its output, if there are reduces.
	Item   []byte
	Sorted string
	// Runs are a reduce's input.
	Runs []extsort.Run
	// Winners are the attempts to publish, and Complete says that the job is to succeed.
	Winners  []model.AttemptID
	Complete bool

	// Attachments is the empty folder that Attach fills.
	Attachments string
}

// Encode returns the order as a worker reads it. The two are always the same build.
func (o *Order) Encode() ([]byte, error) {
	var encoded bytes.Buffer
	err := gob.NewEncoder(&encoded).Encode(o)
	return encoded.Bytes(), err
}

// News is one line of JSON. Each replaces the last. Tasks can tamper with their worker,
// so whoever reads it must check it.
type News struct {
	Done     float32
	Status   string
	Counters []*model.Counter
	// Failure is set in the last news of a worker that exits with an error.
	Failure *Failure
}

// A Failure is why a worker did not succeed.
type Failure struct {
	Cause string
	// ExitCode is that of the command that failed, if one did.
	ExitCode *int32
	// Fault means that this machine is to blame.
	Fault bool
	// BadRun is the position among Order.Runs of one that is damaged.
	BadRun *int
}
