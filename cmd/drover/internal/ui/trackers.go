package ui

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// listedAttempts is how many of a tracker's attempts its page shows, the oldest first.
const listedAttempts = 200

type trackersBody struct {
	*api.StatusResponse
	Racks []*rack
	Admin bool
	// Absent are the drained trackers that are neither registered nor lost.
	Absent []string
	// Outdated is how many trackers run an older release.
	Outdated         uint32
	NeverHadTrackers bool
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
	b.Absent = slices.DeleteFunc(slices.Clone(status.AbsentDrained), func(name string) bool {
		return slices.ContainsFunc(trackers, func(t *api.Tracker) bool { return t.Name == name })
	})
	for i, t := range trackers {
		if i == 0 || t.Rack != trackers[i-1].Rack {
			b.Racks = append(b.Racks, &rack{Name: t.Rack})
		}
		r := b.Racks[len(b.Racks)-1]
		firstOnHost := len(r.Trackers) == 0 || t.Host != trackers[i-1].Host
		if isOlder(t.Format) && !t.Lost() {
			b.Outdated++
		}
		if firstOnHost {
			r.Hosts++
		}
		r.Trackers, r.Used, r.Slots = append(r.Trackers, rackedTracker{t, firstOnHost}), r.Used+present.UsedSlots(t), r.Slots+t.Slots
	}
	if err == nil && len(trackers) == 0 {
		var events []*api.Event
		events, err = newestFirst(s.client.ClusterEvents(ctx, false))
		b.NeverHadTrackers = neverHadTrackers(status, events)
	}
	return &page{Title: "Trackers", template: "trackers", Body: b}, err
}

// neverHadTrackers reports whether neither a cluster's status nor its events tell of any tracker.
func neverHadTrackers(s *api.StatusResponse, events []*api.Event) bool {
	return s.Trackers+s.LostTrackers == 0 && len(s.AbsentDrained) == 0 && !slices.ContainsFunc(events, func(e *api.Event) bool { return e.Tracker != "" })
}

// isOlder reports whether a daemon's newest format, which is 0 if it is unknown, is that of an earlier release.
func isOlder(format uint32) bool { return format != 0 && format < model.Format }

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
	t := detail.Tracker
	slots, memory, gpus := present.TrackerUse(t, " in use, of ")
	resources := []present.Fact{
		{"Slots", slots},
		{"Queued", present.When(t.QueuedAttempts > 0, present.Plural(t.QueuedAttempts, "attempt"))},
		{"Memory", memory},
		{"GPUs", gpus},
		{"Labels", strings.Join(t.Labels, ", ")},
		{"Tasks run as", present.TaskIdentity(t)},
		{"Limits held by", present.TrackerLimits(t)},
		{"Last heartbeat", present.When(!t.Lost(), ago(t.SilentMs))},
		{"Recent faults", present.When(!t.Lost(), count(t.Faults))},
		{"Address", t.Address},
		{"Version", t.Version},
		{"Key expires", clock(t.KeyExpiresMs)},
	}
	b := &trackerBody{t, first(detail.Attempts, listedAttempts), max(len(detail.Attempts)-listedAttempts, 0), s.isAdmin(), resources}
	return &page{Title: "Tracker " + b.Name, template: "tracker", Body: b}, nil
}
