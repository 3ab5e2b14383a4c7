package syntax

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/fsm/model"
)

// Cluster is the name of the one cluster.
const Cluster = "drover"

// Slurm gives each element of an array a number of its own, and Drover has none. So that number is computed as
// ElementBase + job*ArraySize + index. ElementBase is above the number of any job.
const (
	ElementBase = 100_000_000_000
	// ArraySize is one more than the highest index.
	ArraySize = 10_000_000
)

// ElementID returns the SLURM_JOB_ID of an array's element.
func ElementID(job, index uint64) uint64 { return ElementBase + job*ArraySize + index }

// An ID names a job, or some elements of an array.
type ID struct {
	Job uint64
	// Elements is nil for the whole job.
	Elements Indexes
	// Step is what followed a dot, such as "batch" or "0".
	Step string
}

// ParseID reads 7, 7_3, 7_[1-3,9] or an ElementID, with or without a step, or one of Drover's own ids.
func ParseID(text string) (id ID, _ error) {
	invalid := fmt.Errorf("Invalid job id: %.60s (write one such as 7, 7_3 or 7_[1-3])", text)
	if whole, err := model.ParseJobID(text); err == nil && whole.Number() > 0 {
		return ID{Job: whole.Number()}, nil
	}
	text, id.Step, _ = strings.Cut(text, ".")
	digits, elements, isArray := strings.Cut(text, "_")
	var err error
	if id.Job, err = strconv.ParseUint(digits, 10, 63); err != nil {
		return id, invalid
	}
	if id.Job >= ElementBase && !isArray {
		index := id.Job % ArraySize
		id.Job, id.Elements = (id.Job-ElementBase)/ArraySize, Indexes{{First: index, Last: index, Step: 1}}
	} else if isArray && elements != "*" {
		if id.Elements, _, err = ParseArray(elements); err != nil {
			return id, invalid
		}
	}
	if _, err := model.ParseJobID(id.Name()); err != nil || id.Job == 0 {
		return id, invalid
	}
	return id, nil
}

// ParseIDs reads several ids, each of which may be a list.
func ParseIDs(lists ...string) (ids []ID, _ error) {
	for _, text := range SplitList(strings.Join(lists, ",")) {
		id, err := ParseID(strings.TrimSpace(text))
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}

// Name is what Drover's client takes for the job.
func (id ID) Name() string { return strconv.FormatUint(id.Job, 10) }

// Indexes are the indexes of an array's elements.
type Indexes []*model.Range

// ParseArray reads the value of --array, such as 1,5-20:5%2. It returns the indexes in rising order, each once, and
// how many may run at a time, or 0.
func ParseArray(text string) (indexes Indexes, throttle uint32, _ error) {
	invalid := fmt.Errorf("Invalid job array specification %.60q: write indexes below %d, such as 0-99, 1,3,7, 0-99:10 or 0-99%%4", text, ArraySize)
	list, limit, throttled := strings.Cut(strings.NewReplacer("[", "", "]", "").Replace(text), "%")
	if throttled {
		n, err := strconv.ParseUint(limit, 10, 32)
		if throttle = uint32(n); err != nil {
			return nil, 0, invalid
		}
	}
	for part := range strings.SplitSeq(list, ",") {
		span, step, hasStep := strings.Cut(part, ":")
		first, last, isRange := strings.Cut(span, "-")
		if !isRange {
			last = first
		}
		if !hasStep {
			step = "1"
		}
		var n [3]uint64
		for i, digits := range []string{first, last, step} {
			var err error
			if n[i], err = strconv.ParseUint(digits, 10, 64); err != nil || n[i] >= ArraySize {
				return nil, 0, invalid
			}
		}
		if n[1] < n[0] || n[2] == 0 {
			return nil, 0, invalid
		}
		indexes = append(indexes, &model.Range{First: n[0], Last: n[1] - (n[1]-n[0])%n[2], Step: n[2]})
	}
	return indexes.normalized(), throttle, nil
}

// normalized sorts the ranges, and replaces them if any overlap.
func (x Indexes) normalized() Indexes {
	slices.SortFunc(x, func(a, b *model.Range) int { return cmp.Compare(a.First, b.First) })
	overlap, highest := false, uint64(0)
	for i, r := range x {
		overlap, highest = overlap || i > 0 && r.First <= highest, max(highest, r.Last)
	}
	if !overlap {
		return x
	}
	present := make([]bool, highest+1)
	for index := range x.All {
		present[index] = true
	}
	var merged Indexes
	for index, ok := range present {
		if ok {
			merged = merged.With(uint64(index))
		}
	}
	return merged
}

// All yields each index.
func (x Indexes) All(yield func(uint64) bool) {
	for _, r := range x {
		for i := range r.Len() {
			if !yield(r.First + i*r.Step) {
				return
			}
		}
	}
}

// Has reports whether an index is among them.
func (x Indexes) Has(index uint64) bool {
	return slices.ContainsFunc(x, func(r *model.Range) bool { return r.First <= index && index <= r.Last && (index-r.First)%r.Step == 0 })
}

// Len is the number of indexes.
func (x Indexes) Len() (n uint64) {
	for _, r := range x {
		n += r.Len()
	}
	return n
}

// With adds an index at the end. Like append, it may change x.
func (x Indexes) With(index uint64) Indexes {
	if n := len(x); n > 0 && x[n-1].Step == 1 && x[n-1].Last+1 == index {
		x[n-1].Last = index
		return x
	}
	return append(x, &model.Range{First: index, Last: index, Step: 1})
}

// Stride returns the distance between neighbouring indexes if there are over two and it is the same for all, or else 1.
func (x Indexes) Stride() uint64 {
	if len(x) == 1 && x[0].Len() > 1 {
		return x[0].Step
	}
	var seen, previous, stride uint64
	for index := range x.All {
		if seen++; seen > 1 && index <= previous || seen > 2 && index-previous != stride {
			return 1
		}
		stride, previous = index-previous, index
	}
	if seen <= 2 {
		return 1
	}
	return stride
}

// String writes a step, as in 0-98:2, only for over ten indexes that all have it. Slurm does the same.
func (x Indexes) String() string {
	if stride := x.Stride(); stride > 1 && x.Len() > 10 {
		return fmt.Sprintf("%d-%d:%d", x[0].First, x[len(x)-1].Last, stride)
	}
	var runs Indexes
	for index := range x.All {
		runs = runs.With(index)
	}
	parts := make([]string, len(runs))
	for i, r := range runs {
		if parts[i] = strconv.FormatUint(r.First, 10); r.Last > r.First {
			parts[i] += "-" + strconv.FormatUint(r.Last, 10)
		}
	}
	return strings.Join(parts, ",")
}

// Slice returns count indexes, from a position on.
func (x Indexes) Slice(position, count uint64) (part Indexes) {
	for _, r := range x {
		if count == 0 {
			break
		} else if position >= r.Len() {
			position -= r.Len()
			continue
		}
		n, first := min(count, r.Len()-position), r.First+position*r.Step
		part = append(part, &model.Range{First: first, Last: first + (n-1)*r.Step, Step: r.Step})
		position, count = 0, count-n
	}
	return part
}
