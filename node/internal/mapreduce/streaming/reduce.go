package streaming

import (
	"bytes"
	"io"
	"slices"

	"github.com/drover/drover/node/internal/mapreduce/extsort"
	"github.com/drover/drover/node/internal/mapreduce/jobconf"
	"github.com/drover/drover/node/internal/mapreduce/streaming/aggregate"
)

func (t *task) reduce(runs []extsort.Run) error {
	t.Meter.show(reduceInputGroups, reduceInputRecords, reduceOutputRecords, spilledRecords)
	var size int64
	for _, run := range runs {
		size += run.Length
	}
	t.Meter.add(reduceShuffleBytes, size)
	merged := func(sink extsort.Sink) error {
		sink = newOrder(t.Plan).unwrap(t.countGroups(t.counted(reduceInputRecords, sink)))
		return extsort.Merge(t.sortConfig(t.Plan.SortBytes), runs, t.trackDone(size, sink))
	}

	step := &t.Plan.Reducer
	reduced := func(sink extsort.Sink) error {
		sink = t.counted(reduceOutputRecords, sink)
		switch step.Kind {
		case jobconf.Identity:
			return merged(sink)
		case jobconf.Aggregate:
			return aggregate.Reduce(merged, sink)
		default:
			return t.run(command{role: "reducer", step: step, feed: t.feedSorted(step, merged), sink: sink, discardOutput: size == 0})
		}
	}
	return t.writePart(reduced, printsKeysOnly(step) || step.Kind == jobconf.Identity && printsKeysOnly(&t.Plan.Mapper))
}

// feedSorted returns what writes sorted records as a combiner or a reducer gets them.
func (t *task) feedSorted(step *jobconf.Step, source extsort.Source) func(io.Writer) error {
	l := commandLayout(step)
	if printsKeysOnly(&t.Plan.Mapper) && !l.noValue {
		// That is how Hadoop spells a value that is not there.
		l = layout{separator: slices.Concat(l.separator, []byte("(null)")), noValue: true}
	}
	return func(stdin io.Writer) error { return writeLines(stdin, l, source) }
}

// trackDone returns a sink that shows how much has passed of runs of a total size.
func (t *task) trackDone(size int64, sink extsort.Sink) extsort.Sink {
	var passed int64
	return func(records []extsort.Record) error {
		for i := range records {
			passed += int64(len(records[i].Key) + len(records[i].Value) + 2) // about, with their lengths
		}
		t.Meter.setDone(passed, size)
		return sink(records)
	}
}

// countGroups returns a sink that counts the stretches of records with the same key.
func (t *task) countGroups(sink extsort.Sink) extsort.Sink {
	var kept []byte // the last key of the batch before
	started := false
	return func(records []extsort.Record) error {
		last, groups := kept, int64(0)
		for i := range records {
			if key := records[i].Key; !started || !bytes.Equal(key, last) {
				last, started = key, true
				groups++
			}
		}
		kept = append(kept[:0], last...)
		t.Meter.add(reduceInputGroups, groups)
		return sink(records)
	}
}
