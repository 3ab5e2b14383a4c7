package sim

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobtracker/leader"
)

// jobtrackers plays Raft: one log that all agree on, and leaders that come and go.
type jobtrackers struct {
	log []*raft.Log
	// truth applies each entry as it is committed, and digests holds its state at
	// each index.
	truth    *fsm.FSM
	digests  []string
	replicas []*replica

	term uint64
	// leader is nil during an election. deposed does not know that it is.
	leader, deposed *leadership

	storeDownUntil time.Time
	// storeHas holds the records in history.dir.
	storeHas map[model.JobID]bool
}

type replica struct {
	*fsm.FSM
	applied   int
	checked   *fsm.View
	downUntil time.Time
	// Its disk: a snapshot, and its catalog of the history by place, from 1.
	snapshot   []byte
	snapshotAt int
	catalog    []*model.Job
}

// A leadership is one leadership.
type leadership struct {
	*leader.Loop
	replica  *replica
	term     uint64
	began    time.Time
	inFlight *model.Entry
	// heard is when each tracker's process last got a heartbeat through.
	heard map[uint64]time.Time
	// The time of the last plan, and heard as of then.
	planned     time.Time
	heardByPlan map[uint64]time.Time
}

func (w *world) newFSM() *fsm.FSM {
	return fsm.New(func(err error) { w.require(false, "a replica halted: %v", err) })
}

func (w *world) buildJobtrackers() {
	w.truth, w.storeHas = w.newFSM(), map[model.JobID]bool{}
	w.digests = []string{w.truth.View().Digest()}
	for range 3 {
		r := &replica{FSM: w.newFSM()}
		r.snapshot = w.snapshotOf(r.FSM)
		w.replicas = append(w.replicas, r)
		w.every(300*time.Millisecond, func() { w.follow(r) })
	}
}

// commit appends an entry to the log in the current term.
func (w *world) commit(entry *model.Entry) {
	data, err := proto.Marshal(entry)
	w.require(err == nil && len(data) <= model.MaxEntryBytes, "an entry of %d bytes: %v", len(data), err)
	log := &raft.Log{Index: uint64(len(w.log) + 1), Term: w.term, Data: data}
	w.log = append(w.log, log)

	before := w.truth.View()
	results, _ := w.truth.Apply(log).([]fsm.Result)
	after := w.truth.View()
	w.digests = append(w.digests, after.Digest())
	w.require(entry.Term == w.term || w.digests[log.Index] == w.digests[log.Index-1], "a deposed leader changed the state")
	err = after.Check()
	w.require(err == nil, "entry %d broke an invariant: %v", log.Index, err)
	w.audit(entry, results, before, after)
}

// apply brings a replica up to an index, and returns the last entry's results.
func (w *world) apply(r *replica, index int) (results []fsm.Result) {
	for ; r.applied < index; r.applied++ {
		results, _ = r.Apply(w.log[r.applied]).([]fsm.Result)
	}
	return results
}

// follow lets a replica apply some more of the log, and do its chores.
func (w *world) follow(r *replica) {
	if w.now.Before(r.downUntil) {
		return
	}
	if w.leader == nil || w.leader.replica != r {
		w.apply(r, len(w.log)-w.random.IntN(min(3, len(w.log)-r.applied+1)))
	}
	if w.chance(0.1) {
		r.snapshot, r.snapshotAt = w.snapshotOf(r.FSM), r.applied
	}
	w.followHistory(r)
}

// checkReplicas requires each replica to be sound, and to agree with the truth.
func (w *world) checkReplicas() {
	for i, r := range w.replicas {
		if view := r.View(); view != r.checked {
			r.checked = view
			err := view.Check()
			w.require(err == nil, "replica %d broke an invariant: %v", i, err)
			w.require(view.Digest() == w.digests[r.applied], "replica %d differs at index %d", i, r.applied)
		}
	}
}

type snapshotSink struct{ bytes.Buffer }

func (*snapshotSink) ID() string    { return "" }
func (*snapshotSink) Close() error  { return nil }
func (*snapshotSink) Cancel() error { return nil }

func (w *world) snapshotOf(f *fsm.FSM) []byte {
	var sink snapshotSink
	snapshot, err := f.Snapshot()
	if err == nil {
		err = snapshot.Persist(&sink)
	}
	w.require(err == nil, "cannot take a snapshot: %v", err)
	return sink.Bytes()
}

// restart takes a jobtracker down for a time, and restores it from its own
// snapshot or the newest state.
func (w *world) restart(r *replica, install bool, until time.Time) {
	if w.leader != nil && w.leader.replica == r {
		w.depose()
	}
	if install {
		r.snapshot, r.snapshotAt = w.snapshotOf(w.truth), len(w.log)
	} else {
		r.FSM = w.newFSM()
	}
	err := r.Restore(io.NopCloser(bytes.NewReader(r.snapshot)))
	w.require(err == nil, "cannot restore a snapshot: %v", err)
	r.applied, r.downUntil = r.snapshotAt, until
}

// elect makes a leader of a jobtracker that is up.
func (w *world) elect() {
	r := pick(w, w.replicas...)
	if w.now.Before(r.downUntil) {
		w.after(w.upTo(time.Second), w.elect)
		return
	}
	w.term++
	w.say("term %d begins", w.term)
	w.apply(r, len(w.log)) // the barrier
	l := &leadership{Loop: leader.NewLoop(w.term, r.View(), w.now, w.inGossip), replica: r, term: w.term, began: w.now, heard: map[uint64]time.Time{}}
	w.leader = l
	w.tick(l)
	w.sweepHistory(l)
}

func (w *world) isLeading(l *leadership) bool { return l != nil && (l == w.leader || l == w.deposed) }

func (w *world) tick(l *leadership) {
	if w.isLeading(l) {
		if w.chance(0.04) { // the last jobtracker has been upgraded
			l.RaiseFormat(model.Format, fmt.Sprint("term ", l.term))
		}
		w.advance(l)
		w.after(l.Tick(), func() { w.tick(l) })
	}
}

// advance steps a leader's loop, and proposes what comes of it.
func (w *world) advance(l *leadership) {
	plan := l.Step(w.now)
	if plan == nil {
		return
	}
	entry := plan.Entry()
	_, err := l.replica.Encode(plan) // so that it adopts the draft, which must equal the truth
	w.require(err == nil, "cannot encode an entry: %v", err)
	l.inFlight, l.planned, l.heardByPlan = entry, w.now, maps.Clone(l.heard)
	w.after(w.upTo(pick(w, time.Millisecond, 3*time.Millisecond, 30*time.Millisecond)), func() {
		if l != w.leader {
			return
		}
		l.inFlight = nil
		w.commit(entry)
		results := w.apply(l.replica, len(w.log))
		l.Committed(w.now, results, l.replica.View())
		w.advance(l)
	})
}

// deposeSoon deposes the leader, by preference while it has a proposal in flight.
func (w *world) deposeSoon() {
	deadline := w.now.Add(w.upTo(time.Second))
	var try func()
	try = func() {
		if w.leader != nil && (w.leader.inFlight != nil || w.now.After(deadline)) {
			w.depose()
		} else if w.leader != nil {
			w.after(w.upTo(20*time.Millisecond), try)
		}
	}
	try()
}

// depose ends a leadership. Its loop goes on for a while, and commits nothing in
// its own term.
func (w *world) depose() {
	w.count(leaderChanged)
	l := w.leader
	if l.inFlight != nil && w.chance(0.5) {
		w.count(proposalOrphaned)
		w.commit(l.inFlight)
	} else if l.inFlight != nil {
		w.count(proposalLost)
	}
	w.leader, w.deposed = nil, l
	w.after(w.upTo(pick(w, 10*time.Millisecond, time.Second, 8*time.Second)), w.elect)
	w.after(w.upTo(pick(w, 100*time.Millisecond, 8*time.Second)), func() {
		if w.deposed == l {
			w.deposed = nil
		}
		// Raft takes a proposal in whatever term its node leads when it arrives.
		if w.leader != nil && l.inFlight != nil {
			w.count(proposalStale)
			w.commit(l.inFlight)
		}
	})
}

// call carries a request to a jobtracker that believes that it leads.
func (w *world) call(serve func(*leadership)) {
	w.send(func() {
		l := w.leader
		if l == nil || w.deposed != nil && w.chance(0.3) {
			l = w.deposed
		}
		if l != nil {
			serve(l)
			w.advance(l)
		}
	})
}
