package ui

import (
	"cmp"
	"context"
	"iter"
	"net/http"
	"slices"
	"time"

	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

// The most jobs, events and users that the cluster's page lists.
const latestJobs, latestEvents, largestShares = 10, 10, 10

type clusterBody struct {
	*api.StatusResponse
	BusySlots uint32
	// Largest are the shares of those who use the most, and OtherUsers is how many more there are.
	Largest    []*api.Share
	OtherUsers int
	Throughput chart
	Rate       string
	Jobs       []*api.Job
	Events     []*api.Event
}

func (s *Server) clusterPage(ctx context.Context, _ *http.Request, status *api.StatusResponse) (*page, error) {
	b := &clusterBody{StatusResponse: status, BusySlots: status.UsableSlots - status.FreeSlots}
	shares := slices.SortedStableFunc(slices.Values(status.Shares), func(a, b *api.Share) int { return cmp.Compare(b.Slots, a.Slots) })
	b.Largest, b.OtherUsers = first(shares, largestShares), max(len(shares)-largestShares, 0)
	b.Throughput, b.Rate = s.throughput.draw(time.Now())

	var err error
	if b.Jobs, err = s.listJobs(ctx, client.JobFilter{Limit: latestJobs}, latestJobs, nil); err != nil {
		return nil, err
	}
	events, err := newestFirst(s.client.ClusterEvents(ctx, false))
	b.Events = first(events, latestEvents)
	return &page{Title: "Cluster", template: "cluster", Body: b}, err
}

func newestFirst(events iter.Seq2[*api.Event, error]) (all []*api.Event, err error) {
	for event, err := range events {
		if err != nil {
			return nil, err
		}
		all = append(all, event)
	}
	slices.Reverse(all)
	return all, nil
}

func first[T any](items []T, most int) []T { return items[:min(len(items), most)] }
