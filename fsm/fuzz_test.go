package fsm_test

import (
	"bytes"
	"io"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

// busyJob is the id of the first job in a busy state.
var busyJob = model.NewJobID(epoch, 1)

func attemptOfBusyJob(task uint32) *model.AttemptRef {
	return &model.AttemptRef{Job: uint64(busyJob), Task: task}
}

// script returns commands of every kind. The first busySteps leave a state that has
// something in most maps.
func script() []*model.Command {
	items := &model.Chunk{Data: []byte("abcd"), ItemEnds: []uint32{1, 2, 3, 4}}
	spec := &model.JobSpec{Command: [][]byte{[]byte("echo")}, Items: []*model.ChunkRef{items.Ref()}, Retries: 1, Speculate: true}
	turn := func(ack uint64) *model.Turn { return &model.Turn{Tracker: "t1", Ack: ack} }
	report := func(task uint32, outcome model.Result_Outcome) *model.Report {
		return &model.Report{Attempt: attemptOfBusyJob(task), Result: &model.Result{Outcome: outcome, Stdout: []byte("out")}}
	}
	ended, nightly := []uint64{uint64(busyJob + 1)}, &model.Schedule{User: model.FoundingAdmin, Name: "nightly", Spec: spec}
	return []*model.Command{
		submitJob("ann", "busy", spec, items),
		submitJob("bob", "ended", arraySpec(2)),
		killJob(busyJob + 1),
		{Kind: &model.Command_RegisterTracker{RegisterTracker: &model.RegisterTracker{Tracker: &model.Tracker{Name: "t1", Host: "h", Slots: 4, Format: model.Format}}}},
		{Kind: &model.Command_AnswerTracker{AnswerTracker: &model.AnswerTracker{
			Turn: turn(1), Launch: []*model.AttemptRef{attemptOfBusyJob(0), attemptOfBusyJob(1), attemptOfBusyJob(2)},
		}}},
		{Kind: &model.Command_UpdateTracker{UpdateTracker: &model.UpdateTracker{
			Turn: turn(2), Accepted: []*model.AttemptRef{attemptOfBusyJob(1)}, Reports: []*model.Report{report(0, model.Result_FAILED)},
		}}},

		{Kind: &model.Command_UpdateTracker{UpdateTracker: &model.UpdateTracker{
			Turn: turn(2), Reports: []*model.Report{report(1, model.Result_SUCCEEDED)}, Strays: []*model.AttemptRef{attemptOfBusyJob(9)},
		}}},
		{Kind: &model.Command_AnswerTracker{AnswerTracker: &model.AnswerTracker{Turn: turn(2), Launch: []*model.AttemptRef{attemptOfBusyJob(3)}}}},
		{Kind: &model.Command_PutChunk{PutChunk: &model.Chunk{Data: []byte("loose")}}},
		{Kind: &model.Command_ExpireLaunches{ExpireLaunches: &model.ExpireLaunches{Tracker: "t1", Attempts: []*model.AttemptRef{attemptOfBusyJob(2)}}}},
		{Kind: &model.Command_UpdateJob{UpdateJob: &model.UpdateJob{Job: uint64(busyJob), Change: &model.Controls{Cpus: new(uint32(2)), MaxFails: new(uint32(3))}}}},
		submitJob("bob", "sequel", &model.JobSpec{
			Items: spec.Items, Speculate: true, Output: &model.Output{Url: "out"}, After: []*model.Dependency{{Job: uint64(busyJob)}},
			Retry: &model.Retry{Inherited: spec.Items},
		}),
		submitJob("bob", "count", &model.JobSpec{Items: spec.Items, MapReduce: &model.MapReduce{Reduces: 1}, Output: &model.Output{Url: "counts"}}),
		submitJob("bob", "each", &model.JobSpec{Items: spec.Items, Preemptible: true, After: []*model.Dependency{{Job: uint64(busyJob), Each: true}}}),
		{Kind: &model.Command_SignalJob{SignalJob: &model.SignalJob{Job: uint64(busyJob), Signal: "USR1"}}},
		{Kind: &model.Command_RequeueJob{RequeueJob: &model.RequeueJob{Job: uint64(busyJob)}}},
		{Kind: &model.Command_Preempt{Preempt: &model.Preempt{Attempts: []*model.AttemptRef{attemptOfBusyJob(1)}}}},
		{Kind: &model.Command_MeasureAttempts{MeasureAttempts: &model.MeasureAttempts{Attempts: []*model.Progress{{Attempt: attemptOfBusyJob(0), CpuUs: 1}}}}},
		{Kind: &model.Command_AddSchedule{AddSchedule: &model.AddSchedule{Schedule: nightly}}},
		{Kind: &model.Command_RunSchedule{RunSchedule: &model.RunSchedule{Id: nightly.ID(), IdempotencyKey: "by hand"}}},
		{Kind: &model.Command_AdvanceSchedule{AdvanceSchedule: &model.AdvanceSchedule{Id: nightly.ID(), ThroughMs: 1}}},
		{Kind: &model.Command_ChangeSchedule{ChangeSchedule: &model.ChangeSchedule{Id: nightly.ID(), Action: model.ChangeSchedule_REMOVE}}},
		{Kind: &model.Command_KillTask{KillTask: &model.KillTask{Job: uint64(busyJob), Task: 3}}},
		{Kind: &model.Command_ChangeSetting{ChangeSetting: &model.ChangeSetting{Key: "retire.cache", Value: new("1")}}, Request: 1},
		{Kind: &model.Command_AddUser{AddUser: &model.User{Name: "ann", Role: "user", Fingerprint: []byte("f")}}},
		{Kind: &model.Command_RevokeUser{RevokeUser: &model.RevokeUser{Fingerprint: []byte("f")}}},
		{Kind: &model.Command_SetSafeMode{SetSafeMode: &model.SetSafeMode{On: true}}},
		{Kind: &model.Command_DrainTrackers{DrainTrackers: &model.DrainTrackers{Trackers: []string{"t1"}, Now: true}}},
		{Kind: &model.Command_ResumeTrackers{ResumeTrackers: &model.ResumeTrackers{Trackers: []string{"t1"}}}},
		{Kind: &model.Command_RestartTracker{RestartTracker: &model.Tracker{Name: "t1", Incarnation: 1, Restarts: 1}}},
		{Kind: &model.Command_LoseAttempts{LoseAttempts: &model.LoseAttempts{Tracker: "t1", Incarnation: 1}}},
		{Kind: &model.Command_ForgetTracker{ForgetTracker: &model.ForgetTracker{Tracker: "t2"}}},
		{Kind: &model.Command_Announce{Announce: &model.Announce{Kind: model.Notice_HISTORY_FAILING}}},
		{Kind: &model.Command_ArchiveJobs{ArchiveJobs: &model.ArchiveJobs{Jobs: ended}}},
		{Kind: &model.Command_MarkStored{MarkStored: &model.MarkStored{Through: 1}}},
		{Kind: &model.Command_RetireJobs{RetireJobs: &model.RetireJobs{Jobs: ended}}},
		{Kind: &model.Command_PruneHistory{PruneHistory: &model.PruneHistory{Through: 1}}},
		{Kind: &model.Command_Forget{Forget: &model.Forget{}}},
		{Kind: &model.Command_RaiseFormat{RaiseFormat: &model.RaiseFormat{Format: model.Format, HistoryWriter: "w"}}},
		{Kind: &model.Command_SetAccount{SetAccount: &model.SetAccount{User: model.FoundingAdmin, Name: "ann"}}},
		{Kind: &model.Command_AssignUid{AssignUid: &model.AssignUID{User: model.FoundingAdmin, Uid: 5000}}},
		{Kind: &model.Command_RecordBackup{RecordBackup: &model.RecordBackup{TakenMs: 1}}},
		{Kind: &model.Command_Recover{Recover: &model.Recover{}}},
		{Kind: &model.Command_Restore{Restore: &model.Restore{Snapshot: spec.Items}}},
		{Kind: &model.Command_Checkpoint{Checkpoint: &model.Checkpoint{}}},
		{Kind: &model.Command_LoseTracker{LoseTracker: &model.LoseTracker{Tracker: "t1"}}},
		killJob(busyJob),
	}
}

const busySteps = 6

func entryOf(commands []*model.Command) *model.Entry {
	return &model.Entry{Format: model.Format, Term: term, WallMs: epoch.UnixMilli(), Commands: commands}
}

func busyReplicas(t *testing.T) *replicas {
	r := newReplicas(t)
	for i, result := range r.commit(entryOf(script()[:busySteps])) {
		if result.Err != nil {
			t.Fatalf("step %d: %v", i, result.Err)
		}
	}
	return r
}

func addSeed(f *testing.F, m proto.Message) {
	data, err := proto.Marshal(m)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(data)
}

func TestScriptHasEveryKindOfCommand(t *testing.T) {
	kinds := new(model.Command).ProtoReflect().Descriptor().Oneofs().ByName("kind")
	seen := map[int32]bool{}
	for _, command := range script() {
		seen[int32(command.ProtoReflect().WhichOneof(kinds).Number())] = true
	}
	if len(seen) != kinds.Fields().Len() {
		t.Errorf("the fuzzers start from %d of %d kinds", len(seen), kinds.Fields().Len())
	}
}

// FuzzEntry requires more than that Apply survives what a leader proposes: no commands
// at all may crash it, break an invariant or leave a state that cannot be restored.
func FuzzEntry(f *testing.F) {
	rest := script()[busySteps:]
	addSeed(f, entryOf(rest))
	for i := range rest {
		addSeed(f, entryOf(rest[i:i+1]))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		entry := new(model.Entry)
		if len(data) > 4<<10 || proto.Unmarshal(data, entry) != nil {
			return
		}
		for _, command := range entry.Commands {
			if command.Kind == nil { // it halts the replica, as a later release's must
				return
			}
		}
		r := busyReplicas(t)
		entry.Format, entry.Term = model.Format, term
		r.commit(entry)
		r.commit(entryOf(rest))
	})
}

// FuzzHeartbeat plans, commits and answers whatever a tracker says.
func FuzzHeartbeat(f *testing.F) {
	for ack := range uint64(4) {
		addSeed(f, &model.Heartbeat{
			Tracker: &model.Tracker{Name: "t1", Host: "h", Slots: 4}, Ack: ack, Goodbye: ack == 2, Held: []*model.AttemptRef{attemptOfBusyJob(2)},
			Reports: []*model.Report{{Attempt: attemptOfBusyJob(1), Result: &model.Result{Outcome: model.Result_RETURNED}}},
		})
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		hb := new(model.Heartbeat)
		if len(data) > 4<<10 || proto.Unmarshal(data, hb) != nil || hb.Tracker == nil {
			return
		}
		r := busyReplicas(t)
		plan := r.plan()
		plan.AddHeartbeat(hb)
		r.commit(plan.Entry())
		r.View().Orders(hb)
	})
}

// FuzzSnapshot covers a backup's too, which an admin can have every replica load. One
// that passes for sound must then be safe to go on from.
func FuzzSnapshot(f *testing.F) {
	for _, steps := range []int{0, busySteps, len(script()) - 7} {
		machine := fsm.New(func(error) {})
		machine.Apply(logOf(f, 1, entryOf(script()[:steps])))
		f.Add(snapshotOf(f, machine))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		machine := fsm.New(func(error) {})
		if machine.Restore(io.NopCloser(bytes.NewReader(data))) != nil || machine.View().Check() != nil {
			return
		}
		machine.Apply(logOf(t, machine.View().Index()+1, entryOf(script())))
		snapshotOf(t, machine)
	})
}
