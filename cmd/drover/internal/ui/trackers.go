package ui

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/node/api"
)

// listedAttempts is how many of a tracker's attempts its page shows, the oldest first.
const listedAttempts = 200

type trackersBody struct {
	*api.StatusResponse
	Racks []*rack
	Admin bool
}

type rack struct {
	Name string
	// Trackers are in the order of their hosts.
	Trackers    []rackedTracker
	Hosts       int
	Used, Slots uint32
}

type rackedTracker struct {
	*api.Tracker
	FirstOnHost bool
}

func (s *Server) trackersPage(ctx context.Context, _ *http.Request, status *api.StatusResponse) (*page, error) {
	trackers, err := s.client.Trackers(ctx)
	slices.SortFunc(trackers, func(a, b *api.Tracker) int {
		return cmp.Or(byName(a.Rack, b.Rack), byName(a.Host, b.Host), byName(a.Name, b.Name))
	})
	b := &trackersBody{StatusResponse: status, Admin: s.isAdmin()}
	for i, t := range trackers {
		if i == 0 || t.Rack != trackers[i-1].Rack {
			b.Racks = append(b.Racks, &rack{Name: t.Rack})
		}
		r := b.Racks[len(b.Racks)-1]
		firstOnHost := len(r.Trackers) == 0 || t.Host != trackers[i-1].Host
		if firstOnHost {
			r.Hosts++
		}
		r.Trackers, r.Used, r.Slots = append(r.Trackers, rackedTracker{t, firstOnHost}), r.Used+present.UsedSlots(t), r.Slots+t.Slots
	}
	return &page{Title: "Trackers", template: "trackers", Body: b}, err
}

type trackerBody struct {
	*api.Tracker
	Running   []*api.RunningAttempt
	More      int
	Admin     bool
	Resources []present.Fact
}

func (s *Server) trackerPage(ctx context.Context, r *http.Request, _ *api.StatusResponse) (*page, error) {
	detail, err := s.client.Tracker(ctx, r.PathValue("tracker"))
	if err != nil {
		return nil, err
	}
	slices.SortStableFunc(detail.Attempts, func(a, b *api.RunningAttempt) int { return cmp.Compare(a.AssignedMs, b.AssignedMs) })
	slots, memory, gpus := present.TrackerUse(detail.Tracker, " in use, of ")
	resources := []present.Fact{{"Slots", slots}, {"Memory", memory}, {"GPUs", gpus}, {"Labels", strings.Join(detail.Tracker.Labels, ", ")}}
	b := &trackerBody{detail.Tracker, first(detail.Attempts, listedAttempts), max(len(detail.Attempts)-listedAttempts, 0), s.isAdmin(), resources}
	return &page{Title: "Tracker " + b.Name, template: "tracker", Body: b}, nil
}
