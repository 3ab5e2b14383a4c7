package history

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobtracker/backup"
)

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func (s *Store) job(number uint64) *model.Job { return must(s.Job(model.JobID(number))).Job }

func (s *Store) file(number uint64) string {
	return filepath.Join(s.dir, recordName(s.job(number).ID()))
}

func spoil(path string) error {
	data := must(os.ReadFile(path))
	data[20] ^= 1
	return os.WriteFile(path, data, 0o600)
}

func TestEachRecordComesFromWhoeverHasItIntact(t *testing.T) {
	r, a, b, laggard := newReplica(t), open(t, t.TempDir()), open(t, t.TempDir()), open(t, t.TempDir())
	r.archive(t, a, "", 5)
	check(t, a.settle(t, r), b.settle(t, r))
	r.retire()
	check(t, os.Remove(a.file(1)), spoil(a.file(2)), os.Remove(b.file(3)), os.Remove(a.file(4)), spoil(b.file(4)))

	if err := laggard.settle(t, r, peer{store: a}, peer{}); err == nil {
		t.Error("it gave up on records that one who is down may have")
	}
	if check(t, laggard.settle(t, r, peer{store: a}, peer{store: b})); laggard.numbers(t) != "[5 3 2 1]" {
		t.Errorf("it can read %s", laggard.numbers(t))
	}
	if _, err := laggard.Record(t.Context(), laggard.job(4)); !errors.Is(err, errLost) || !strings.Contains(err.Error(), laggard.file(4)) {
		t.Errorf("the record that nobody has gave %v", err)
	}

	// A backup repairs what it can, and is not held up by the rest.
	check(t, a.settle(t, r, peer{store: b}))
	jobs, lost, err := a.Export(t.Context(), backup.NewWriter(new(bytes.Buffer), new(backup.Header)), r.View().History(), r.View)
	if jobs != 5 || lost != 1 || err != nil || a.numbers(t) != "[5 3 2 1]" {
		t.Errorf("it exported %d jobs, lost %d (%v), and can read %s", jobs, lost, err, a.numbers(t))
	}
}

func TestReadRepairsADamagedRecord(t *testing.T) {
	r, a, b := newReplica(t), open(t, t.TempDir()), open(t, t.TempDir())
	job := ranJob(r, model.MaxInlineStdout)
	r.do(&model.Command{Kind: &model.Command_ArchiveJobs{ArchiveJobs: &model.ArchiveJobs{Jobs: []uint64{job.Id}}}})
	check(t, b.settle(t, r), a.settle(t, r, peer{store: b}))

	for name, damage := range map[string]func(string) error{"missing": os.Remove, "spoilt past its header": spoil} {
		check(t, damage(a.file(1)))
		item, err := must(a.Record(t.Context(), a.job(1))).Item(1)
		if string(item) != "line\xff1" || !bytes.Equal(must(os.ReadFile(a.file(1))), must(os.ReadFile(b.file(1)))) {
			t.Errorf("%s: got %q, %v", name, item, err)
		}
	}
}

func TestFolderThatWentAwayIsNeitherWrittenNorEmptied(t *testing.T) {
	r, s, mount := newReplica(t), open(t, t.TempDir()), filepath.Join(t.TempDir(), "mount")
	r.archive(t, s, "file://"+mount, 1)
	r.archive(t, s, "", 1)
	check(t, s.settle(t, r))
	r.retire()
	check(t, os.Rename(mount, mount+".away"))

	next := []fsm.Job{r.kill(r.submit(new(model.JobSpec)))}
	if written, _, err := s.WriteRecords(t.Context(), "file://"+mount, r.View(), next); len(written) > 0 || err == nil || !strings.Contains(err.Error(), markerName) {
		t.Errorf("it wrote %d records: %v", len(written), err)
	}
	r.do(&model.Command{Kind: &model.Command_PruneHistory{PruneHistory: &model.PruneHistory{Through: 2}}})
	if check(t, s.settle(t, r)); countRecords(s.dir) > 0 {
		t.Error("the absent folder held up the deleting of others")
	}

	check(t, os.Rename(mount+".away", mount), s.settle(t, r))
	if countRecords(mount) > 0 {
		t.Error("a record outlived its pruning")
	}
}

func TestOneBadRecordHoldsUpNoOther(t *testing.T) {
	r, s, shared := newReplica(t), open(t, t.TempDir()), t.TempDir()
	var jobs []fsm.Job
	for range 3 * parallelFiles {
		jobs = append(jobs, r.kill(r.submit(new(model.JobSpec))))
	}
	check(t, os.MkdirAll(filepath.Join(shared, recordName(jobs[0].ID()), "in the way"), 0o700))
	written, sizes, err := s.WriteRecords(t.Context(), "file://"+shared, r.View(), jobs)
	if err == nil || len(written) != len(jobs)-1 || len(sizes) != len(written) || written[0].Id != jobs[1].Id {
		t.Errorf("it wrote %d of %d: %v", len(written), len(jobs), err)
	}
}
