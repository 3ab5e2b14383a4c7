package queue

import (
	"cmp"
	"context"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/drover/drover/cmd/drover/internal/slurm/batch"
	"github.com/drover/drover/cmd/drover/internal/slurm/syntax"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

// A Cluster is a client, and the Drover user whose key it has.
type Cluster struct {
	*client.Client
	Caller string
}

// A Query picks the rows that pass all its filters. An empty filter lets all through.
type Query struct {
	IDs []syntax.ID
	// Users may be Drover's names or Unix names. The caller's own Unix name and uid stand for the caller.
	Users                                   []string
	Names, Partitions, Nodes, Accounts, QOS []string
	States                                  []State
	// Unfinished leaves out the rows that have ended, and EndedSince the jobs that ended before it.
	Unfinished bool
	EndedSince time.Time
	// Ungrouped gives each element a row.
	Ungrouped bool
	// Accounting gives the states of sacct, in which a job is cancelled before its processes have gone.
	Accounting bool
}

// Rows returns what a query picks, oldest job first. It returns either all of that or an error.
func (c Cluster) Rows(ctx context.Context, q Query) (rows []Row, _ error) {
	unixName := batch.UserName()
	req := &api.SurveyJobsRequest{Users: q.Users, Names: q.Names, Unfinished: q.Unfinished}
	if slices.Contains(q.Users, unixName) || slices.Contains(q.Users, strconv.Itoa(os.Getuid())) {
		req.Users = append(slices.Clip(q.Users), c.Caller)
	}
	if !q.EndedSince.IsZero() {
		req.EndedSinceMs = q.EndedSince.UnixMilli()
	}
	asked := map[uint64][]syntax.ID{}
	for _, id := range q.IDs {
		if asked[id.Job] = append(asked[id.Job], id); len(asked[id.Job]) == 1 {
			req.Jobs = append(req.Jobs, id.Name())
		}
	}
	surveys, err := c.Survey(ctx, req)
	if err != nil {
		return nil, err
	}

	rows = make([]Row, 0, len(surveys))
	for _, survey := range slices.Backward(surveys) {
		id, err := model.ParseJobID(survey.Job.Id)
		if err != nil {
			return nil, err
		}
		job := &Job{Job: survey.Job, Spec: survey.Spec, Number: id.Number(), Owner: cmp.Or(survey.Account, survey.Job.User), awaits: survey.Awaits}
		if job.Description, job.IsBatch = batch.Describe(survey.Spec); job.User == c.Caller {
			job.Owner = unixName
		}
		for _, row := range job.rows(survey.Spans) {
			if q.Accounting {
				row = row.accounted()
			}
			if q.passes(row) {
				rows = q.appendAsked(rows, row, asked[job.Number])
			}
		}
	}
	return rows, nil
}

// rows returns a row for each task that has had an attempt, and then one for each state of the others.
func (j *Job) rows(spans []*api.TaskSpan) (rows []Row) {
	if j.Spec == nil {
		return []Row{j.row(j.State, nil, "")}
	}
	all := syntax.Indexes(j.Spec.Ranges)
	if total := j.Counts.Total(); len(all) == 0 && total > 1 {
		all = syntax.Indexes{{First: 1, Last: uint64(total), Step: 1}}
	}
	var groups []Row
	for _, span := range spans {
		row := j.row(span.State, span.Attempt, span.Host)
		row.Elements = all.Slice(uint64(span.First), uint64(span.Count))
		if row.grouped = len(all) > 0 && span.Attempt == nil; !row.grouped {
			rows = append(rows, row)
		} else if i := slices.IndexFunc(groups, func(g Row) bool { return g.State == row.State }); i >= 0 {
			groups[i].Elements = append(groups[i].Elements, row.Elements...)
		} else {
			groups = append(groups, row)
		}
	}
	return append(rows, groups...)
}

func (q *Query) passes(r Row) bool {
	among := func(list []string, value string) bool { return len(list) == 0 || slices.Contains(list, value) }
	return (len(q.States) == 0 || slices.Contains(q.States, r.State)) && (len(q.Partitions) == 0 || among(q.Partitions, r.Partition())) &&
		among(q.Nodes, r.Node) && among(q.Accounts, r.Account) && among(q.QOS, r.QOS)
}

// appendAsked appends as much of a row as some ids name, or all of it if there are none. Elements that are named get
// a row each, since clients expect the ids that they have asked for.
func (q *Query) appendAsked(rows []Row, row Row, ids []syntax.ID) []Row {
	whole := len(ids) == 0 || slices.ContainsFunc(ids, func(id syntax.ID) bool { return id.Elements == nil })
	if whole && (!row.grouped || !q.Ungrouped) || row.Spec == nil {
		return append(rows, row)
	}
	for index := range row.Elements.All {
		if whole || slices.ContainsFunc(ids, func(id syntax.ID) bool { return id.Elements.Has(index) }) {
			element := row
			element.Elements, element.grouped = syntax.Indexes{}.With(index), false
			rows = append(rows, element)
		}
	}
	return rows
}
