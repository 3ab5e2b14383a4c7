package ui

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

const (
	tasksPerPage = 25
	// searchTime is how long a page looks for tasks in a state, before it offers to go on.
	searchTime = 400 * time.Millisecond
	// longestTrail is how many earlier pages of the tasks in a state a URL remembers.
	longestTrail = 100
)

// taskTabs are the values of the parameter "state". The first picks every task.
var taskTabs = []string{"", "running", "pending", "succeeded", "failed", "killed"}

// A taskQuery picks a page of a job's tasks.
type taskQuery struct {
	state string
	from  uint32 // an index
	// trail has the from of each earlier page, since the cluster searches for tasks in a state only forwards.
	trail []uint32
}

func parseTaskQuery(r *http.Request) (taskQuery, error) {
	q := taskQuery{state: r.FormValue("state")}
	if !slices.Contains(taskTabs, q.state) {
		return q, badRequest("%.40q is not a state; give one of %s", q.state, strings.Join(taskTabs[1:], ", "))
	}
	for text := range strings.FieldsSeq(r.FormValue("trail") + " " + cmp.Or(strings.TrimSpace(r.FormValue("from")), "0")) {
		position, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return q, badRequest("%.40q is not a task's position; give a number from 0", text)
		}
		q.trail = append(q.trail, uint32(position))
	}
	return q.previous(), nil
}

// next returns the query for the following page, which starts at from.
func (q taskQuery) next(from uint32) taskQuery {
	if q.state == "" {
		return taskQuery{from: from}
	}
	trail := append(slices.Clip(q.trail), q.from)
	return taskQuery{q.state, from, trail[max(0, len(trail)-longestTrail):]}
}

// previous returns the query for the last page of the trail, which must not be empty.
func (q taskQuery) previous() taskQuery {
	last := len(q.trail) - 1
	return taskQuery{q.state, q.trail[last], q.trail[:last]}
}

func (q taskQuery) url(job string) string {
	query := url.Values{"state": {q.state}, "trail": {strings.Trim(fmt.Sprint(q.trail), "[]")}}
	if q.from > 0 {
		query.Set("from", strconv.Itoa(int(q.from)))
	}
	return withQuery(jobURL(job), query) + "#tasks"
}

// A taskTable is one page of a job's tasks, with the URLs of the other pages.
type taskTable struct {
	Tabs                        []tab
	Rows                        []*api.Task
	First, Previous, Next, Last string
	// Items means that some task has an item that says more than its name.
	Items bool
	// Searched, if set, is how many tasks had been looked at when the time was up.
	Searched uint32
}

func (s *Server) taskTable(ctx context.Context, job *api.Job, q taskQuery, sampled func() (*taskSample, error)) (*taskTable, error) {
	t, total := new(taskTable), job.Counts.Total()
	for _, state := range taskTabs {
		label, n := cmp.Or(state, "all"), total
		if state != "" {
			n = job.Counts.Of(stateNamed(state))
		}
		if n > 0 || state == q.state {
			t.Tabs = append(t.Tabs, tab{label + " " + count(n), taskQuery{state: state}.url(job.Id), state == q.state})
		}
	}

	var states []model.State
	next := q.from
	if q.state != "" {
		states = []model.State{stateNamed(q.state)}
	}
	if q.state == "running" || q.state == "failed" { // which may be few, and far into a large job
		v, err := sampled()
		if err != nil {
			return nil, err
		}
		next = max(next, v.firstIn(states[0], job.Counts))
	}
	var tasks []*api.Task
	for began := time.Now(); next < total && len(tasks) <= tasksPerPage; {
		if time.Since(began) > searchTime {
			t.Searched = next
			break
		}
		page, err := s.client.TaskPage(ctx, job.Id, next, uint32(tasksPerPage+1-len(tasks)), states...)
		if err != nil {
			return nil, err
		}
		if tasks, next = append(tasks, page.Tasks...), page.Next; states != nil && len(tasks) >= int(page.Job.Counts.Of(states[0])) {
			next = total // there are no more to find
		}
	}
	if len(tasks) > tasksPerPage {
		tasks, next = tasks[:tasksPerPage], tasks[tasksPerPage].Index
	}
	t.Rows, t.Items = tasks, slices.ContainsFunc(tasks, hasItem)

	link := func(there bool, to taskQuery) string { return present.When(there, to.url(job.Id)) }
	t.First, t.Next = link(q.from > 0, taskQuery{state: q.state}), link(next < total, q.next(next))
	switch {
	case states == nil:
		t.Previous = link(q.from > 0, taskQuery{from: q.from - min(q.from, tasksPerPage)})
		t.Last = link(next < total, taskQuery{from: (total - 1) / tasksPerPage * tasksPerPage})
	case len(q.trail) > 0:
		t.Previous = q.previous().url(job.Id)
	case q.from > 0:
		v, err := sampled()
		if err != nil {
			return nil, err
		}
		t.Previous = taskQuery{state: q.state, from: v.pageBefore(q.from, states[0])}.url(job.Id)
	}
	return t, nil
}

// pageBefore returns where to start the page of tasks in a state that precedes an index. If the sample
// lacks some of those tasks, that page overlaps the next, so that none is skipped.
func (v *taskSample) pageBefore(index uint32, state model.State) uint32 {
	known := v.indexesIn(state)
	if len(known) < int(v.job.Counts.Of(state)) {
		return index - min(index, tasksPerPage)
	}
	if before, _ := slices.BinarySearch(known, index); before > tasksPerPage {
		return known[before-tasksPerPage]
	}
	return 0
}

// indexesIn returns those of the sample's tasks that are in a state, in order.
func (v *taskSample) indexesIn(state model.State) (indexes []uint32) {
	for _, task := range v.tasks {
		if task.State == state {
			indexes = append(indexes, task.Index)
		}
	}
	slices.Sort(indexes)
	return indexes
}

// firstIn returns an index below which no task is in a state, given the job's present counts.
func (v *taskSample) firstIn(state model.State, now *model.Counts) uint32 {
	if state == model.State_FAILED && now.Failed != v.job.Counts.Failed { // one that failed since may be anywhere
		return 0
	}
	known := v.indexesIn(state)
	hasFirst := len(known) >= int(v.job.Counts.Of(state)) || state == model.State_FAILED && v.why.Ungrouped == 0
	if len(known) == 0 || !hasFirst {
		return 0
	}
	return known[0]
}

// stateOf gives, for example, "running", "killed" or "skipped".
func stateOf(task *api.Task) string {
	return cmp.Or(present.When(len(task.SkippedFor) > 0, "skipped"), present.Lower(task.State))
}

func hasItem(task *api.Task) bool { return len(task.Item) > 0 && string(task.Item) != task.Name }
