package ui

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// The parameter "since" is a duration, or allUsage.
const defaultUsagePeriod, allUsage = "7d", "all"

type usageBody struct {
	Tabs    []tab
	SinceMs int64
	// Users has the one with the most slot time first.
	Users []*api.UserUsage
	Total *api.UserUsage
	// Keys are the users who have a key, which only an admin may list.
	Keys []*api.User
}

func (s *Server) usagePage(ctx context.Context, r *http.Request, _ *api.StatusResponse) (*page, error) {
	var since time.Time
	period := cmp.Or(r.FormValue("since"), defaultUsagePeriod)
	if ago, err := model.ParseDuration(period); err == nil && ago > 0 {
		since = time.Now().Add(-ago)
	} else if period != allUsage {
		return nil, badRequest("since=%.40q is not a period; give one such as 12h or 30d, or %s", period, allUsage)
	}
	usage, err := s.client.Usage(ctx, since, "")
	if err != nil {
		return nil, err
	}

	b := &usageBody{SinceMs: usage.SinceMs, Users: usage.Users, Total: new(api.UserUsage)}
	b.Tabs = present.Each([]string{"1h", "1d", defaultUsagePeriod, "30d", "365d", allUsage}, func(p string) tab { return tab{p, "/usage?since=" + p, p == period} })
	slices.SortStableFunc(b.Users, func(a, b *api.UserUsage) int { return cmp.Compare(b.SlotSeconds, a.SlotSeconds) })
	for _, u := range b.Users {
		b.Total.Jobs += u.Jobs
		b.Total.SlotSeconds += u.SlotSeconds
		b.Total.CpuSeconds += u.CpuSeconds
		b.Total.GpuSeconds += u.GpuSeconds
	}
	if s.isAdmin() {
		b.Keys, err = s.client.Users(ctx)
	}
	return &page{Title: "Usage", template: "usage", Body: b}, err
}

// Share gives a user's part of all slot time, in percent.
func (b *usageBody) Share(u *api.UserUsage) float64 {
	return 100 * u.SlotSeconds / cmp.Or(b.Total.SlotSeconds, 1)
}
