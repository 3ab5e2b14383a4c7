package fsm_test

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
)

func changeSetting(key, value string) *model.Command {
	return &model.Command{Kind: &model.Command_ChangeSetting{ChangeSetting: &model.ChangeSetting{Key: key, Value: &value}}}
}

func (s *story) set(d *datadriven.TestData) {
	for _, arg := range d.CmdArgs {
		s.narrate(s.do(changeSetting(arg.Key, strings.Join(arg.Vals, ","))))
	}
}

func (s *story) sweep(t *testing.T, d *datadriven.TestData) {
	silences, leading := map[string]time.Duration{}, time.Hour
	for _, pair := range list(d, "silent") {
		name, text, _ := strings.Cut(pair, ":")
		silences[name] = parseDuration(t, text)
	}
	for _, text := range list(d, "leading") {
		leading = parseDuration(t, text)
	}
	liveness := func(t *model.Tracker) fsm.Liveness {
		return fsm.Liveness{Silent: silences[t.Name], InGossip: !slices.Contains(list(d, "gone"), t.Name)}
	}
	plan := s.plan()
	plan.ExpireTrackers(liveness)
	plan.ExpireLaunchingTasks(leading, liveness)
	s.narrate(s.commit(plan.Entry()))
}

// store plays the CompletedJobStore, with records of 400 KiB.
func (s *story) store(t *testing.T, d *datadriven.TestData) {
	const recordBytes = 400 << 10
	archive := new(model.ArchiveJobs)
	for _, job := range s.View().Unarchived() {
		archive.Jobs, archive.Bytes = append(archive.Jobs, job.Id), append(archive.Bytes, recordBytes)
	}
	s.do(&model.Command{Kind: &model.Command_ArchiveJobs{ArchiveJobs: archive}})
	for job := range s.View().Archived(uint64(len(s.catalog))) {
		s.catalog = append(s.catalog, job.Job)
		s.say("j%d takes place %d", job.ID().Number(), job.Archive.Seq)
	}

	catalogs := []uint64{uint64(len(s.catalog))}
	for i, text := range list(d, "catalogs") {
		place, err := strconv.ParseUint(text, 10, 64)
		if err != nil {
			t.Fatal(err)
		}
		catalogs = append(catalogs[:i], place)
	}
	if command := s.View().MarkStored(catalogs[0], catalogs); command != nil {
		s.narrate(s.do(command))
		s.say("stored through %d", s.View().History().Stored)
	}
	if command := s.View().PruneHistory(s.now, slices.Values(s.catalog), uint64(len(s.catalog))*recordBytes); command != nil {
		s.narrate(s.do(command))
	}
}

func (s *story) retire() {
	plan := s.plan()
	plan.RetireJobs()
	s.narrate(s.commit(plan.Entry()))
}

func (s *story) where(t *testing.T, d *datadriven.TestData) {
	view := s.View()
	for _, arg := range d.CmdArgs {
		id, place := parseJob(t, arg.Key), "unknown"
		if _, ok := view.Job(id); ok {
			place = "in memory"
		} else if view.Retired(id) != nil {
			place = "in the retired cache"
		} else if slices.ContainsFunc(s.catalog[view.History().Pruned:], func(j *model.Job) bool { return j.ID() == id }) {
			place = "in the history"
		}
		s.say("%s is %s", arg.Key, place)
	}
}

// retireAll sweeps until nothing is left for another plan.
func (r *replicas) retireAll() {
	for more := true; more; {
		plan := r.plan()
		more = plan.RetireJobs()
		r.commit(plan.Entry())
	}
}

func TestRetiredJobLeavesNothingBehind(t *testing.T) {
	r := newReplicas(t)
	r.do(changeSetting("history.active", "false"), changeSetting("retire.cache", "0"))
	put, along := &model.Chunk{Data: []byte("ab"), ItemEnds: []uint32{1, 2}}, &model.Chunk{Data: []byte("c"), ItemEnds: []uint32{1}}
	spec := &model.JobSpec{Items: []*model.ChunkRef{put.Ref(), along.Ref(), put.Ref()}}
	results := r.do(&model.Command{Kind: &model.Command_PutChunk{PutChunk: put}}, submitJob("ann", "a", spec, along), submitJob("ann", "b", spec))

	r.do(killJob(results[1].Job))
	r.now += 25 * time.Hour
	if r.retireAll(); r.View().Chunk(put.Ref()) == nil || r.View().Chunk(along.Ref()) == nil {
		t.Fatal("a chunk went while a job had it")
	}
	r.do(killJob(results[2].Job))
	r.now += 25 * time.Hour
	r.retireAll()
	if totals := r.View().Totals(); totals != (fsm.Totals{}) {
		t.Errorf("left: %+v", totals)
	}
}

func TestUnclaimedChunkIsDropped(t *testing.T) {
	r, chunk := newReplicas(t), &model.Chunk{Data: []byte("x")}
	r.do(&model.Command{Kind: &model.Command_PutChunk{PutChunk: chunk}})
	for _, kept := range []bool{true, false} {
		r.now += 6 * time.Minute
		if r.retireAll(); (r.View().Chunk(chunk.Ref()) != nil) != kept {
			t.Errorf("after %s, kept is not %t", r.now, kept)
		}
	}
}

func TestRetirementGoesInBatchesAndKeysAreBounded(t *testing.T) {
	const jobs = 10_500
	// Too many for the twin's checks after each entry.
	f, index := newFSM(t), uint64(0)
	commit := func(fill func(*fsm.Plan)) []fsm.Result {
		plan := f.View().Plan(term, time.Duration(index)*time.Hour, epoch)
		fill(plan)
		index++
		return f.Apply(logOf(t, index, plan.Entry())).([]fsm.Result)
	}
	commit(func(p *fsm.Plan) {
		p.Add(changeSetting("history.active", "false"))
		for i := range uint64(jobs) {
			p.Add(submitJob("ann", generatedKey(i+1), arraySpec(1)))
			p.Add(killJob(model.NewJobID(epoch, i+1)))
		}
	})
	for more := true; more; {
		before := f.View().Totals().FinishedJobs
		commit(func(p *fsm.Plan) { more = p.RetireJobs() })
		if retired := before - f.View().Totals().FinishedJobs; retired > fsm.MaxSweepJobs {
			t.Fatalf("one entry retired %d jobs", retired)
		}
	}

	results := commit(func(p *fsm.Plan) {
		p.Add(submitJob("ann", generatedKey(500), arraySpec(1)))
		p.Add(submitJob("ann", generatedKey(501), arraySpec(1)))
	})
	totals := f.View().Totals()
	if totals.FinishedJobs != 100 || totals.RetiredJobs != 1000 || results[0].Job.Number() != jobs+1 || results[1].Job.Number() != 501 {
		t.Errorf("%+v; the keys of jobs 500 and 501 gave %s and %s", totals, results[0].Job, results[1].Job)
	}
	if err := f.View().Check(); err != nil {
		t.Error(err)
	}
}

func TestBudgetsRefuseByName(t *testing.T) {
	r := newReplicas(t)
	r.do(changeSetting("state.max-bytes", "1MiB"), changeSetting("history.active", "false"))
	admit := func(command *model.Command) error {
		plan := r.plan()
		err := plan.Admit(command)
		r.commit(plan.Entry())
		return err
	}
	refusedBy := func(limit string, command *model.Command) {
		t.Helper()
		if err := admit(command); limit == "" && err != nil || limit != "" && (!errors.Is(err, fsm.ErrFull) || !strings.Contains(err.Error(), limit)) {
			t.Fatalf("got %v, want a refusal by %q", err, limit)
		}
	}
	big := new(model.JobSpec)
	for i := range byte(5) {
		chunk := &model.Chunk{Data: slices.Repeat([]byte{i}, 250<<10)}
		big.Files = append(big.Files, chunk.Ref())
		refusedBy("", &model.Command{Kind: &model.Command_PutChunk{PutChunk: chunk}})
	}
	refusedBy("state.max-bytes", &model.Command{Kind: &model.Command_PutChunk{PutChunk: new(model.Chunk)}})
	refusedBy("", submitJob("ann", "small", arraySpec(1))) // an upload blocks only uploads
	refusedBy("", submitJob("ann", "big", big))
	refusedBy("state.max-bytes", submitJob("ann", "next", arraySpec(1)))
	refusedBy("", submitJob("ann", "big", big)) // a retry is no new work

	hb := &model.Heartbeat{Tracker: &model.Tracker{Name: "t1", Slots: 1}}
	for range 2 {
		hb.Ack = r.View().Orders(hb).GetReply().GetId()
		plan := r.plan()
		if plan.AddHeartbeat(hb).InSync {
			plan.Answer(new(fsm.Scheduler), conditions(0, fsm.Offer{Tracker: "t1", Free: model.OneSlot}), nil)
		}
		r.commit(plan.Entry())
	}
	if assignments := r.View().Orders(hb).Assignments; len(assignments) != 1 || assignments[0].Inline {
		t.Errorf("a full state assigned %v", assignments)
	}

	refusedBy("", killJob(model.NewJobID(epoch, 2)))
	r.now += time.Minute
	r.retireAll()
	refusedBy("", submitJob("ann", "next", arraySpec(1)))
	r.do(changeSetting("jobs.max-unfinished", "2"))
	refusedBy("jobs.max-unfinished", submitJob("ann", "third", arraySpec(1)))
}

// A restart reads a snapshot, so its size stands for memory, disk and start-up time alike.
func TestSnapshotLevelsOffOverManyJobs(t *testing.T) {
	const batch = 500
	f, index := newFSM(t), uint64(0)
	commit := func(draft func(*fsm.Plan)) {
		index++
		plan := f.View().Plan(term, time.Duration(index)*time.Minute, epoch)
		if draft(plan); plan.Entry() != nil {
			f.Apply(logOf(t, index, plan.Entry()))
		}
	}
	commit(func(p *fsm.Plan) { p.Add(changeSetting("history.active", "false")) })
	sizes := map[uint64]int{}
	for jobs := uint64(0); jobs < 20_000; {
		commit(func(p *fsm.Plan) {
			for range batch {
				jobs++
				p.Add(submitJob("ann", generatedKey(jobs), arraySpec(1)))
				p.Add(killJob(model.NewJobID(epoch, jobs)))
			}
		})
		for more := true; more; {
			commit(func(p *fsm.Plan) { more = p.RetireJobs() })
		}
		if jobs%(10*batch) == 0 {
			sizes[jobs] = len(snapshotOf(t, f))
		}
	}
	if sizes[15_000] <= sizes[5_000] || sizes[20_000] > sizes[15_000]*105/100 {
		t.Errorf("the snapshot's size, by the jobs run, is %v", sizes)
	}
}
