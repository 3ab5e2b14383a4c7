package fsm_test

import (
	"bytes"
	"testing"

	"github.com/drover/drover/fsm/model"
)

func TestCopiesOfOneStateShareNoJobIDAndNoRecord(t *testing.T) {
	original := newReplicas(t)
	original.do(killJob(original.do(submitJob("ann", "before", arraySpec(1)))[0].Job))
	var backup bytes.Buffer
	if err := original.View().Backup(&backup); err != nil {
		t.Fatal(err)
	}
	chunk := &model.Chunk{Data: backup.Bytes()}

	clusters := map[string]*replicas{"original": original}
	for _, name := range []string{"restored", "restored again", "recovered", "recovered again"} {
		r := newReplicas(t)
		restore := &model.Restore{Token: name, Snapshot: []*model.ChunkRef{chunk.Ref()}, HistoryWriter: name}
		if name[:3] == "rec" {
			r.do(killJob(r.do(submitJob("ann", "before", arraySpec(1)))[0].Job))
			r.Recover("jt1", name, epoch)
		} else {
			r.do(&model.Command{Kind: &model.Command_PutChunk{PutChunk: chunk}}, &model.Command{Kind: &model.Command_Restore{Restore: restore}})
		}
		clusters[name] = r
	}

	given := map[model.JobID]string{}
	for name, r := range clusters {
		id := r.do(submitJob("ann", "after", arraySpec(1)))[0].Job
		if other, taken := given[id]; taken || id.Number() != 2 {
			t.Errorf("the %s cluster gave out %s, and so did the %q one", name, id, other)
		}
		given[id] = name
		for author, other := range clusters {
			if wrote := r.View().Wrote(&model.Archive{Dir: "s3://h", Writer: other.View().HistoryWriter()}); wrote != (author == name) {
				t.Errorf("the %s cluster takes a record of the %s one for its own: %v", name, author, wrote)
			}
		}
		if wrote := r.View().Wrote(&model.Archive{Dir: "s3://h"}); wrote != (r == original) {
			t.Errorf("the %s cluster takes a record of format 1 for its own: %v", name, wrote)
		}
	}
}
