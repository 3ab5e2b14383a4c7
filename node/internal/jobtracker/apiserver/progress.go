package apiserver

import (
	"cmp"
	"context"
	"slices"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// withProgress adds to a job what the leader has heard from its running attempts.
func (s *Server) withProgress(ctx context.Context, j job) (job, error) {
	if j.Counts.Running == 0 {
		return j, nil
	}
	heard, err := s.Leader.Progress(ctx, j.ID())
	j.progress, j.usage = map[uint32]*model.Progress{}, map[uint32]map[uint32]*api.AttemptUsage{}
	for _, p := range heard {
		id := p.Attempt.ID()
		index := id.Task.Index
		if index >= j.Counts.Total() || j.view.Running(id) == nil { // the leader's view may be newer than the job's
			continue
		}
		if other := j.progress[index]; other == nil {
			j.progress[index], j.usage[index] = p, map[uint32]*api.AttemptUsage{}
		} else if p.Done > other.Done {
			j.progress[index] = p
		}
		j.usage[index][id.Number] = &api.AttemptUsage{CpuUs: p.CpuUs, MemoryBytes: p.MemoryBytes, PeakMemoryBytes: p.PeakMemoryBytes}
	}
	return j, err
}

// phases returns the progress of a MapReduce job's maps and reduces, or nils for any other job.
func (j job) phases() (maps, reduces *api.Phase) {
	if j.Maps == nil {
		return nil, nil
	}
	maps, reduces = &api.Phase{Counts: j.Maps}, &api.Phase{Counts: j.Counts.Without(j.Maps)}
	for index, p := range j.progress {
		if index < j.Maps.Total() {
			maps.Done += p.Done
		} else {
			reduces.Done += p.Done
		}
	}
	for _, phase := range []*api.Phase{maps, reduces} {
		if c := phase.Counts; c.Total() > 0 {
			phase.Done = (phase.Done + float32(c.Succeeded+c.Failed)) / float32(c.Total())
		} else if j.State == model.State_SUCCEEDED {
			phase.Done = 1
		}
	}
	return maps, reduces
}

// counters lists what Drover counts of any job, and what the job's tasks count.
func (j job) counters() []*api.Counter {
	builtIn := func(group, name string, value uint64) *api.Counter {
		return &api.Counter{Group: group, Name: name, Value: int64(value), BuiltIn: true}
	}
	t := j.Tally
	all := []*api.Counter{
		builtIn("Attempts", "Failed", t.GetFailed()),
		builtIn("Attempts", "Killed", t.GetKilled()),
		builtIn("Attempts", "Launched", t.GetLaunched()),
		builtIn("Attempts", "Lost", t.GetLost()),
		builtIn("Attempts", "Milliseconds", t.GetDurationUs()/1000),
		builtIn("Output", "Stderr bytes", t.GetStderrBytes()),
		builtIn("Output", "Stdout bytes", t.GetStdoutBytes()),
	}
	var live []*model.Counter
	for _, p := range j.progress {
		live = append(live, p.Counters...)
	}
	sums, _ := model.AddCounters(j.Counters, live)
	for _, c := range sums {
		all = append(all, &api.Counter{Group: c.Group, Name: c.Name, Value: c.Value, BuiltIn: c.BuiltIn})
	}
	slices.SortStableFunc(all, func(a, b *api.Counter) int { return cmp.Or(cmp.Compare(a.Group, b.Group), cmp.Compare(a.Name, b.Name)) })
	return all
}
