package ui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
	"github.com/drover/drover/node/launch"
)

const jobEvents = 20

type jobBody struct {
	*api.Job
	CanKill, CanRetry bool
	RetryOf           string
	Phases            []phase
	Counters          []counterGroup
	Spec              []fact
	// Gone, if set, is why the job's tasks cannot be had, and so none of what follows but
	// for the Why and Events of a reduced record.
	Gone string

	SurveyedMs int64 // if what follows, but for Tasks, is older than the page
	Why        *api.ExplainJobResponse
	Events     []*api.Event
	Sample     *coverage
	Timeline   *timeline
	Histograms []histogram
	Slowest    []*attempt
	Tasks      *taskTable
}

// A phase is the maps of a job, its reduces, or else all its tasks.
type phase struct {
	Name    string
	Counts  *model.Counts
	Percent int
}

type counterGroup struct {
	Name     string
	Counters []*api.Counter
}

func (s *Server) jobPage(ctx context.Context, r *http.Request, _ *api.StatusResponse) (*page, error) {
	query, err := parseTaskQuery(r)
	if err != nil {
		return nil, err
	}
	job, err := s.job(ctx, r)
	if err != nil {
		return nil, err
	}
	b := &jobBody{Job: job, Phases: phasesOf(job), CanKill: s.owns(job) && !job.State.Finished(), CanRetry: s.owns(job) && launch.Retriable(job)}

	spec, err := s.client.Spec(ctx, job.Id)
	if err != nil {
		return nil, err
	}
	b.Spec = describeSpec(spec)
	if of := spec.GetRetry().GetOf(); of != 0 {
		b.RetryOf = model.JobID(of).String()
	}

	// One failure must not cut the others short: the counters outlast the tasks.
	var calls errgroup.Group
	surveyed := sync.OnceValues(func() (*survey, error) { return s.survey(ctx, job, spec) })
	calls.Go(func() error {
		counters, err := s.client.Counters(ctx, job.Id)
		b.Counters = groupCounters(counters)
		return err
	})
	calls.Go(func() (err error) { b.Tasks, err = s.taskTable(ctx, job, query, surveyed); return err })
	calls.Go(func() error {
		found, err := surveyed()
		if err == nil {
			b.draw(found)
		}
		return err
	})
	err = calls.Wait()
	if errors.Is(err, client.ErrNotFound) || errors.Is(err, client.ErrOutputLost) {
		b.Gone, b.CanRetry, err = err.Error(), false, nil
		if spec != nil {
			s.addWithoutTasks(ctx, b)
		}
	}
	return &page{Title: titleOf(job), template: "job", Body: b}, err
}

// addWithoutTasks adds the failures and events of a job whose tasks cannot be listed, as far
// as its record has them. The page says already that something is missing.
func (s *Server) addWithoutTasks(ctx context.Context, b *jobBody) {
	b.Tasks = nil
	b.Why, _ = s.client.Explain(ctx, b.Id)
	events, _ := newestFirst(s.client.JobEvents(ctx, b.Id, false))
	b.Events = first(events, jobEvents)
}

func (b *jobBody) draw(found *survey) {
	b.Why, b.Events, b.Sample = found.why, first(found.events, jobEvents), found.coverage()
	now := time.Now()
	b.SurveyedMs = found.asOf(now)
	attempts := found.attempts(now)
	b.Timeline, b.Histograms, b.Slowest = drawTimeline(b.Id, attempts, found.gaps), drawHistograms(attempts), slowest(attempts)
}

// job returns the job that a request's path names.
func (s *Server) job(ctx context.Context, r *http.Request) (*api.Job, error) {
	if _, err := model.ParseJobID(r.PathValue("job")); err != nil {
		return nil, notFound("%.300v", err)
	}
	return s.client.Job(ctx, r.PathValue("job"))
}

func titleOf(job *api.Job) string {
	return fmt.Sprintf("%s (%s)", clip(60, cmp.Or(job.Name, job.Id)), lower(job.State))
}

func phasesOf(job *api.Job) []phase {
	if job.Maps == nil {
		return []phase{{"Tasks", job.Counts, int(share(job.Counts.GetSucceeded()+job.Counts.GetFailed(), job.Counts.Total()))}}
	}
	describe := func(name string, p *api.Phase) phase {
		return phase{name, p.Counts, int(math.Floor(float64(100 * p.Done)))}
	}
	if job.Reduces.GetCounts().Total() == 0 {
		return []phase{describe("Maps", job.Maps)}
	}
	return []phase{describe("Maps", job.Maps), describe("Reduces", job.Reduces)}
}

// groupCounters takes counters in the order of their groups.
func groupCounters(counters []*api.Counter) (groups []counterGroup) {
	for _, c := range counters {
		if len(groups) == 0 || groups[len(groups)-1].Name != c.Group {
			groups = append(groups, counterGroup{Name: c.Group})
		}
		last := &groups[len(groups)-1]
		last.Counters = append(last.Counters, c)
	}
	return groups
}
