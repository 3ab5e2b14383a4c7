package history

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

// retryOf returns a killed retry of a job in memory, and the tasks that it inherited.
func retryOf(r replica, job fsm.Job) (fsm.Job, map[uint32]*model.Task) {
	view, inherited := r.View(), map[uint32]*model.Task{}
	bits := make([]byte, (job.Counts.Total()+7)/8)
	for index := range job.Counts.Total() {
		if task := view.Task(job, index); task.State == model.State_SUCCEEDED {
			bits[index/8] |= 1 << (index % 8)
			task.InheritedFrom, inherited[index] = job.Id, task
		}
	}
	spec, chunks := proto.CloneOf(job.Spec), []*model.Chunk{{Data: bits[:2]}, {Data: bits[2:]}}
	spec.Retry = &model.Retry{Of: job.Id, Inherited: []*model.ChunkRef{chunks[0].Ref(), chunks[1].Ref()}}
	submit := &model.SubmitJob{IdempotencyKey: rand.Text(), Spec: spec, Chunks: chunks}
	return r.kill(r.do(&model.Command{Kind: &model.Command_SubmitJob{SubmitJob: submit}}).Job), inherited
}

func currentReplica(t *testing.T) replica {
	r := newReplica(t)
	r.commit(func(p *fsm.Plan) { p.RaiseFormat(model.Format, "original") })
	return r
}

func (r replica) pruneThrough(seq uint64) {
	r.do(&model.Command{Kind: &model.Command_MarkStored{MarkStored: &model.MarkStored{Through: r.View().History().Archived}}})
	r.do(&model.Command{Kind: &model.Command_PruneHistory{PruneHistory: &model.PruneHistory{Through: seq}}})
}

func (s *Store) recordOf(t *testing.T, job fsm.Job) *Record {
	return must(s.Record(t.Context(), must(s.Job(job.ID())).Job))
}

func (s *Store) expectInherited(t *testing.T, retry fsm.Job, want map[uint32]*model.Task) {
	t.Helper()
	reader := s.recordOf(t, retry)
	if len(want) == 0 || len(reader.InheritedTasks) < 2 {
		t.Fatalf("%d tasks take %d blocks", len(want), len(reader.InheritedTasks))
	}
	for index := range retry.Counts.Total() {
		task := must(reader.Task(index))
		if want[index] == nil && task.State != model.State_KILLED || want[index] != nil && !proto.Equal(task, want[index]) {
			t.Fatalf("task %d is %.200v", index, task)
		}
	}
}

func TestRetrysRecordOutlivesTheEarlierJobs(t *testing.T) {
	for _, url := range []string{"", "file://" + t.TempDir()} {
		for _, retiredFirst := range []bool{false, true} {
			r, s := currentReplica(t), open(t, t.TempDir())
			if url != "" {
				url += "/" + rand.Text()
			}
			first := ranJob(r, model.MaxInlineStdout)
			second, want := retryOf(r, first)
			third, _ := retryOf(r, second)
			for _, job := range []fsm.Job{first, second, third} {
				r.archiveJobs(t, s, url, job)
				if check(t, s.settle(t, r)); retiredFirst {
					r.retire()
					r.pruneThrough(r.View().History().Archived - 1)
					check(t, s.settle(t, r))
				}
			}
			r.retire()
			r.pruneThrough(2)
			check(t, s.settle(t, r))
			s.expectInherited(t, third, want)
		}
	}
}

func TestLaggardCopiesARetryWhoseEarlierJobIsGone(t *testing.T) {
	r, leader, laggard := currentReplica(t), open(t, t.TempDir()), open(t, t.TempDir())
	first := ranJob(r, model.MaxInlineStdout)
	retry, want := retryOf(r, first)
	r.archiveJobs(t, leader, "", first)
	check(t, leader.settle(t, r))
	r.retire()
	r.archiveJobs(t, leader, "", retry)
	check(t, leader.settle(t, r))
	r.pruneThrough(1)

	if laggard.settle(t, r, peer{}) == nil {
		t.Error("it wrote the record without the inherited tasks while its peer was down")
	}
	check(t, laggard.settle(t, r, peer{store: leader}))
	laggard.expectInherited(t, retry, want)
}

func TestRetryWaitsOnlySoLongForAnUnreadableRecord(t *testing.T) {
	r, s, dir := currentReplica(t), open(t, t.TempDir()), filepath.Join(t.TempDir(), "former")
	first := ranJob(r, 1)
	retry, _ := retryOf(r, first)
	r.archiveJobs(t, s, "file://"+dir, first)
	check(t, s.settle(t, r))
	r.retire()
	check(t, os.RemoveAll(dir))
	r.archiveJobs(t, s, "", retry)
	if source, ok := errors.AsType[*SourceError](s.settle(t, r)); !ok || source.Job != first.ID() {
		t.Fatalf("got %v", source)
	}

	later := &model.Entry{Format: model.Format, Term: 1, Now: int64(inheritancePatience + time.Second)}
	r.Apply(&raft.Log{Index: r.View().Index() + 1, Term: 1, Data: must(proto.Marshal(later))})
	check(t, s.settle(t, r))
	if blocks := len(s.recordOf(t, retry).InheritedTasks); blocks > 0 {
		t.Errorf("it has %d blocks of inherited tasks", blocks)
	}
}

func TestRetryWithoutRoomOrFormatReadsTheEarlierRecord(t *testing.T) {
	for format, tasks := range map[uint32]uint32{1: 30, 2: 300} {
		r, s := smallReplica(t, format), open(t, t.TempDir())
		first := noisyJob(r, tasks)
		retry, want := retryOf(r, first)
		r.archiveJobs(t, s, "", first, retry)
		check(t, s.settle(t, r))
		if format == 1 {
			r.retire()
		}
		reader := s.recordOf(t, retry)
		if len(reader.InheritedTasks) > 0 || reader.Reduction != nil {
			t.Errorf("format %d: %d blocks of inherited tasks, and reduced by %v", format, len(reader.InheritedTasks), reader.Reduction)
		}
		if task := must(s.Inheritance(r.View(), retry.ID(), reader.Spec).Task(t.Context(), 1)); !proto.Equal(task, want[1]) {
			t.Errorf("format %d: got %.200v", format, task)
		}
	}
}
