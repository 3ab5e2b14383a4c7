package history

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect/v2"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

var epoch = time.Date(2026, 12, 25, 12, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A replica is a state machine that takes commands directly.
type replica struct{ *fsm.FSM }

func newReplica(t *testing.T) replica { return replica{fsm.New(func(err error) { t.Error(err) })} }

func (r replica) commit(fill func(*fsm.Plan)) []fsm.Result {
	plan := r.View().Plan(1, 0, epoch)
	fill(plan)
	return r.Apply(&raft.Log{Index: r.View().Index() + 1, Term: 1, Data: must(proto.Marshal(plan.Entry()))}).([]fsm.Result)
}

func (r replica) do(command *model.Command) fsm.Result {
	return r.commit(func(p *fsm.Plan) { p.Add(command) })[0]
}

func (r replica) submit(spec *model.JobSpec, chunks ...*model.Chunk) model.JobID {
	submit := &model.SubmitJob{IdempotencyKey: rand.Text(), Spec: spec, Chunks: chunks}
	return r.do(&model.Command{Kind: &model.Command_SubmitJob{SubmitJob: submit}}).Job
}

func (r replica) kill(id model.JobID) fsm.Job {
	r.do(&model.Command{Kind: &model.Command_KillJob{KillJob: &model.KillJob{Job: uint64(id)}}})
	job, _ := r.View().Job(id)
	return job
}

// archive ends n jobs and gives them places, as a leader with that store would.
func (r replica) archive(t *testing.T, leader *Store, url string, n int) {
	var jobs []fsm.Job
	for range n {
		jobs = append(jobs, r.kill(r.submit(&model.JobSpec{Name: "short"})))
	}
	r.archiveJobs(t, leader, url, jobs...)
}

func (r replica) archiveJobs(t *testing.T, leader *Store, url string, jobs ...fsm.Job) {
	command := &model.ArchiveJobs{Dir: url}
	for _, job := range jobs {
		command.Jobs = append(command.Jobs, job.Id)
	}
	if url != "" {
		command.Writer = r.View().HistoryWriter()
		var err error
		if _, command.Bytes, err = leader.WriteRecords(t.Context(), url, r.View(), jobs); err != nil {
			t.Fatal(err)
		}
	}
	r.do(&model.Command{Kind: &model.Command_ArchiveJobs{ArchiveJobs: command}})
}

// retire takes all that has a place out of memory.
func (r replica) retire() {
	command := new(model.RetireJobs)
	for job := range r.View().Archived(0) {
		command.Jobs = append(command.Jobs, job.Id)
	}
	r.do(&model.Command{Kind: &model.Command_MarkStored{MarkStored: &model.MarkStored{Through: r.View().History().Archived}}})
	r.do(&model.Command{Kind: &model.Command_RetireJobs{RetireJobs: command}})
}

func open(t *testing.T, dir string) *Store {
	s := must(Open(dir, Cluster{Known: func() bool { return true }}, hclog.NewNullLogger()))
	t.Cleanup(func() { s.Close() })
	return s
}

// settle follows the replica until there is nothing more to do.
func (s *Store) settle(t *testing.T, r replica, peers ...api.ReplicaClient) error {
	s.cluster.Peers = func() (all []Peer) {
		for _, peer := range peers {
			all = append(all, Peer{ReplicaClient: peer})
		}
		return all
	}
	for trash := new(trashPass); ; {
		more, err := s.catchUp(t.Context(), r.View())
		if err != nil || !more && !s.emptyTrash(t.Context(), trash) {
			return err
		}
	}
}

// A peer serves a store in small pieces. With none, it is down.
type peer struct {
	api.ReplicaClient
	store *Store
}

func (p peer) ListCatalog(_ context.Context, req *api.ListCatalogRequest) (*api.ListCatalogResponse, error) {
	if p.store == nil {
		return nil, errors.New("down")
	}
	return &api.ListCatalogResponse{Through: must(p.store.Totals()).Through, Jobs: must(p.store.After(req.After, min(2, int(req.Limit))))}, nil
}

func (p peer) ReadRecord(ctx context.Context, req *api.ReadRecordRequest) (*api.ReadRecordResponse, error) {
	if p.store == nil {
		return nil, errors.New("down")
	}
	data, err := p.store.ReadOwn(ctx, model.JobID(req.Job), req.Offset, 50)
	if err != nil {
		return nil, connect.NewError(connect.CodeDataLoss, err.Error())
	}
	return &api.ReadRecordResponse{Data: data}, nil
}

// numbers returns the jobs whose records can be read, newest first.
func (s *Store) numbers(t *testing.T) string {
	var numbers []uint64
	for _, job := range must(s.Jobs(math.MaxUint64, 100)) {
		found := must(s.Job(model.JobID(job.Job.ID().Number())))
		if r, err := s.open(t.Context(), found.Job); err == nil {
			numbers = append(numbers, r.Job.ID().Number())
		}
	}
	return fmt.Sprint(numbers)
}

func countRecords(dirs ...string) (n int) {
	for _, dir := range dirs {
		n += len(must(fs.Glob(os.DirFS(dir), "*/*/*.record")))
	}
	return n
}

func TestLaggardFetchesWhatWasRetired(t *testing.T) {
	r, url := newReplica(t), "file://"+t.TempDir()
	leader, laggard, empty := open(t, t.TempDir()), open(t, t.TempDir()), open(t, t.TempDir())
	r.archive(t, leader, "", 3)
	r.archive(t, leader, url, 2)
	if err := leader.settle(t, r); err != nil {
		t.Fatal(err)
	}
	r.retire()
	r.archive(t, leader, "", 1)

	if err := laggard.settle(t, r, peer{}, peer{store: empty}); err == nil || must(laggard.Totals()).Through != 0 {
		t.Fatalf("with the only holder down: %v, and %+v", err, must(laggard.Totals()))
	}
	if err := laggard.settle(t, r, peer{}, peer{store: leader}); err != nil || laggard.numbers(t) != "[6 5 4 3 2 1]" {
		t.Errorf("%v; it has %s", err, laggard.numbers(t))
	}
	// Where nobody can have them, to wait would be to store nothing ever again.
	if err := empty.settle(t, r); err != nil || empty.numbers(t) != "[6]" {
		t.Errorf("%v; alone, it has %s", err, empty.numbers(t))
	}
}

func TestRecordsGoOnlyBelowTheWatermark(t *testing.T) {
	r, own, shared := newReplica(t), t.TempDir(), t.TempDir()
	s := open(t, own)
	r.archive(t, s, "", 2)
	r.archive(t, s, "file://"+shared, 2)
	if err := s.settle(t, r); err != nil || countRecords(own, shared) != 4 {
		t.Fatalf("%v, and %d records", err, countRecords(own, shared))
	}
	r.retire()
	r.do(&model.Command{Kind: &model.Command_PruneHistory{PruneHistory: &model.PruneHistory{Through: 3}}})

	s.Close()
	s = open(t, own)
	if err := s.settle(t, r); err != nil || s.numbers(t) != "[4]" || countRecords(own, shared) != 1 {
		t.Errorf("%v; it lists %s, and there are %d records", err, s.numbers(t), countRecords(own, shared))
	}
	if totals := must(s.Totals()); totals != (Totals{Through: 4, Jobs: 1, Bytes: 4096}) {
		t.Errorf("totals: %+v", totals)
	}
}

func TestDamagedCatalogIsNamed(t *testing.T) {
	dir := t.TempDir()
	open(t, dir).Close()
	path := filepath.Join(dir, "catalog.db")
	data := must(os.ReadFile(path))
	clear(data[2*os.Getpagesize():])
	if err := os.WriteFile(path, data, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := Open(dir, Cluster{Known: func() bool { return true }}, hclog.NewNullLogger()); err == nil || !strings.Contains(err.Error(), path+" is damaged") {
		t.Errorf("got %v", err)
	}
}

func TestNewcomerSkipsNoRecordThatSomeoneMayHave(t *testing.T) {
	r, whole, gapped, newcomer := newReplica(t), open(t, t.TempDir()), open(t, t.TempDir()), open(t, t.TempDir())
	settle := func(stores ...*Store) {
		for _, s := range stores {
			if err := s.settle(t, r); err != nil {
				t.Fatal(err)
			}
		}
	}
	r.archive(t, whole, "", 3)
	settle(whole)
	r.retire()
	r.archive(t, whole, "", 2)
	settle(whole, gapped) // each by itself, so one gives up on the first three
	r.retire()

	newcomer.cluster.Known = func() bool { return false }
	if newcomer.settle(t, r) == nil {
		t.Error("it went on without knowing the members")
	}
	newcomer.cluster.Known = func() bool { return true }
	if newcomer.settle(t, r, peer{store: gapped}, peer{}) == nil {
		t.Error("it went on while the peer that may have them was down")
	}
	if err := newcomer.settle(t, r, peer{store: gapped}, peer{store: whole}); err != nil || must(newcomer.Totals()).Jobs != 5 {
		t.Errorf("it has %+v: %v", must(newcomer.Totals()), err)
	}

	// A gap stays if no peer has its jobs, and is filled at a later start if one has.
	gapped.fillGaps(t.Context(), r.View)
	gapped.cluster.Peers = func() []Peer { return []Peer{{ReplicaClient: peer{store: whole}}} }
	gapped.fillGaps(t.Context(), r.View)
	if got, want := must(gapped.Totals()), must(whole.Totals()); got != want || gapped.numbers(t) != "[5 4 3 2 1]" {
		t.Errorf("it has %s, with the totals %+v, want %+v", gapped.numbers(t), got, want)
	}
}
