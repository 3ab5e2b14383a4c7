package slurm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/cmd/drover/internal/slurm/queue"
	"github.com/drover/drover/cmd/drover/internal/slurm/syntax"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/client"
)

const scancelOptions = `u/user= me n/name|jobname= t/state= p/partition= w/nodelist= A/account= q/qos= s/signal= b/batch f/full
	M/clusters= Q/quiet v/verbose H/hurry ctld`

func (in *invocation) scancel(ctx context.Context, s syntax.Settings, operands []string) error {
	q, err := jobFilters(s, "state")
	if err != nil {
		return err
	} else if q.IDs, err = syntax.ParseIDs(operands...); err != nil {
		return err
	}
	hasFilter := len(q.Users)+len(q.Names)+len(q.States)+len(q.Partitions)+len(q.Nodes)+len(q.Accounts)+len(q.QOS) > 0
	if len(q.IDs) == 0 && (!hasFilter || len(operands) > 0) {
		return errors.New("No job identification provided: give ids, or a filter such as --me or --name")
	}
	if i := slices.IndexFunc(q.IDs, func(id syntax.ID) bool { return id.Step != "" }); i >= 0 {
		return fmt.Errorf("naming one step is not supported: `scancel --signal=TERM %d` ends all steps of the job", q.IDs[i].Job)
	}
	signal, err := scancelSignal(s)
	if err != nil {
		return err
	}
	if s.Has("name") { // scancel takes one name, which may have commas
		q.Names = []string{s.Get("name")}
	}

	c, err := in.connect(ctx)
	if err != nil {
		return err
	}
	// Only jobs that are named by their ids or users can be others', so that an admin's --name does not reach too far.
	if q.Unfinished = true; len(q.Users)+len(q.IDs) == 0 {
		q.Users = []string{c.Caller}
	}
	rows, err := c.Rows(ctx, q)
	if err != nil {
		return err
	}
	if signal != "" {
		return signalRows(ctx, c, rows, signal)
	}

	// Elements that wait go first, or they would start in the places of those that have run.
	var waiting, rest []func(context.Context) error
	for job := range byJob(rows) {
		if picksAll(job) {
			rest = append(rest, func(ctx context.Context) error { _, err := c.Kill(ctx, job[0].Id); return err })
			continue
		}
		for _, row := range job {
			for index := range row.Elements.All {
				kill := func(ctx context.Context) error { _, err := c.KillTask(ctx, row.Id, index); return err }
				if row.State == queue.Pending {
					waiting = append(waiting, kill)
				} else {
					rest = append(rest, kill)
				}
			}
		}
	}
	slices.Reverse(rest) // a job may wait for the end of an older one
	return errors.Join(change(ctx, waiting), change(ctx, rest))
}

// scancelSignal returns the signal to send, with its target, or "" to cancel.
func scancelSignal(s syntax.Settings) (string, error) {
	if !s.Has("signal") {
		return "", nil
	}
	switch name, err := syntax.ParseSignal(s.Get("signal")); {
	case err != nil, name == "KILL":
		return "", err
	case s.Has("batch"):
		return name + ":" + model.MainProcess, nil
	case s.Has("full"):
		return name + ":" + model.AllProcesses, nil
	case name == "STOP" || name == "TSTP" || name == "URG":
		return "", fmt.Errorf("SIG%s for the steps alone is not supported: add --full, which sends it to all of the job's processes", name)
	default:
		return name + ":" + syntax.StepsTarget, nil
	}
}

func signalRows(ctx context.Context, c queue.Cluster, rows []queue.Row, signal string) error {
	var calls []func(context.Context) error
	for job := range byJob(rows) {
		running := slices.DeleteFunc(slices.Clone(job), func(r queue.Row) bool { return r.State == queue.Pending })
		if len(running) == 0 {
			calls = append(calls, func(context.Context) error {
				return fmt.Errorf("job %s has not started, so it cannot be signalled; leave out --signal to cancel it", job[0].ID())
			})
		}
		for _, row := range running {
			calls = append(calls, func(ctx context.Context) error { _, err := c.Signal(ctx, row.Id, taskOf(row), signal); return err })
		}
	}
	return change(ctx, calls)
}

// taskOf returns the number of an element's task, or nil for a job that is no array.
func taskOf(row queue.Row) *uint64 {
	if row.Elements == nil {
		return nil
	}
	return &row.Elements[0].First
}

// byJob yields the rows of each job in turn.
func byJob(rows []queue.Row) func(yield func([]queue.Row) bool) {
	return func(yield func([]queue.Row) bool) {
		for start, end := 0, 1; start < len(rows); end++ {
			if end == len(rows) || rows[end].Job != rows[start].Job {
				if !yield(rows[start:end]) {
					return
				}
				start = end
			}
		}
	}
}

// picksAll reports whether some unfinished rows of a job are all that it has.
func picksAll(job []queue.Row) bool {
	var picked uint64
	for _, row := range job {
		picked += max(row.Elements.Len(), 1)
	}
	return picked >= uint64(job[0].Counts.GetPending()+job[0].Counts.GetRunning())
}

// change makes several calls at a time, and goes on past a refusal but not past an outage. The calls outlast ctx,
// since a job that cancels or requeues itself gets SIGTERM before it has the answer.
func change(ctx context.Context, calls []func(context.Context) error) error {
	const parallel, reported = 32, 10
	var mu sync.Mutex
	var failures []error
	group, ctx := errgroup.WithContext(context.WithoutCancel(ctx))
	group.SetLimit(parallel)
	for i := 0; i < len(calls) && ctx.Err() == nil; i++ {
		group.Go(func() error {
			err := calls[i](ctx)
			if errors.Is(err, client.ErrNoAnswer) {
				return err
			}
			mu.Lock()
			defer mu.Unlock()
			if err != nil && len(failures) < reported {
				failures = append(failures, err)
			}
			return nil
		})
	}
	outage := group.Wait()
	return errors.Join(append(failures, outage)...)
}
