package history

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobtracker/history/record"
	"github.com/drover/drover/node/storage"
)

const smallBudget = 1 << 20

// smallReplica returns one with a history.max-bytes of smallBudget, at a format.
func smallReplica(t *testing.T, format uint32) replica {
	r := newReplica(t)
	if format > model.FirstFormat {
		r.commit(func(p *fsm.Plan) { p.RaiseFormat(format, "original") })
	}
	r.do(&model.Command{Kind: &model.Command_ChangeSetting{ChangeSetting: &model.ChangeSetting{Key: "history.max-bytes", Value: new("1MiB")}}})
	return r
}

// noise returns bytes that do not compress.
func noise(size int) []byte {
	data := make([]byte, size)
	rand.Read(data)
	return data
}

// noisyJob returns a killed job whose record takes a little over 4 KiB for each task, and
// which has a large variable. Every third task failed, and the rest succeeded.
func noisyJob(r replica, tasks uint32) fsm.Job {
	items := new(model.Chunk)
	for i := range tasks + 1 { // the last one never starts
		items.Data = fmt.Appendf(items.Data, "item %d", i)
		items.ItemEnds = append(items.ItemEnds, uint32(len(items.Data)))
	}
	id := r.submit(&model.JobSpec{Items: []*model.ChunkRef{items.Ref()}, Env: [][]byte{append([]byte("NOISE="), noise(100<<10)...)}}, items)

	r.do(&model.Command{Kind: &model.Command_RegisterTracker{RegisterTracker: &model.RegisterTracker{Tracker: &model.Tracker{Name: "t1"}}}})
	answer, update := &model.AnswerTracker{Turn: &model.Turn{Tracker: "t1", Ack: 1}}, &model.UpdateTracker{Turn: &model.Turn{Tracker: "t1", Ack: 2}}
	for index := range tasks {
		ref := &model.AttemptRef{Job: uint64(id), Task: index}
		result := &model.Result{Outcome: model.Result_SUCCEEDED, Stdout: noise(model.MaxInlineStdout)}
		if index%3 == 2 {
			result.Outcome = model.Result_FAILED
		}
		answer.Launch, update.Reports = append(answer.Launch, ref), append(update.Reports, &model.Report{Attempt: ref, Result: result})
	}
	r.do(&model.Command{Kind: &model.Command_AnswerTracker{AnswerTracker: answer}})
	r.do(&model.Command{Kind: &model.Command_UpdateTracker{UpdateTracker: update}})
	return r.kill(id)
}

func TestOnlyALargeRecordOfFormatTwoIsReduced(t *testing.T) {
	for _, c := range []struct {
		format, tasks uint32
		reduced       bool
	}{{1, 300, false}, {2, 60, false}, {2, 100, true}, {2, 300, true}} {
		for _, url := range []string{"", "file://" + t.TempDir()} {
			r, s := smallReplica(t, c.format), open(t, t.TempDir())
			r.archiveJobs(t, s, url, noisyJob(r, c.tasks))
			check(t, s.settle(t, r))

			job := s.job(1)
			reduced, size := must(s.Record(t.Context(), job)).Reduction != nil, job.Archive.Bytes
			if reduced != c.reduced || reduced && size > smallBudget/12 {
				t.Errorf("%+v in %q: reduced is %t, and the record has %d bytes", c, url, reduced, size)
			}
			folder := must(s.folder(url))
			footer := make([]byte, 12)
			must(file{t.Context(), folder, archivedName(job)}.ReadAt(footer, int64(size)-12))
			if format := binary.BigEndian.Uint32(footer); format != c.format {
				t.Errorf("%+v in %q: the record has format %d", c, url, format)
			}
			if left := must(fs.Glob(os.DirFS(storage.Display(folder.URL(""))), storage.TempPrefix+"*")); len(left) > 0 {
				t.Errorf("%+v in %q: the write left %s", c, url, left)
			}
		}
	}
}

func TestReducedRecordGivesItsFirstFailuresAndRefusesTheRest(t *testing.T) {
	r, leader, laggard := smallReplica(t, 2), open(t, t.TempDir()), open(t, t.TempDir())
	job := noisyJob(r, 300)
	r.archiveJobs(t, leader, "", job)
	check(t, leader.settle(t, r))
	view := r.View()
	r.retire()
	check(t, laggard.settle(t, r, peer{store: leader}))

	rec := must(laggard.Record(t.Context(), laggard.job(1)))
	if len(rec.Notices) != len(view.JobNotices(job, 0)) || fmt.Sprintf("%s", rec.Spec.Env) != "[NOISE]" || !proto.Equal(rec.Job.Counts, job.Counts) {
		t.Errorf("it has %d events, the variables %.20q and the counts %v", len(rec.Notices), rec.Spec.Env, rec.Job.Counts)
	}
	var kept uint32
	for index := range job.Counts.Total() {
		task, taskErr := rec.Task(index)
		item, itemErr := rec.Item(index)
		if want := view.Task(job, index); want.State == model.State_FAILED && index < rec.Reduction.FailedBelow {
			if kept++; !proto.Equal(task, want) || !bytes.Equal(item, view.Item(job, index)) {
				t.Errorf("task %d differs: %v, %v", index, taskErr, itemErr)
			}
		} else if !errors.Is(taskErr, record.ErrReduced) || !errors.Is(itemErr, record.ErrReduced) {
			t.Errorf("task %d was dropped, and gave %v, %v", index, taskErr, itemErr)
		}
	}
	if kept < 10 || kept != rec.Reduction.FailedTasks {
		t.Errorf("it has %d failed tasks, and claims %d", kept, rec.Reduction.FailedTasks)
	}

	all := func(uint32, []byte) bool { return true }
	_, chunksErr := rec.Chunks(rec.Items)
	for what, err := range map[string]error{
		"failures": rec.EncodedTasks(model.State_FAILED, all), "successes": rec.EncodedTasks(model.State_SUCCEEDED, all), "items": chunksErr,
	} {
		if !errors.Is(err, record.ErrReduced) {
			t.Errorf("reading all its %s gave %v", what, err)
		}
	}
}

// Jobtrackers write their copies at different times, and the setting may change in between.
func TestWholeRecordThatIsRepairedWithAReducedOneSaysSo(t *testing.T) {
	r, whole, reduced := smallReplica(t, 1), open(t, t.TempDir()), open(t, t.TempDir())
	r.archiveJobs(t, whole, "", noisyJob(r, 300))
	check(t, whole.settle(t, r, peer{store: reduced}))
	r.commit(func(p *fsm.Plan) { p.RaiseFormat(2, "original") })
	check(t, reduced.settle(t, r))

	rec := must(whole.Record(t.Context(), whole.job(1)))
	check(t, os.Remove(whole.file(1)))
	if task, err := rec.Task(0); !errors.Is(err, record.ErrReduced) {
		t.Errorf("got a task that is %s, and %v", task.GetState(), err)
	}
}
