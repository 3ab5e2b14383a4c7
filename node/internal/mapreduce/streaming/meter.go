package streaming

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/drover/drover/fsm/model"
)

type counter struct {
	group, name string
	builtIn     bool
}

const framework = "Map-Reduce Framework"

// The built-in counters, under Hadoop's names.
var (
	mapInputRecords      = counter{framework, "Map input records", true}
	mapOutputRecords     = counter{framework, "Map output records", true}
	mapOutputBytes       = counter{framework, "Map output bytes", true}
	combineInputRecords  = counter{framework, "Combine input records", true}
	combineOutputRecords = counter{framework, "Combine output records", true}
	spilledRecords       = counter{framework, "Spilled Records", true}
	reduceInputGroups    = counter{framework, "Reduce input groups", true}
	reduceInputRecords   = counter{framework, "Reduce input records", true}
	reduceOutputRecords  = counter{framework, "Reduce output records", true}
	reduceShuffleBytes   = counter{framework, "Reduce shuffle bytes", true}
	bytesRead            = counter{"File Input Format Counters", "Bytes Read", true}
	bytesWritten         = counter{"File Output Format Counters", "Bytes Written", true}
)

// A Meter shows how an attempt is doing. The zero value is ready, and it is safe for
// concurrent use.
type Meter struct {
	mu       sync.Mutex
	done     float32
	status   string
	waitsFor string
	values   map[counter]int64
	reported int // how many of the counters the commands have named
}

// Read returns the share of the work that is done, the status that a command last
// reported, and a copy of the counters, by group and then by name.
func (m *Meter) Read() (done float32, status string, counters []*model.Counter) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for c, value := range m.values {
		counters = append(counters, &model.Counter{Group: c.group, Name: c.name, Value: value, BuiltIn: c.builtIn})
	}
	slices.SortFunc(counters, func(a, b *model.Counter) int {
		return cmp.Or(cmp.Compare(a.GetGroup(), b.GetGroup()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return m.done, m.status, counters
}

// SetWait records what the attempt waits for, in words that follow "waits for", or with "" that it
// does not wait.
func (m *Meter) SetWait(what string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.waitsFor = what
}

// WaitsFor returns what SetWait was last given.
func (m *Meter) WaitsFor() string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.waitsFor
}

// show makes built-in counters appear, even if they stay at zero.
func (m *Meter) show(counters ...counter) {
	for _, c := range counters {
		m.add(c, 0)
	}
}

// add adds to a built-in counter.
func (m *Meter) add(c counter, n int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.addLocked(c, n)
}

// report adds to a command's counter.
func (m *Meter) report(group, name string, n int64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	c := counter{group: group, name: name}
	if _, known := m.values[c]; !known {
		if m.reported == model.MaxCounters {
			return fmt.Errorf("the counter %q of the group %q is past the limit of %d counters: report fewer names", name, group, model.MaxCounters)
		}
		m.reported++
	}
	m.addLocked(c, n)
	return nil
}

func (m *Meter) addLocked(c counter, n int64) {
	if m.values == nil {
		m.values = map[counter]int64{}
	}
	m.values[c] += n
}

func (m *Meter) setStatus(status string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.status = status
}

func (m *Meter) setDone(part, whole int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.done = min(max(float32(part)/float32(max(whole, 1)), m.done), 1)
}
