package streaming

import (
	"os"

	"github.com/drover/drover/node/internal/mapreduce/extsort"
	"github.com/drover/drover/node/internal/mapreduce/jobconf"
	"github.com/drover/drover/node/internal/mapreduce/streaming/aggregate"
	"github.com/drover/drover/node/internal/mapreduce/streaming/keyfield"
)

// sort partitions, combines and sorts a map's records into a file, and returns its digest.
//
// A combiner works between two sorts, which share the memory. The first brings equal
// keys together for it. The second orders what it prints, since it may change the keys
// or print them in any order. As in Hadoop, they stay in their partition.
func (t *task) sort(mapped extsort.Source, file *os.File) (digest uint64, err error) {
	t.Meter.show(mapOutputBytes, combineInputRecords, combineOutputRecords, spilledRecords)
	combiner, forCombiner := &t.Plan.Combiner, int64(0)
	if combiner.Kind != jobconf.Identity {
		forCombiner = t.Plan.SortBytes / 4 * 3
	}
	sorter, err := extsort.NewSorter(t.sortConfig(t.Plan.SortBytes-forCombiner), t.Plan.Reduces)
	if err != nil {
		return 0, err
	}
	defer sorter.Close()
	if combiner.Kind == jobconf.Identity {
		err = mapped(t.partitionInto(sorter.Buffer))
	} else {
		err = t.combineInto(sorter.Buffer, mapped, forCombiner)
	}
	if err != nil {
		return 0, err
	}
	return sorter.Finish(file)
}

func (t *task) partitionInto(buffer *extsort.Buffer) extsort.Sink {
	order := newOrder(t.Plan)
	return func(records []extsort.Record) error {
		size := 0
		for i := range records {
			key, value := records[i].Key, records[i].Value
			size += len(key) + len(value)
			partition := keyfield.Partition(&t.Plan.Partition, key, t.Plan.Reduces)
			if order != nil {
				key, value = order.wrap(key, value)
			}
			if err := buffer.Add(partition, key, value); err != nil {
				return err
			}
		}
		t.Meter.add(mapOutputBytes, int64(size))
		return nil
	}
}

func (t *task) combineInto(combined *extsort.Buffer, mapped extsort.Source, memory int64) error {
	order := newOrder(t.Plan)
	buffer, err := extsort.NewBuffer(t.sortConfig(memory), t.Plan.Reduces, func(partitions extsort.Partitions) error {
		for partition, sorted := range partitions {
			source := func(sink extsort.Sink) error { return sorted(order.unwrap(t.counted(combineInputRecords, sink))) }
			sink := t.counted(combineOutputRecords, func(records []extsort.Record) error {
				for _, r := range records {
					if order != nil {
						r.Key, r.Value = order.wrap(r.Key, r.Value)
					}
					if err := combined.Add(partition, r.Key, r.Value); err != nil {
						return err
					}
				}
				return nil
			})
			if err := t.combine(source, sink); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	defer buffer.Close()
	if err := mapped(t.partitionInto(buffer)); err != nil {
		return err
	}
	return buffer.Flush()
}

func (t *task) combine(source extsort.Source, sink extsort.Sink) error {
	step := &t.Plan.Combiner
	if step.Kind == jobconf.Aggregate {
		return aggregate.Combine(source, sink)
	}
	return t.run(command{role: "combiner", step: step, feed: t.feedSorted(step, source), sink: sink})
}
