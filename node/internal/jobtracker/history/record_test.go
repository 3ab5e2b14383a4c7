package history

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobtracker/history/record"
)

// ranJob returns a killed job of 600 lines in two chunks, of which every other task
// ran and printed. With much output, its tasks take several blocks.
func ranJob(r replica, output int) fsm.Job {
	spec, chunks := new(model.JobSpec), []*model.Chunk{{}, {}}
	for i := range 600 {
		c := chunks[i/400]
		c.Data = fmt.Appendf(c.Data, "line\xff%d", i)
		c.ItemEnds = append(c.ItemEnds, uint32(len(c.Data)))
	}
	spec.Items = []*model.ChunkRef{chunks[0].Ref(), chunks[1].Ref()}
	id := r.submit(spec, chunks...)

	r.do(&model.Command{Kind: &model.Command_RegisterTracker{RegisterTracker: &model.RegisterTracker{Tracker: &model.Tracker{Name: "t1"}}}})
	answer, update := &model.AnswerTracker{Turn: &model.Turn{Tracker: "t1", Ack: 1}}, &model.UpdateTracker{Turn: &model.Turn{Tracker: "t1", Ack: 2}}
	for index := uint32(1); index < 600; index += 2 {
		ref := &model.AttemptRef{Job: uint64(id), Task: index}
		result := &model.Result{Outcome: model.Result_Outcome(1 + index%5%2), Stdout: fmt.Appendf(nil, "%*d", output, index)}
		answer.Launch, update.Reports = append(answer.Launch, ref), append(update.Reports, &model.Report{Attempt: ref, Result: result})
	}
	r.do(&model.Command{Kind: &model.Command_AnswerTracker{AnswerTracker: answer}})
	r.do(&model.Command{Kind: &model.Command_UpdateTracker{UpdateTracker: update}})
	return r.kill(id)
}

// readsAsMemory reads a whole record, and reports whether it equals the job in the view.
func readsAsMemory(data []byte, view *fsm.View, job fsm.Job) (bool, error) {
	reader, err := record.Open(bytes.NewReader(data), uint64(len(data)))
	if err != nil {
		return false, err
	}
	same := proto.Equal(reader.Header, &record.Header{
		Job: job.Job, Spec: job.Spec, Notices: view.JobNotices(job, 0), Tasks: reader.Tasks, Items: reader.Items, Failed: reader.Failed,
	})
	for index := range job.Counts.Total() {
		task, taskErr := reader.Task(index)
		item, itemErr := reader.Item(index)
		if err := errors.Join(taskErr, itemErr); err != nil {
			return false, err
		}
		same = same && proto.Equal(task, view.Task(job, index)) && bytes.Equal(item, view.Item(job, index))
	}
	return same, nil
}

func recordOf(t *testing.T, r replica, job fsm.Job) []byte {
	var data bytes.Buffer
	if err := record.Write(&data, r.View(), job, nil); err != nil {
		t.Fatal(err)
	}
	return data.Bytes()
}

func TestRecordReadsAsMemoryDoes(t *testing.T) {
	r := newReplica(t)
	job := ranJob(r, model.MaxInlineStdout)
	data := recordOf(t, r, job)
	if same, err := readsAsMemory(data, r.View(), job); !same || err != nil {
		t.Errorf("same: %t, error: %v", same, err)
	}
	if blocks := len(must(record.Open(bytes.NewReader(data), uint64(len(data)))).Tasks); blocks < 3 {
		t.Errorf("the tasks take only %d blocks", blocks)
	}
}

func TestFailuresAreFoundWithoutReadingTheRest(t *testing.T) {
	for _, output := range []int{1, model.MaxInlineStdout} {
		r := newReplica(t)
		job := ranJob(r, output)
		data := recordOf(t, r, job)
		reader := must(record.Open(bytes.NewReader(data), uint64(len(data))))
		if large := len(reader.Tasks) > 1; large != (len(reader.Failed) > 0) {
			t.Errorf("%d blocks of tasks come with %d of failures", len(reader.Tasks), len(reader.Failed))
		} else if large {
			reader.Tasks = nil
		}

		var found uint32
		check(t, reader.EncodedTasks(model.State_FAILED, func(index uint32, encoded []byte) bool {
			task := new(model.Task)
			check(t, proto.Unmarshal(encoded, task))
			found++
			return proto.Equal(task, r.View().Task(job, index))
		}))
		if found == 0 || found != job.Counts.Failed {
			t.Errorf("found %d of %d failures", found, job.Counts.Failed)
		}
	}
}

func TestDamagedRecordIsNeverMisread(t *testing.T) {
	r := newReplica(t)
	job := ranJob(r, 1)
	data := recordOf(t, r, job)
	for at := len(data) - 1; at >= 0; at -= 1 + (len(data)-at)/16 {
		damaged := bytes.Clone(data)
		damaged[at] ^= 0x40
		for _, variant := range [][]byte{damaged, data[:at]} {
			if same, err := readsAsMemory(variant, r.View(), job); !same && err == nil {
				t.Fatalf("damage at byte %d of %d was not noticed", at, len(data))
			}
		}
	}
	data[len(data)-9] = model.Format + 1
	if _, err := readsAsMemory(data, r.View(), job); err == nil || !strings.Contains(err.Error(), "upgrade this jobtracker") {
		t.Errorf("a newer format gave %v", err)
	}
}

func TestRecordHasOnlyTheNamesOfSecrets(t *testing.T) {
	r := newReplica(t)
	data := recordOf(t, r, r.kill(r.submit(&model.JobSpec{Secrets: [][]byte{[]byte("TOKEN=a=b")}})))
	if got := must(record.Open(bytes.NewReader(data), uint64(len(data)))).Spec.Secrets; fmt.Sprintf("%s", got) != "[TOKEN]" {
		t.Errorf("it has %q", got)
	}
}
