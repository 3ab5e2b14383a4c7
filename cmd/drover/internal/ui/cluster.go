package ui

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

// The most jobs, events and users that the cluster's page lists.
const latestJobs, latestEvents, largestShares = 10, 10, 10

type clusterBody struct {
	*api.StatusResponse
	// Largest are the shares of those who use the most, and OtherUsers is how many more there are.
	Largest    []*api.Share
	OtherUsers int
	Throughput chart
	Rate       string
	Jobs       []*api.Job
	// Events leaves out the routine ones.
	Events           []*api.Event
	Storage          []present.Fact
	NeverHadTrackers bool
}

func (s *Server) clusterPage(ctx context.Context, _ *http.Request, status *api.StatusResponse) (*page, error) {
	b := &clusterBody{StatusResponse: status, Storage: storageFacts(status)}
	shares := slices.SortedStableFunc(slices.Values(status.Shares), func(a, b *api.Share) int { return cmp.Compare(b.UsedSlots, a.UsedSlots) })
	b.Largest, b.OtherUsers = first(shares, largestShares), max(len(shares)-largestShares, 0)
	b.Throughput, b.Rate = s.throughput.draw(time.Now())

	var err error
	if b.Jobs, err = s.listJobs(ctx, client.JobFilter{Limit: latestJobs}, latestJobs, nil); err != nil {
		return nil, err
	}
	events, err := newestFirst(s.client.ClusterEvents(ctx, false))
	b.NeverHadTrackers = neverHadTrackers(status, events)
	b.Events = first(slices.DeleteFunc(events, (*api.Event).GetRoutine), latestEvents)
	return &page{Title: "Cluster", template: "cluster", Body: b}, err
}

func storageFacts(s *api.StatusResponse) []present.Fact {
	return []present.Fact{
		{"Results", present.When(s.Output != nil && (s.Trackers > 0 || s.Output.GetDir() != ""), present.Copies(s.Output))},
		{"History", present.History(s.History)},
		{"Last backup", present.When(s.Format >= 2, present.LastBackup(s))},
		{"State", present.Size(s.StateBytes) + " of " + present.Size(s.MaxStateBytes)},
		{"Format", present.When(s.Format > 0, fmt.Sprint(s.Format))},
	}
}

func first[T any](items []T, most int) []T { return items[:min(len(items), most)] }
