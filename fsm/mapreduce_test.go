package fsm_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/cockroachdb/datadriven"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

// makeMapReduce changes a spec as a story's submit asks, and returns its chunks.
func makeMapReduce(t *testing.T, d *datadriven.TestData, spec *model.JobSpec) []*model.Chunk {
	if !d.HasArg("maps") {
		return nil
	}
	var maps, reduces, percent int
	output := d.Pos
	d.ScanArgs(t, "maps", &maps)
	d.MaybeScanArgs(t, "reduces", &reduces)
	d.MaybeScanArgs(t, "tolerate", &percent)
	d.MaybeScanArgs(t, "output", &output)
	spec.MapReduce = &model.MapReduce{
		Reduces: uint32(reduces), ReduceRetries: spec.Retries, MapFailuresPercent: uint32(percent), ReduceFailuresPercent: uint32(percent),
	}
	return setSplits(spec, maps, output)
}

func setSplits(spec *model.JobSpec, maps int, output string) []*model.Chunk {
	spec.Command, spec.Ranges, spec.Output = nil, nil, &model.Output{Url: output}
	if maps == 0 {
		return nil
	}
	splits := &model.Chunk{Data: []byte("s"), ItemEnds: slices.Repeat([]uint32{1}, maps)}
	spec.Items = []*model.ChunkRef{splits.Ref()}
	return []*model.Chunk{splits}
}

func addMapReduceNews(t *testing.T, d *datadriven.TestData, attempt string, result *model.Result) {
	for _, name := range list(d, "counts") {
		result.Counters = append(result.Counters, &model.Counter{Name: name, Value: 1})
	}
	if result.Fatal = result.Outcome == model.Result_FAILED && d.HasArg("fatal"); result.Outcome == model.Result_SUCCEEDED {
		result.OutputDigest = 1
		d.MaybeScanArgs(t, "digest", &result.OutputDigest)
	}
	var more int
	d.MaybeScanArgs(t, "counters", &more)
	for i := range more {
		result.Counters = append(result.Counters, &model.Counter{Group: attempt, Name: fmt.Sprint(i)})
	}
	for _, text := range list(d, "unfetched") {
		result.Unfetched = append(result.Unfetched, parseAttempt(t, text).Ref())
	}
}

func (s *story) showMapReduce(job fsm.Job) {
	if job.Reason != "" && (job.Maps != nil || len(job.Spec.After) > 0 || job.Spec.Controls != nil) {
		s.say("  because %s", job.Reason)
	}
	for _, c := range job.Counters {
		if c.Group == "" {
			s.say("  %s = %d", c.Name, c.Value)
		}
	}
}

// Finished neighbours share a block of records, which a rerun must take apart.
func TestMapsOfALargeJobRunAgain(t *testing.T) {
	const maps = 600
	r := newReplicas(t)
	spec := &model.JobSpec{MapReduce: &model.MapReduce{Reduces: 1}}
	commands := []*model.Command{submitJob("ann", "large", spec, setSplits(spec, maps, "out")...)}
	for i, name := range []string{"t0", "t1"} {
		answer := &model.AnswerTracker{Turn: &model.Turn{Tracker: name, Ack: uint64(2*i + 1)}}
		update := &model.UpdateTracker{Turn: &model.Turn{Tracker: name, Ack: uint64(2*i + 2)}}
		for task := uint32(i); task < maps; task += 2 {
			answer.Launch = append(answer.Launch, attemptOfBusyJob(task))
			update.Reports = append(update.Reports, &model.Report{Attempt: attemptOfBusyJob(task), Result: &model.Result{
				Outcome: model.Result_SUCCEEDED, Counters: []*model.Counter{{Name: "rows", Value: int64(task)}},
			}})
		}
		commands = append(commands,
			&model.Command{Kind: &model.Command_RegisterTracker{RegisterTracker: &model.RegisterTracker{Tracker: &model.Tracker{Name: name}}}},
			&model.Command{Kind: &model.Command_AnswerTracker{AnswerTracker: answer}},
			&model.Command{Kind: &model.Command_UpdateTracker{UpdateTracker: update}})
	}
	r.commit(entryOf(commands))
	r.commit(entryOf([]*model.Command{{Kind: &model.Command_LoseTracker{LoseTracker: &model.LoseTracker{Tracker: "t1"}}}}))

	job, _ := r.View().Job(busyJob)
	var rows int64
	for task := range uint32(maps) {
		want := model.State_PENDING
		if task%2 == 0 {
			want, rows = model.State_SUCCEEDED, rows+int64(task)
		}
		if got := r.View().Task(job, task).State; got != want {
			t.Fatalf("map %d is %s, want %s", task, got, want)
		}
	}
	if got := job.Counters[0].Value; got != rows {
		t.Errorf("the job counts %d rows, want %d", got, rows)
	}
}
