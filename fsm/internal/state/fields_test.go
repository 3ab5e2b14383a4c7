package state

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/drover/drover/fsm/model"
)

// TestNoFieldIsForgotten fails for a field of State that New, Clone, Save or Load leaves out.
// It also fails until fullState gives a new field some content.
func TestNoFieldIsForgotten(t *testing.T) {
	s := fullState(t)
	var snapshot bytes.Buffer
	if err := s.Save(&snapshot); err != nil {
		t.Fatal(err)
	}
	loaded, err := Load(&snapshot)
	if err != nil {
		t.Fatal(err)
	}

	fresh, cloned, reloaded := fieldsOf(New()), fieldsOf(s.Clone()), fieldsOf(loaded)
	options := cmp.Options{protocmp.Transform(), cmp.Exporter(func(reflect.Type) bool { return true })}
	for name, field := range fieldsOf(s) {
		isTree := field.Kind() == reflect.Interface
		switch {
		case isTree && (fresh[name].IsNil() || cloned[name].IsNil()):
			t.Fatalf("New or Clone does not make %s", name)
		case isTree && field.Interface() == cloned[name].Interface():
			t.Errorf("Clone shares %s with the original", name)
		case reflect.ValueOf(contentOf(field)).IsZero():
			t.Errorf("fullState leaves %s empty", name)
		}
		if diff := cmp.Diff(contentOf(field), contentOf(cloned[name]), options); diff != "" {
			t.Errorf("Clone changes %s:\n%s", name, diff)
		}
		if diff := cmp.Diff(contentOf(field), contentOf(reloaded[name]), options); diff != "" {
			t.Errorf("Save and Load change %s:\n%s", name, diff)
		}
	}
}

// fieldsOf returns the trees and the plain values of a state, by their paths. It leaves out
// the fields that are used only while an entry is being applied, or by the scheduler.
func fieldsOf(s *State) map[string]reflect.Value {
	fields := map[string]reflect.Value{}
	var visit func(path string, v reflect.Value)
	visit = func(path string, v reflect.Value) {
		if v.Kind() != reflect.Struct {
			fields[path] = reflect.NewAt(v.Type(), unsafe.Pointer(v.UnsafeAddr())).Elem()
			return
		}
		for i := range v.NumField() {
			if name := v.Type().Field(i).Name; !slices.Contains([]string{"wallMS", "events", "edited", "charges", "lastShareChange"}, name) {
				visit(path+"."+name, v.Field(i))
			}
		}
	}
	visit("State", reflect.ValueOf(s).Elem())
	return fields
}

// contentOf returns a plain value as it is, and a tree as a list of its keys and values.
func contentOf(field reflect.Value) any {
	if field.Kind() != reflect.Interface {
		return field.Interface()
	}
	var entries []any
	for key, value := range field.MethodByName("All").Call(nil)[0].Seq2() {
		entries = append(entries, key.Interface(), value.Interface())
	}
	return entries
}

// fullState returns a sound state in which no field is empty.
func fullState(t *testing.T) *State {
	s := New()
	must := func(err error) {
		t.Helper()
		s.settleCharges()
		if s.reindexEdited(); err != nil {
			t.Fatal(err)
		}
	}
	submit := func(key string, spec *model.JobSpec) model.JobID {
		id, err := s.submitJob(&model.SubmitJob{User: "ann", IdempotencyKey: key, Spec: spec})
		must(err)
		return id
	}
	array := func(last uint64) *model.JobSpec {
		return &model.JobSpec{Ranges: []*model.Range{{First: 1, Last: last, Step: 1}}}
	}
	turn := func() *model.Turn { return &model.Turn{Tracker: "t1", Ack: s.Reply("t1").Id} }
	first := func(job model.JobID, index uint32) *model.AttemptRef {
		return model.AttemptID{Task: model.TaskID{Job: job, Index: index}}.Ref()
	}

	s.Begin(7, &model.Entry{WallMs: 1e12, Now: 1e9})
	must(s.raiseFormat(&model.RaiseFormat{Format: model.Format, HistoryWriter: "writer"}))
	must(s.registerTracker(&model.Tracker{Name: "t1", Host: "h", Format: model.Format}))
	split := &model.Chunk{Data: []byte("in"), ItemEnds: []uint32{2}}
	must(s.putChunk(split))
	must(s.putChunk(&model.Chunk{Data: []byte("unclaimed")}))

	retired, archived, killed := submit(strings.Repeat("A", 26), array(1)), submit("archived", array(2)), submit("killed", array(1))
	running := submit("running", array(3))
	mapReduce := submit("maps", &model.JobSpec{Items: []*model.ChunkRef{split.Ref()}, MapReduce: &model.MapReduce{Reduces: 1}, Output: &model.Output{Url: "/out"}})
	submit("follower", &model.JobSpec{After: []*model.Dependency{{Job: uint64(running)}}})
	follower := array(3)
	follower.After = []*model.Dependency{{Job: uint64(running), Each: true}}
	submit("task by task", follower)

	done := []*model.AttemptRef{first(retired, 0), first(archived, 0), first(archived, 1), first(running, 0), first(mapReduce, 0)}
	must(s.answerTracker(&model.AnswerTracker{Turn: turn(), Launch: append(done, first(killed, 0), first(running, 1))}))
	for _, attempt := range done {
		must(s.updateTracker(&model.UpdateTracker{Turn: turn(), Reports: []*model.Report{{Attempt: attempt, Result: &model.Result{Outcome: model.Result_SUCCEEDED}}}}))
	}
	must(s.killJob(&model.KillJob{Job: uint64(killed)}))
	s.archiveJobs(&model.ArchiveJobs{Jobs: []uint64{uint64(retired), uint64(archived)}})
	must(s.markStored(&model.MarkStored{Through: 2}))
	must(s.pruneHistory(&model.PruneHistory{Through: 1}))
	s.retireJobs(&model.RetireJobs{Jobs: []uint64{uint64(retired)}})

	must(s.addUser(&model.User{Name: "ann", Fingerprint: []byte("key"), Account: "ann"}))
	must(s.assignUID(&model.AssignUID{User: "ann", Uid: 5000}))
	must(s.signalJob(&model.SignalJob{Job: uint64(running), Signal: "USR1"}))
	nightly := &model.Schedule{User: "ann", Name: "nightly", Spec: array(1)}
	must(s.addSchedule(&model.AddSchedule{Schedule: nightly}))
	_, err := s.runSchedule(&model.RunSchedule{Id: nightly.ID(), IdempotencyKey: "by hand"}, 0)
	must(err)
	s.changeSetting(&model.ChangeSetting{Key: "retire.after", Value: new("1h")})
	s.drainTrackers(&model.DrainTrackers{Trackers: []string{"t1"}})
	must(s.Apply(&model.Command{Request: 1, Kind: &model.Command_SetSafeMode{SetSafeMode: &model.SetSafeMode{On: true}}}).Err)
	s.hostFaults.Set("h", &model.HostFaults{Host: "h", At: []int64{1}})
	s.losses.Set("t9", &model.Loss{Tracker: &model.Tracker{Name: "t9"}})
	s.lastBackupMS = 1
	s.restoreToken, s.copied, s.keysSuspended, s.restoringKey = "token", true, true, "key"
	must(s.Check())
	return s
}
