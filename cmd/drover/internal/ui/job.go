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

	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

const jobEvents = 20

type jobBody struct {
	*api.Job
	CanKill          bool
	Retry            retryOffer
	RetryOf, Comment string
	Links            []present.LinkList
	Phases           []phase
	Counters         [][]*api.Counter
	Spec             []present.Fact
	// Gone, if set, says why the job's tasks cannot be read. The fields below are then empty,
	// except that a reduced record still gives Why and Events.
	Gone string

	SampledMs  int64 // when the fields below, except Tasks, were read, if that was a while ago
	Why        *api.ExplainJobResponse
	Events     []*api.Event
	Sample     *coverage
	Timeline   *timeline
	Histograms []histogram
	Slowest    []*attempt
	Tasks      *taskTable
}

// linkedTasks are some failed tasks of a job. Listed means that the job's page can list them all.
type linkedTasks struct {
	present.TaskNames
	Job    string
	Listed bool
}

// Linked is for the template, which can pass only one value to another.
func (b *jobBody) Linked(names present.TaskNames) linkedTasks {
	return linkedTasks{names, b.Id, b.Tasks != nil}
}

// endingsCover reports whether each task of a group has one of the last lines that are shown.
func endingsCover(g *api.FailureGroup) bool {
	var tasks uint32
	for _, e := range g.Endings {
		tasks += e.Tasks
	}
	return tasks == g.Tasks
}

// A phase is the maps of a job, its reduces, or else all its tasks.
type phase struct {
	Name    string
	Counts  *model.Counts
	Percent int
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
	b := &jobBody{Job: job, Phases: phasesOf(job), CanKill: s.owns(job) && !job.State.Finished() && !job.Stopping}

	spec, err := s.client.Spec(ctx, job.Id)
	if err != nil {
		return nil, err
	}
	if b.RetryOf, b.Comment = present.RetryOf(spec), spec.GetControls().GetComment(); spec != nil {
		b.Spec = append(present.Spec(job, spec), present.SpecDetails(spec)...)
	}

	// An error in one call must not cancel the others: a retired job may still have its
	// counters when its tasks are gone.
	var calls errgroup.Group
	sampled := sync.OnceValues(func() (*taskSample, error) { return s.sampleTasks(ctx, job, spec) })
	calls.Go(func() error {
		counters, err := s.client.Counters(ctx, job.Id)
		b.Counters = present.CounterGroups(counters)
		return err
	})
	var related *api.RelatedJobs
	calls.Go(func() (err error) {
		related, err = s.client.Related(ctx, job.Id)
		b.Links = present.Links(spec, related)
		return err
	})
	calls.Go(func() (err error) { b.Tasks, err = s.taskTable(ctx, job, query, sampled); return err })
	calls.Go(func() error {
		found, err := sampled()
		if err == nil {
			b.draw(found)
		}
		return err
	})
	err = calls.Wait()
	if errors.Is(err, client.ErrNotFound) || errors.Is(err, client.ErrOutputLost) {
		b.Gone, err = err.Error(), nil
		if spec != nil {
			s.addWithoutTasks(ctx, b)
		}
	} else if err == nil && s.owns(job) {
		b.Retry = offerRetry(b.Why, spec, related)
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

func (b *jobBody) draw(found *taskSample) {
	b.Why, b.Events, b.Sample = found.why, first(found.events, jobEvents), found.coverage()
	now := time.Now()
	b.SampledMs = found.asOf(now)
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
	return fmt.Sprintf("%s (%s)", clip(60, cmp.Or(job.Name, job.Id)), present.Lower(job.State))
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
