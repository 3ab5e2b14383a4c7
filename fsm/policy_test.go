package fsm_test

import (
	"fmt"
	"slices"
	"strconv"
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
	for _, url := range list(d, "output") {
		spec.Output = &model.Output{Url: url}
	}
	for _, key := range []string{"after", "after-any"} {
		for _, job := range list(d, key) {
			spec.After = append(spec.After, &model.Dependency{Job: uint64(parseJob(t, job)), Any: key == "after-any"})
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

// However many jobs wait for a GPU that nobody has, one look at the first does for all.
func TestJobsThatFitNowhereHoldUpNoOther(t *testing.T) {
	r := newReplicas(t)
	commands := []*model.Command{{Kind: &model.Command_RegisterTracker{RegisterTracker: &model.RegisterTracker{Tracker: &model.Tracker{Name: "t1", Slots: 1}}}}}
	for i := range 1500 {
		commands = append(commands, submitJob("ann", fmt.Sprint(i), &model.JobSpec{Controls: &model.Controls{Gpus: new(uint32(1))}}))
	}
	r.commit(entryOf(append(commands, submitJob("ann", "plain", new(model.JobSpec)))))

	plan := r.plan()
	plan.Answer(new(fsm.Scheduler), conditions(0, fsm.Offer{Tracker: "t1", Free: model.OneSlot}), nil)
	if events := slices.Collect(plan.Events()); len(events) != 2 || events[1].Job.Number() != 1501 {
		t.Errorf("got %+v, want the start of the last job", events)
	}
}
