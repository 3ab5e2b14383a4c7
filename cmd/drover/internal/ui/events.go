package ui

import (
	"cmp"
	"context"
	"iter"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/drover/drover/node/api"
)

const eventsPerPage = 100

// eventTabs are the values of the parameter "show". The first picks every event.
var eventTabs = []string{"", "notable", "routine"}

// An eventSearch is the query of the list of the cluster's events.
type eventSearch struct{ Show, Kind, Tracker, Text, Before string }

func (q eventSearch) url() string {
	return withQuery("/events", url.Values{"show": {q.Show}, "kind": {q.Kind}, "tracker": {q.Tracker}, "q": {q.Text}, "before": {q.Before}})
}

func (q eventSearch) matches(e *api.Event) bool {
	return (q.Show == "" || e.Routine == (q.Show == "routine")) && (q.Kind == "" || q.Kind == e.Kind) && (q.Tracker == "" || q.Tracker == e.Tracker) &&
		strings.Contains(strings.ToLower(e.Message+" "+e.By), strings.ToLower(q.Text))
}

type eventsBody struct {
	eventSearch
	Tabs []tab
	// Kinds are those of all the events that the cluster keeps, and the one that is searched for.
	Kinds         []string
	Events        []*api.Event
	Newest, Older string
}

func (s *Server) eventsPage(ctx context.Context, r *http.Request, _ *api.StatusResponse) (*page, error) {
	q := eventSearch{r.FormValue("show"), r.FormValue("kind"), strings.TrimSpace(r.FormValue("tracker")), strings.TrimSpace(r.FormValue("q")), r.FormValue("before")}
	if !slices.Contains(eventTabs, q.Show) {
		return nil, badRequest("show=%.40q is not a choice; give %s", q.Show, strings.Join(eventTabs[1:], " or "))
	}
	before, err := strconv.ParseUint(cmp.Or(q.Before, "0"), 10, 64)
	if err != nil {
		return nil, badRequest("before=%.40q is not an event's number; start again from the list of events", q.Before)
	}
	events, err := newestFirst(s.client.ClusterEvents(ctx, false))
	if err != nil {
		return nil, err
	}

	b := &eventsBody{eventSearch: q, Kinds: []string{q.Kind}}
	for _, e := range events {
		if b.Kinds = append(b.Kinds, e.Kind); q.matches(e) && (before == 0 || e.Seq < before) {
			b.Events = append(b.Events, e)
		}
	}
	slices.Sort(b.Kinds)
	b.Kinds = slices.Compact(b.Kinds)
	for _, show := range eventTabs {
		b.Tabs = append(b.Tabs, tab{show, eventSearch{show, q.Kind, q.Tracker, q.Text, ""}.url(), show == q.Show})
	}
	if q.Before = ""; before > 0 {
		b.Newest = q.url()
	}
	if len(b.Events) > eventsPerPage {
		q.Before = strconv.FormatUint(b.Events[eventsPerPage-1].Seq, 10)
		b.Events, b.Older = b.Events[:eventsPerPage], q.url()
	}
	return &page{Title: "Events", template: "events", Body: b}, nil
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
