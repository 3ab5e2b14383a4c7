package fsm_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/internal/record"
	"github.com/drover/drover/fsm/model"
)

func TestDecisionOfAnotherTermIsRefused(t *testing.T) {
	f := newFSM(t)
	plan := f.View().Plan(term-1, 0, epoch)
	plan.Add(submitJob("ann", "k", arraySpec(1)))

	err, _ := f.Apply(logOf(t, 1, plan.Entry())).(error)
	if !errors.Is(err, fsm.ErrStale) || f.View().Totals().UnfinishedJobs != 0 {
		t.Errorf("got %v and %+v, want a refusal and no job", err, f.View().Totals())
	}
}

func TestLateCopyOfARequestUndoesNothing(t *testing.T) {
	r := newReplicas(t)
	set := func(request uint64, value string) string {
		plan := r.View().Plan(term, 0, epoch)
		plan.Add(&model.Command{Request: request, Kind: &model.Command_ChangeSetting{ChangeSetting: &model.ChangeSetting{Key: "retire.cache", Value: &value}}})
		r.commit(plan.Entry())
		return fmt.Sprint(r.View().Settings().RetireCache)
	}
	if got := []string{set(7, "1"), set(8, "2"), set(7, "1"), set(0, "3"), set(0, "4")}; !slices.Equal(got, []string{"1", "2", "2", "3", "4"}) {
		t.Errorf("the setting went through %v", got)
	}
}

func TestClusterTimeIgnoresTheWallClock(t *testing.T) {
	r := newReplicas(t)
	for i, c := range []struct{ now, wall, want time.Duration }{
		{5 * time.Second, 0, 5 * time.Second},
		{6 * time.Second, 2 * 365 * 24 * time.Hour, 6 * time.Second},
		{time.Second, 0, 6 * time.Second},
	} {
		plan := r.View().Plan(term, c.now, epoch.Add(c.wall))
		plan.Add(submitJob("ann", fmt.Sprint(i), arraySpec(1)))
		id := r.commit(plan.Entry())[0].Job
		if got := r.View().Now(); got != c.want || id != model.NewJobID(epoch, uint64(i+1)) {
			t.Errorf("entry %d: time %s and id %s, want %s and the first epoch", i, got, id, c.want)
		}
	}
}

func TestSteppedClockRetiresNothing(t *testing.T) {
	r := newReplicas(t)
	r.do(changeSetting("history.active", "false"), submitJob("ann", "k", arraySpec(1)), killJob(model.NewJobID(epoch, 1)))
	for _, c := range []struct {
		now, wall time.Duration
		left      int
	}{{time.Minute, 2 * 365 * 24 * time.Hour, 1}, {2 * time.Minute, 0, 1}, {25 * time.Hour, 0, 0}} {
		plan := r.View().Plan(term, c.now, epoch.Add(c.wall))
		plan.RetireJobs()
		if r.commit(plan.Entry()); r.View().Totals().FinishedJobs != c.left {
			t.Errorf("after %s, with the clock %s on: %+v", c.now, c.wall, r.View().Totals())
		}
	}
}

func TestUnreadableEntryHaltsTheReplica(t *testing.T) {
	unknown := new(model.Command)
	unknown.ProtoReflect().SetUnknown(protowire.AppendBytes(protowire.AppendTag(nil, 999, protowire.BytesType), nil))
	good := &model.Entry{Format: model.Format, Term: term, Commands: []*model.Command{submitJob("ann", "k", arraySpec(1))}}

	for name, entry := range map[string]*model.Entry{
		"newer format":    {Format: model.Format + 1, Term: term},
		"unknown command": {Format: model.Format, Term: term, Commands: append(slices.Clone(good.Commands), unknown)},
	} {
		t.Run(name, func(t *testing.T) {
			var halts []error
			f := fsm.New(func(err error) { halts = append(halts, err) })
			f.Apply(logOf(t, 1, entry))
			f.Apply(logOf(t, 2, good))

			if len(halts) != 1 || !strings.Contains(halts[0].Error(), "upgrade this jobtracker") {
				t.Errorf("halts: %v", halts)
			}
			if _, err := f.Snapshot(); err == nil || f.View().Totals().UnfinishedJobs != 0 {
				t.Error("the replica went on")
			}
		})
	}
}

func TestBadSnapshotIsRefusedWhole(t *testing.T) {
	r := newReplicas(t)
	r.do(submitJob("ann", "k", arraySpec(3)))
	whole, digest := snapshotOf(t, r.FSM), r.View().Digest()
	for size := range len(whole) {
		if err := r.Restore(io.NopCloser(bytes.NewReader(whole[:size]))); err == nil || r.View().Digest() != digest {
			t.Fatalf("the first %d of %d bytes were taken for a snapshot", size, len(whole))
		}
	}

	var newer bytes.Buffer
	if _, err := protodelim.MarshalTo(&newer, &record.Header{Format: model.Format + 1}); err != nil {
		t.Fatal(err)
	}
	var halt error
	if err := fsm.New(func(err error) { halt = err }).Restore(io.NopCloser(&newer)); err == nil || !errors.Is(halt, err) {
		t.Errorf("a newer snapshot gave %v, and halted with %v", err, halt)
	}
}

func TestItemsComeFromChunks(t *testing.T) {
	r := newReplicas(t)
	put := &model.Chunk{Data: []byte("a\xffb"), ItemEnds: []uint32{2, 3}}
	along := &model.Chunk{Data: []byte("c"), ItemEnds: []uint32{1}}
	submit := submitJob("ann", "k", &model.JobSpec{Items: []*model.ChunkRef{put.Ref(), along.Ref()}}, along)

	if err := r.do(submit)[0].Err; !errors.Is(err, fsm.ErrNotFound) || r.View().Chunk(along.Ref()) != nil {
		t.Fatalf("a submit ahead of its chunk gave %v", err)
	}
	id := r.do(&model.Command{Kind: &model.Command_PutChunk{PutChunk: put}}, submit)[1].Job
	job, _ := r.View().Job(model.JobID(id.Number()))
	for i, want := range []string{"a\xff", "b", "c"} {
		if got := r.View().Item(job, uint32(i)); string(got) != want {
			t.Errorf("item %d is %q, want %q", i, got, want)
		}
	}
}

func TestPendingTasksTakeNoRoom(t *testing.T) {
	r := newReplicas(t)
	id := r.do(submitJob("ann", "k", arraySpec(model.MaxTasks)))[0].Job
	r.do(killJob(id))
	job, _ := r.View().Job(id)
	if size := len(snapshotOf(t, r.FSM)); size > 500 || r.View().Task(job, model.MaxTasks-1).State != model.State_KILLED {
		t.Errorf("the snapshot has %d bytes, and the job is %v", size, job)
	}
}

func TestWatchWakesOnlyForItsJob(t *testing.T) {
	r := newReplicas(t)
	results := r.do(submitJob("ann", "a", arraySpec(1)), submitJob("ann", "b", arraySpec(1)))
	_, changed := r.Watch(results[0].Job)
	if r.do(killJob(results[1].Job)); closed(changed) {
		t.Error("woken by another job")
	}
	if r.do(killJob(results[0].Job)); !closed(changed) {
		t.Error("not woken")
	}
}

func TestViewIsOutdatedByAnyChange(t *testing.T) {
	r := newReplicas(t)
	for name, change := range map[string]func(){
		"an entry": func() { r.do(submitJob("ann", "a", arraySpec(1))) },
		"a snapshot": func() {
			if err := r.Restore(io.NopCloser(bytes.NewReader(snapshotOf(t, r.FSM)))); err != nil {
				t.Fatal(err)
			}
		},
	} {
		outdated := r.View().Outdated()
		if closed(outdated) {
			t.Errorf("outdated before %s", name)
		}
		if change(); !closed(outdated) {
			t.Errorf("not outdated by %s", name)
		}
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// The replicas fail any entry that is too large.
func TestPlanFitsInAnEntry(t *testing.T) {
	r := newReplicas(t)
	r.do(submitJob("ann", "k", arraySpec(1_000_000)))
	var offers []fsm.Offer
	plan := r.plan()
	for i := 0; ; i++ {
		name := fmt.Sprintf("%0*d", model.MaxTrackerNameBytes, i)
		hb := &model.Heartbeat{Tracker: &model.Tracker{Name: name, Host: name, Incarnation: 1, Slots: model.MaxSlots}}
		if fsm.CostOf(hb) > plan.Room() {
			break
		}
		plan.AddHeartbeat(hb)
		offers = append(offers, fsm.Offer{Tracker: name, Free: model.Amount{Slots: model.MaxSlots}})
	}
	r.commit(plan.Entry())

	// The launches take what room is left, up to a bound of their own.
	for _, c := range []struct{ room, fewest, most int }{{fsm.MaxCost / 2, 3000, 4000}, {50_000, 100, 1000}} {
		before := r.View().Totals().RunningTasks
		plan = r.plan()
		plan.Add(&model.Command{Kind: &model.Command_Announce{Announce: &model.Announce{By: strings.Repeat("x", plan.Room()-c.room)}}})
		answered := plan.Answer(new(fsm.Scheduler), conditions(0, offers[:fsm.TrackersPerPlan]...), func(string) bool { return true })
		r.commit(plan.Entry())
		if launches := r.View().Totals().RunningTasks - before; len(answered) != fsm.TrackersPerPlan || launches < c.fewest || launches > c.most {
			t.Errorf("in %d bytes, an entry answered %d trackers, with %d launches", c.room, len(answered), launches)
		}
	}
}
