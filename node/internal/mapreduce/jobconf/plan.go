// Package jobconf knows Hadoop's settings: their old and new names, their defaults,
// and what they ask of a streaming job.
//
// The submitter, the jobtrackers and the tasks all call Compile, so a job that is
// accepted is one that the tasks understand. What Drover cannot do is refused by
// name, and never ignored.
package jobconf

import (
	"fmt"
	"time"
)

// A Plan is all that a job's settings mean to its tasks, with the defaults filled in.
type Plan struct {
	Input                     Input
	Mapper, Combiner, Reducer Step
	// Reduces is 0 in a map-only job.
	Reduces   int
	Partition Partitioner
	// Order is nil if keys sort as unsigned bytes.
	Order  *KeyFields
	Output Output

	// SortBytes is the memory in which a map sorts, and MergeWidth is how many runs
	// are merged at once.
	SortBytes  int64
	MergeWidth int
	// Timeout fails a task that has made no progress for so long. 0 means never.
	Timeout time.Duration
	// TolerateExit keeps what a command printed, whatever its exit status.
	TolerateExit bool
	// ReporterPrefix begins the lines of stderr that set counters and the status.
	ReporterPrefix string
}

// A Format is how an input file is cut into keys and values.
type Format int

// The formats. In Text and NLine, the key is the record's offset.
const (
	Text Format = iota
	KeyValueText
	NLine
)

// Input says how maps read their splits.
type Input struct {
	Format Format
	// LinesPerMap is 0 unless the format is NLine.
	LinesPerMap int64
	// Delimiter ends each record. If empty, LF, CRLF and CR do.
	Delimiter []byte
	// KeySeparator ends the key of a KeyValueText record.
	KeySeparator byte
	// IgnoreKey gives the mapper the value alone.
	IgnoreKey bool
}

// A Kind is what a step runs.
type Kind int

// The kinds. A job with no combiner has an Identity.
const (
	Identity Kind = iota
	Command
	Aggregate
)

// A Step is the mapper, the combiner or the reducer.
type Step struct {
	Kind Kind
	Args []string
	// InputSeparator joins a key and its value for the command, unless it gets only keys.
	InputSeparator []byte
	KeyOnlyInput   bool
	// A line that the command prints is cut at its KeyFields'th OutputSeparator,
	// unless all of it is the key and there is no value.
	OutputSeparator []byte
	KeyFields       int
	KeyOnlyOutput   bool
}

// A Partitioner says which reduce gets a key.
type Partitioner struct {
	// KeyFieldBased is false for Hadoop's default hash.
	KeyFieldBased bool
	Fields        KeyFields
}

// KeyFields are the options of KeyFieldBasedPartitioner or KeyFieldBasedComparator.
type KeyFields struct {
	Separator []byte
	// Specs have inherited the global flags. With none, the whole key counts.
	Specs []KeySpec
}

// A KeySpec is one -kF[.C][,F[.C]]. Fields and characters count from 1. An EndField
// of 0 is the end of the key, and an EndChar of 0 the end of its field.
type KeySpec struct {
	StartField, StartChar int
	EndField, EndChar     int
	Numeric, Reverse      bool
}

// A Codec is how parts are compressed. Its value is their suffix.
type Codec string

// The codecs. The zero Codec means no compression.
const (
	Gzip    Codec = ".gz"
	Deflate Codec = ".deflate"
	Zstd    Codec = ".zst"
)

// Output says how parts are written.
type Output struct {
	Separator []byte
	Codec     Codec
	// Lazy leaves out a part that would be empty.
	Lazy bool
}

// Part is the name of the file that a reduce writes, or a map in a job with none.
func (o *Output) Part(position int) string { return fmt.Sprintf("part-%05d%s", position, o.Codec) }
