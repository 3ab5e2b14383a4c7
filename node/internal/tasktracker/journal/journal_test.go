package journal

import (
	"bytes"
	"encoding/hex"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/hashicorp/go-hclog"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/drover/drover/fsm/model"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, path, tracker string, incarnation uint64) *Journal {
	t.Helper()
	j, err := Open(path, tracker, incarnation, hclog.NewNullLogger())
	check(t, err)
	t.Cleanup(j.closeFile)
	return j
}

func expectState(t *testing.T, got, want *State) {
	t.Helper()
	if diff := cmp.Diff(want, got, protocmp.Transform(), cmpopts.EquateEmpty(), protocmp.IgnoreMessages(&Owner{})); diff != "" {
		t.Fatalf("the state (-want +got):\n%s", diff)
	}
}

func attempt(task uint32) model.AttemptID {
	return model.AttemptID{Task: model.TaskID{Job: 7, Index: task}}
}

// story leaves task 0 confirmed, 1 ended, 2 running and 3 queued.
func story() ([]*Entry, *State) {
	spec, result := &model.JobSpec{Name: "sweep"}, &model.Result{Outcome: model.Result_SUCCEEDED, Stdout: []byte("42\n")}
	started := func(task uint32) *Started {
		return &Started{Assignment: &model.Assignment{Attempt: attempt(task).Ref()}, Runner: "a1"}
	}
	entries := []*Entry{
		{Ack: new(uint64(1)), Jobs: map[uint64]*model.JobSpec{7: spec}, Accepted: []*model.AttemptRef{attempt(0).Ref(), attempt(1).Ref(), attempt(2).Ref()}},
		{Started: []*Started{started(0), started(1), started(2)}},
		{Ended: []*model.Report{{Attempt: attempt(1).Ref(), Result: result}}},
		{Ack: new(uint64(2)), Dropped: []*model.AttemptRef{attempt(0).Ref()}, Accepted: []*model.AttemptRef{attempt(3).Ref()}},
		{Ended: []*model.Report{{Attempt: attempt(0).Ref(), Result: result}}}, // after the cluster has killed it
	}
	return entries, &State{Owner: &Owner{}, Ack: 2, Jobs: map[model.JobID]*model.JobSpec{7: spec},
		Attempts: map[model.AttemptID]Attempt{attempt(1): {Result: result}, attempt(2): {Started: started(2)}, attempt(3): {}}}
}

func written(t *testing.T) (path string, j *Journal) {
	path = filepath.Join(t.TempDir(), "journal")
	j = open(t, path, "t1", 5)
	entries, _ := story()
	for _, e := range entries {
		j.Append(e)
	}
	return path, j
}

func TestEachSuccessorGetsTheState(t *testing.T) {
	path, _ := written(t)
	_, want := story()
	for restarts := range uint32(2) {
		got := open(t, path, "t1", 6).State()
		if expectState(t, got, want); got.Owner.Incarnation != 5 || got.Owner.Restarts != restarts+1 {
			t.Errorf("the owner is %v", got.Owner)
		}
	}
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the file, which holds secrets, is %v (%v)", info, err)
	}
}

// These bytes are what a tracker of format 2 leaves for its successor, which may be of any later release.
func TestJournalOfFormat2IsRead(t *testing.T) {
	data, err := hex.DecodeString("170a150a0274311206626f6f7420311905000000000000003b10012a1209070000000000000012070a0573776565703209090700000000" +
		"000000320b0907000000000000001001320b09070000000000000010023d3a110a0b0a09090700000000000000120261313a130a0d0a0b" +
		"0907000000000000001001120261313a130a0d0a0b0907000000000000001002120261311842160a0b0907000000000000001001120708" +
		"013a0334320a1a10021a09090700000000000000320b09070000000000000010031642140a09090700000000000000120708013a033432" +
		"0a")
	check(t, err)
	path := filepath.Join(t.TempDir(), "journal")
	check(t, os.WriteFile(path, data, 0o600))
	got, err := read(path)
	check(t, err)
	_, want := story()
	expectState(t, got, want)
}

func TestEntryThatACrashCutShortIsIgnored(t *testing.T) {
	path, j := written(t)
	before, err := os.ReadFile(path)
	check(t, err)
	j.Append(&Entry{Ack: new(uint64(3)), Jobs: map[uint64]*model.JobSpec{8: {Name: string(bytes.Repeat([]byte("x"), 300))}}})
	whole, err := os.ReadFile(path)
	check(t, err)
	_, want := story()
	for size := len(before); size < len(whole); size++ {
		check(t, os.WriteFile(path, whole[:size], 0o600))
		got, err := read(path)
		check(t, err)
		expectState(t, got, want)
	}
}

func TestJournalThatDoesNotHoldGivesAFreshStart(t *testing.T) {
	for name, reopen := range map[string]func(path string, j *Journal) *Journal{
		"another name": func(path string, _ *Journal) *Journal { return open(t, path, "t2", 6) },
		"a copy of the folder": func(path string, _ *Journal) *Journal {
			copied := filepath.Join(t.TempDir(), "journal")
			check(t, os.Link(path, copied))
			return open(t, copied, "t1", 6)
		},
		"another boot": func(path string, j *Journal) *Journal {
			owner := j.State().Owner
			j.Append(&Entry{Owner: &Owner{Tracker: owner.Tracker, Place: "x" + owner.Place[1:]}})
			return open(t, path, "t1", 6)
		},
		"damage": func(path string, _ *Journal) *Journal {
			check(t, os.WriteFile(path, []byte("\x03\xff\xff\xff"), 0o600))
			return open(t, path, "t1", 6)
		},
		"a clean stop": func(path string, j *Journal) *Journal {
			check(t, j.Remove())
			return open(t, path, "t1", 6)
		},
	} {
		if got := reopen(written(t)).State(); got.Ack != 0 || len(got.Attempts)+len(got.Jobs) > 0 || got.Owner.Incarnation != 6 {
			t.Errorf("%s: the state is %+v", name, got)
		}
	}
}

func TestJournalThatMissesAnEntryIsRemovedUntilItIsWhole(t *testing.T) {
	path, j := written(t)
	j.file.Close() // so that the next write fails
	j.Append(&Entry{Ack: new(uint64(3))})
	if _, err := os.Stat(path); err == nil {
		t.Fatal("an outdated journal is left for the next process")
	}

	j.retryAt = time.Now().Add(-time.Second)
	j.Append(&Entry{RemovedJobs: []uint64{8}})
	_, want := story()
	want.Ack = 3
	expectState(t, open(t, path, "t1", 6).State(), want)
}

func TestFileDoesNotGrowWithTheWorkDone(t *testing.T) {
	path, j := written(t)
	refs := []*model.AttemptRef{attempt(9).Ref()}
	for range 3 * slack >> 16 {
		j.Append(&Entry{Accepted: refs, Ended: []*model.Report{{Attempt: refs[0], Result: &model.Result{Stdout: make([]byte, 1<<16)}}}})
		j.Append(&Entry{Dropped: refs})
	}
	if info, err := os.Stat(path); err != nil || info.Size() > slack*5/4 {
		t.Errorf("the file is %v (%v)", info, err)
	}
	_, want := story()
	expectState(t, open(t, path, "t1", 6).State(), want)
}

func TestSecretsLeaveTheFileWithTheirJobAndAccountsOutliveAttempts(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	j, err := Open(path, "t1", 1, hclog.NewNullLogger())
	if err != nil {
		t.Fatal(err)
	}
	ran := &model.AttemptRef{Job: 2}
	j.Append(&Entry{Jobs: map[uint64]*model.JobSpec{1: {Secrets: [][]byte{[]byte("TOKEN=hush")}}, 2: {}}, Accepted: []*model.AttemptRef{ran}})
	j.Append(&Entry{Started: []*Started{{Assignment: &model.Assignment{Attempt: ran, Account: &model.Account{User: "ann"}}}}})
	j.Append(&Entry{RemovedJobs: []uint64{1}, Dropped: []*model.AttemptRef{ran}})

	if data, err := os.ReadFile(path); err != nil || bytes.Contains(data, []byte("hush")) {
		t.Errorf("the file holds %q (%v)", data, err)
	}
	if state, err := read(path); err != nil || state.Accounts[2].GetUser() != "ann" {
		t.Errorf("the next process reads %+v (%v)", state, err)
	}
}
