package history

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/drover/drover/fsm/model"
)

func TestSearchesFindOnlyTheJobsThatReferToOthers(t *testing.T) {
	const first = 1 << 40
	s := open(t, t.TempDir())
	var summaries []*model.JobSummary
	for i, job := range []*model.Job{
		{},
		{Dependencies: []uint64{first}},
		{Dependencies: []uint64{first, first + 1}, Unmet: []uint64{first + 1}},
		{Ancestors: []uint64{first}},
		{Ancestors: []uint64{first + 1}},
		{Awaits: []uint64{first}, Reason: string(protowire.AppendFixed64(nil, first))}, // it has the bytes by chance
	} {
		job.Id, job.Archive = first+uint64(i), &model.Archive{Seq: uint64(i + 1)}
		summaries = append(summaries, &model.JobSummary{Job: job})
	}
	check(t, s.catalog.add(summaries, uint64(len(summaries))))

	expect := func(found []*model.JobSummary, want ...uint64) {
		t.Helper()
		var got []uint64
		for _, summary := range found {
			got = append(got, summary.Job.Id-first)
		}
		if !slices.Equal(got, want) {
			t.Errorf("found the jobs %v, want %v", got, want)
		}
	}
	expect(must(s.Referrers(first)), 1, 2, 3)
	expect(must(s.Referrers(first+1)), 2, 4)
	expect(must(s.RetriesAndUnmet(first)), 2, 3, 4)
	expect(must(s.RetriesAndUnmet(first+3)), 4)
}
