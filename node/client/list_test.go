package client_test

import (
	"sync/atomic"
	"testing"

	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

func TestJobsStopsAtItsLimit(t *testing.T) {
	pages := map[string]*api.ListJobsResponse{
		"job_202612251200_0006": {Jobs: []*api.Job{{Id: "d"}}, NextPageToken: "x"},
		"x":                     {NextPageToken: "y"},
		"y":                     {Jobs: []*api.Job{{Id: "c"}, {Id: "b"}}, NextPageToken: "z"},
	}
	c := (&jobtracker{listJobs: func(req *api.ListJobsRequest) (*api.ListJobsResponse, error) {
		if pages[req.PageToken] == nil || !req.All || req.PageSize != 2 {
			t.Errorf("unexpected request %v", req)
			return &api.ListJobsResponse{}, nil
		}
		return pages[req.PageToken], nil
	}}).dial(t, client.Config{})

	var got string
	for job, err := range c.Jobs(t.Context(), client.JobFilter{Before: jobID, Limit: 2}) {
		must(t, err)
		got += job.Id
	}
	if got != "dc" {
		t.Errorf("got jobs %q", got)
	}
}

func TestFollowedEventsStayWithTheirJobThroughAnOutage(t *testing.T) {
	var calls atomic.Int32
	c := (&jobtracker{jobEvents: func(req *api.ListJobEventsRequest) (*api.ListEventsResponse, error) {
		switch {
		case req.After == 0:
			return &api.ListEventsResponse{Job: jobID, Events: []*api.Event{{Seq: 3, Kind: "a"}, {Seq: 8, Kind: "b"}}}, nil
		case req.After != 8 || req.Job != jobID:
			t.Errorf("unexpected request %v", req)
		case calls.Add(1) == 1:
			return &api.ListEventsResponse{Job: jobID}, nil
		case calls.Load() < 4:
			return nil, errNoLeader
		}
		return &api.ListEventsResponse{Job: jobID, Events: []*api.Event{{Seq: 20, Kind: "c"}}, Ended: true}, nil
	}}).dial(t, client.Config{})

	var got string
	for event, err := range c.JobEvents(t.Context(), "7", true) {
		must(t, err)
		got += event.Kind
	}
	if got != "abc" {
		t.Errorf("got events %q", got)
	}
}
