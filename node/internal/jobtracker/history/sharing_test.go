package history

import (
	"bytes"
	"io/fs"
	"os"
	"slices"
	"testing"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

func replicaWritingAs(t *testing.T, writer string) replica {
	r := newReplica(t)
	r.commit(func(p *fsm.Plan) { p.RaiseFormat(model.Format, writer) })
	return r
}

// pruneAll gives up every record.
func (r replica) pruneAll() {
	r.retire()
	r.do(&model.Command{Kind: &model.Command_PruneHistory{PruneHistory: &model.PruneHistory{Through: r.View().History().Stored}}})
}

func recordsIn(dir string) []string {
	return slices.Concat(must(fs.Glob(os.DirFS(dir), "*/*/*.record")), must(fs.Glob(os.DirFS(dir), "*/*/*/*.record")))
}

func TestClustersWithEqualJobIDsShareAFolder(t *testing.T) {
	dir := t.TempDir()
	a, b := replicaWritingAs(t, "a"), replicaWritingAs(t, "b")
	storeA, storeB := open(t, t.TempDir()), open(t, t.TempDir())
	a.archiveJobs(t, storeA, "file://"+dir, a.kill(a.submit(&model.JobSpec{Name: "of a"})))
	b.archiveJobs(t, storeB, "file://"+dir, b.kill(b.submit(&model.JobSpec{Name: "of b"})))
	check(t, storeA.settle(t, a), storeB.settle(t, b))
	name := recordName(storeA.job(1).ID())
	if got := recordsIn(dir); !slices.Equal(got, []string{"a/" + name, "b/" + name}) {
		t.Fatalf("the folder has %s", got)
	}

	b.pruneAll()
	check(t, storeB.settle(t, b))
	if got := recordsIn(dir); !slices.Equal(got, []string{"a/" + name}) || must(storeA.Record(t.Context(), storeA.job(1))).Spec.Name != "of a" {
		t.Errorf("the folder has %s", got)
	}
}

func TestRestoredCopyDeletesOnlyWhatItWrote(t *testing.T) {
	dir, own := t.TempDir(), t.TempDir()
	original, s := newReplica(t), open(t, own)
	original.archive(t, s, "file://"+dir, 1) // in format 1, with no writer
	original.commit(func(p *fsm.Plan) { p.RaiseFormat(model.Format, "original") })
	original.archive(t, s, "file://"+dir, 1)
	original.archive(t, s, "", 1)
	theirs := recordsIn(dir)

	var backup bytes.Buffer
	check(t, original.View().Backup(&backup))
	snapshot := &model.Chunk{Data: backup.Bytes()}
	restored := replicaWritingAs(t, "empty")
	restored.do(&model.Command{Kind: &model.Command_PutChunk{PutChunk: snapshot}})
	restore := &model.Restore{Token: "token", Snapshot: []*model.ChunkRef{snapshot.Ref()}, HistoryWriter: "copy"}
	check(t, restored.do(&model.Command{Kind: &model.Command_Restore{Restore: restore}}).Err)
	restored.do(&model.Command{Kind: &model.Command_SetSafeMode{SetSafeMode: new(model.SetSafeMode)}})
	restored.archive(t, s, "file://"+dir, 1)
	if check(t, s.settle(t, restored)); s.numbers(t) != "[4 3 2 1]" || len(theirs) != 2 || len(recordsIn(dir)) != 3 {
		t.Fatalf("the copy reads %s, and the folder has %s", s.numbers(t), recordsIn(dir))
	}

	// The jobtracker restarts before it has emptied the trash, and its replica starts from
	// nothing. Such a view would take a record of format 1 for its own, and no other.
	restored.pruneAll()
	must(s.catchUp(t.Context(), restored.View()))
	s.Close()
	s = open(t, own)
	check(t, s.settle(t, newReplica(t)))
	if got := recordsIn(dir); !slices.Equal(got, theirs) || countRecords(own) > 0 || must(s.Totals()).Jobs > 0 {
		t.Errorf("the folder has %s, our disk %d records, and the catalog %+v", got, countRecords(own), must(s.Totals()))
	}
}
