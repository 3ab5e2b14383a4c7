package streaming

import (
	"encoding/binary"
	"errors"

	"github.com/drover/drover/node/internal/mapreduce/extsort"
	"github.com/drover/drover/node/internal/mapreduce/jobconf"
	"github.com/drover/drover/node/internal/mapreduce/streaming/keyfield"
)

// An order lets extsort, which compares only bytes, sort by key fields. Between its map and its
// reduce a record is wrapped: its key is replaced by a sort key, and the real key is stored at
// the start of its value. A nil order sorts by the keys' bytes, and needs no wrapping.
type order struct {
	fields     *jobconf.KeyFields
	key, value []byte
}

func newOrder(plan *jobconf.Plan) *order {
	if plan.Order == nil || len(plan.Order.Specs) == 0 {
		return nil
	}
	return &order{fields: plan.Order}
}

// wrap returns a record that is valid until the next call.
func (o *order) wrap(key, value []byte) (sortKey, both []byte) {
	o.key = keyfield.AppendSortKey(o.key[:0], o.fields, key)
	o.value = append(append(binary.AppendUvarint(o.value[:0], uint64(len(key))), key...), value...)
	return o.key, o.value
}

// unwrap returns a sink that restores wrapped records for another.
func (o *order) unwrap(sink extsort.Sink) extsort.Sink {
	if o == nil {
		return sink
	}
	return func(records []extsort.Record) error {
		for i := range records {
			both := records[i].Value
			length, n := binary.Uvarint(both)
			if n <= 0 || length > uint64(len(both)-n) {
				return errors.New("a map's output was not sorted with this job's comparator")
			}
			records[i] = extsort.Record{Key: both[n:][:length], Value: both[n:][length:]}
		}
		return sink(records)
	}
}
