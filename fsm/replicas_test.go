package fsm_test

import (
	"bytes"
	"encoding/base32"
	"fmt"
	"io"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

const term = 7

var epoch = time.Date(2026, 12, 25, 12, 0, 0, 0, time.UTC)

// replicas is a state machine that applies every entry, and a twin that is restored
// from a snapshot before each. The two must agree, and keep their invariants.
type replicas struct {
	*fsm.FSM
	t     *testing.T
	index uint64
	last  *model.Entry
	now   time.Duration
}

// newReplicas returns a new cluster, which is at the newest format.
func newReplicas(t *testing.T) *replicas {
	r := &replicas{FSM: newFSM(t), t: t}
	r.raiseFormat()
	return r
}

func (r *replicas) raiseFormat() []fsm.Result {
	plan := r.plan()
	plan.RaiseFormat(model.Format, "first")
	return r.commit(plan.Entry())
}

func newFSM(t *testing.T) *fsm.FSM {
	return fsm.New(func(err error) { t.Errorf("halted: %v", err) })
}

func (r *replicas) plan() *fsm.Plan { return r.View().Plan(term, r.now, epoch.Add(r.now)) }

func (r *replicas) do(commands ...*model.Command) []fsm.Result {
	plan := r.plan()
	for _, command := range commands {
		plan.Add(command)
	}
	return r.commit(plan.Entry())
}

// doUnchecked is do for a state that is too large to check after every entry.
func (r *replicas) doUnchecked(commands ...*model.Command) {
	r.index++
	r.Apply(logOf(r.t, r.index, &model.Entry{Term: term, Now: int64(r.now), WallMs: epoch.UnixMilli(), Commands: commands}))
}

func (r *replicas) commit(entry *model.Entry) []fsm.Result {
	r.t.Helper()
	if entry == nil {
		return nil
	}
	twin := newFSM(r.t)
	if err := twin.Restore(io.NopCloser(bytes.NewReader(snapshotOf(r.t, r.FSM)))); err != nil {
		r.t.Fatal(err)
	}
	before := r.View()
	digestBefore := before.Digest()

	r.index++
	r.last = entry
	log := logOf(r.t, r.index, entry)
	if len(log.Data) > model.MaxEntryBytes {
		r.t.Fatalf("an entry has %d bytes", len(log.Data))
	}
	results := r.Apply(log).([]fsm.Result)
	twin.Apply(log)

	for _, view := range []*fsm.View{r.View(), twin.View()} {
		if err := view.Check(); err != nil {
			r.t.Fatalf("after entry %d: %v", r.index, err)
		}
	}
	if r.View().Digest() != twin.View().Digest() {
		r.t.Fatalf("after entry %d, a replica restored from a snapshot differs", r.index)
	}
	if before.Digest() != digestBefore {
		r.t.Fatalf("entry %d changed an earlier view", r.index)
	}
	return results
}

func logOf(t testing.TB, index uint64, entry *model.Entry) *raft.Log {
	data, err := proto.Marshal(entry)
	if err != nil {
		t.Fatal(err)
	}
	return &raft.Log{Index: index, Term: term, Data: data}
}

type bufferSink struct{ bytes.Buffer }

func (*bufferSink) ID() string    { return "" }
func (*bufferSink) Close() error  { return nil }
func (*bufferSink) Cancel() error { return nil }

func snapshotOf(t testing.TB, f *fsm.FSM) []byte {
	t.Helper()
	snapshot, err := f.Snapshot()
	if err != nil {
		t.Fatal(err)
	}
	var sink bufferSink
	if err := snapshot.Persist(&sink); err != nil {
		t.Fatal(err)
	}
	return sink.Bytes()
}

func arraySpec(tasks uint64) *model.JobSpec {
	return &model.JobSpec{Command: [][]byte{[]byte("true")}, Ranges: []*model.Range{{First: 1, Last: tasks, Step: 1}}}
}

func submitJob(user, key string, spec *model.JobSpec, chunks ...*model.Chunk) *model.Command {
	return &model.Command{Kind: &model.Command_SubmitJob{SubmitJob: &model.SubmitJob{User: user, IdempotencyKey: key, Spec: spec, Chunks: chunks}}}
}

func killJob(id model.JobID) *model.Command {
	return &model.Command{Kind: &model.Command_KillJob{KillJob: &model.KillJob{Job: uint64(id), Reason: "killed by ann"}}}
}

// generatedKey returns the nth of some idempotency keys that look like a client's own.
func generatedKey(n uint64) string {
	return base32.StdEncoding.EncodeToString(fmt.Appendf(nil, "%016d", n))[:26]
}
