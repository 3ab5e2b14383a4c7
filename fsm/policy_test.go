package fsm_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cockroachdb/datadriven"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

func conditions(depth int, offers ...fsm.Offer) fsm.Conditions {
	return fsm.Conditions{
		Offers: slices.Values(offers), QueueDepth: func(model.JobID) int { return depth }, Healthy: func(string) bool { return true },
		AccountFault: func(string, string) string { return "" },
	}
}

// controlsOf returns those among a command's arguments, or nil.
func controlsOf(t *testing.T, d *datadriven.TestData) *model.Controls {
	controls, text := new(model.Controls), ""
	for _, arg := range d.CmdArgs {
		if controls.ProtoReflect().Descriptor().Fields().ByName(protoreflect.Name(arg.Key)) != nil {
			text += fmt.Sprintf("%s: %s ", arg.Key, arg.Vals[0])
		}
	}
	if err := prototext.Unmarshal([]byte(text), controls); err != nil {
		t.Fatal(err)
	} else if text == "" {
		return nil
	}
	return controls
}

// setPolicy changes a spec as a story's submit asks, and returns its chunks.
func setPolicy(t *testing.T, d *datadriven.TestData, spec *model.JobSpec) []*model.Chunk {
	spec.Controls, spec.Require, spec.Speculate = controlsOf(t, d), list(d, "require"), d.HasArg("speculate")
	spec.Singleton, spec.Avoid, spec.Name = d.HasArg("singleton"), list(d, "avoid"), strings.Join(list(d, "name"), "")
	spec.Exclusive, spec.Preemptible = d.HasArg("exclusive"), d.HasArg("preemptible")
	for _, url := range list(d, "output") {
		spec.Output = &model.Output{Url: url}
	}
	for _, key := range []string{"after", "after-any", "after-each", "after-fail"} {
		for _, job := range list(d, key) {
			spec.After = append(spec.After, &model.Dependency{Job: uint64(parseJob(t, job)), Any: key == "after-any" || key == "after-fail", Each: key == "after-each", Failure: key == "after-fail"})
		}
	}
	for _, piece := range list(d, "near") {
		if piece == "{#}" {
			spec.Near = append(spec.Near, &model.Piece{Kind: &model.Piece_Number{}})
		} else {
			spec.Near = append(spec.Near, &model.Piece{Kind: &model.Piece_Text{Text: []byte(piece)}})
		}
	}
	if !d.HasArg("inherits") {
		return nil
	}
	bits := &model.Chunk{Data: make([]byte, spec.TaskCount()/8+1)}
	for _, text := range list(d, "inherits") {
		number, _ := strconv.Atoi(text)
		bits.Data[(number-1)/8] |= 1 << ((number - 1) % 8)
	}
	spec.Retry = &model.Retry{Inherited: []*model.ChunkRef{bits.Ref()}}
	return []*model.Chunk{bits}
}

// However many of a user's jobs cannot start, and for whatever reason, a later one that can is found within a few
// rounds.
func TestJobsThatFitNowhereHoldUpNoOther(t *testing.T) {
	for name, c := range map[string]struct {
		stuck  func(i int) *model.JobSpec
		rounds int
	}{
		"a GPU each": {func(int) *model.JobSpec { return &model.JobSpec{Controls: &model.Controls{Gpus: new(uint32(1))}} }, 1},
		"their own sizes": {func(i int) *model.JobSpec {
			return &model.JobSpec{Controls: &model.Controls{MemoryBytes: new(uint64(1 + i))}}
		}, 1},
		"their own labels": {func(i int) *model.JobSpec { return &model.JobSpec{Require: []string{fmt.Sprint("disk=", i)}} }, 3},
	} {
		t.Run(name, func(t *testing.T) {
			const stuck = 3500
			r := newReplicas(t)
			commands := []*model.Command{{Kind: &model.Command_RegisterTracker{RegisterTracker: &model.RegisterTracker{Tracker: &model.Tracker{Name: "t1", Slots: 1}}}}}
			for i := range stuck {
				commands = append(commands, submitJob("ann", fmt.Sprint(i), c.stuck(i)))
			}
			r.doUnchecked(append(commands, submitJob("ann", "plain", new(model.JobSpec)))...)

			var scheduler fsm.Scheduler
			var events []model.Event
			for range c.rounds {
				plan := r.plan()
				plan.Answer(&scheduler, conditions(0, fsm.Offer{Tracker: "t1", Free: model.OneSlot}), nil)
				events = slices.Collect(plan.Events())
			}
			if len(events) != 2 || events[1].Job.Number() != stuck+1 {
				t.Errorf("got %+v, want the start of the last job", events)
			}
		})
	}
}

// A job that follows a million tasks, and is followed in turn, gets no record for each when the first is killed.
func TestSkippingAMillionTasksStaysSmall(t *testing.T) {
	const tasks = 1_000_000
	r, first := newReplicas(t), model.NewJobID(epoch, 1)
	for i := range model.JobID(3) {
		spec := arraySpec(tasks)
		if i > 0 {
			spec.After = []*model.Dependency{{Job: uint64(first + i - 1), Each: true}}
		}
		r.do(submitJob("ann", fmt.Sprint(i), spec))
	}
	r.do(killJob(first))

	view := r.View()
	last, _ := view.Job(first + 2)
	if unmet := last.SkippedFor(view.Task(last, tasks-1)); last.Skipped != tasks || last.State != model.State_KILLED || !slices.Equal(unmet, []uint64{uint64(first + 1)}) {
		t.Errorf("the last job is %v, and its last task was skipped for %v", last.Job, unmet)
	}
	if bytes := view.Totals().Bytes; bytes > 4<<20 {
		t.Errorf("the state holds %d bytes", bytes)
	}
}
