package schedulecmd

import (
	"time"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/node/api"
)

// These types are what --json prints. Scripts depend on them: fields may be added, never changed.

type scheduleJSON struct {
	Name    string `json:"name"`
	User    string `json:"user"`
	Cron    string `json:"cron"`
	Zone    string `json:"zone"`
	Overlap string `json:"overlap"`
	State   string `json:"state"`
	Paused  bool   `json:"paused"`
	// Reason is why it is paused or postponed.
	Reason       string     `json:"reason"`
	Added        *time.Time `json:"added"`
	Next         *time.Time `json:"next"`
	Fired        uint64     `json:"fired"`
	Skipped      uint64     `json:"skipped"`
	LastJob      string     `json:"last_job"`
	LastJobState string     `json:"last_job_state"`
}

func newScheduleJSON(s *api.Schedule) scheduleJSON {
	return scheduleJSON{
		Name: s.Name, User: s.User, Cron: s.Timetable.GetCron(), Zone: s.Timetable.GetZone(), Overlap: present.Overlap(s),
		State: present.ScheduleState(s), Paused: s.Paused != "", Reason: present.Join("; ", s.Paused, s.Postponed),
		Added: base.JSONTime(s.AddedMs), Next: base.JSONTime(s.NextMs), Fired: s.Fired, Skipped: s.Skipped,
		LastJob: s.LastJob.GetId(), LastJobState: present.LastJobState(s),
	}
}

type detailJSON struct {
	scheduleJSON
	Why            []string         `json:"why"`
	UnfinishedJobs []string         `json:"unfinished_jobs"`
	Events         []base.EventJSON `json:"events"`
	Command        []string         `json:"command"`
	Shell          bool             `json:"shell"`
	Job            *base.SpecJSON   `json:"job"`
}

func newDetailJSON(d *api.GetScheduleResponse) detailJSON {
	return detailJSON{
		scheduleJSON: newScheduleJSON(d.Schedule), Why: append([]string{}, d.Obstacles...), UnfinishedJobs: append([]string{}, d.UnfinishedJobs...),
		Events: present.Each(d.Events, base.NewEventJSON), Command: present.Each(d.Spec.GetCommand(), func(arg []byte) string { return string(arg) }), Shell: d.Spec.GetShell(),
		Job: base.NewSpecJSON(d.Spec),
	}
}

type runJSON struct {
	ID string `json:"id"`
	// Existed means that the job had the --idempotency-key already.
	Existed bool `json:"existed"`
}
