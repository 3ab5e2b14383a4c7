package slurm

import (
	"context"
	"errors"
	"fmt"
	"slices"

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
	if signal == "KILL" {
		if err := removeGrace(ctx, c, rows); err != nil {
			return err
		}
	} else if signal != "" {
		return signalRows(ctx, c, rows, signal)
	}

	return cancelRows(ctx, c, rows)
}

// removeGrace has a cancel send SIGKILL at once. The grace is a whole job's, so it stays if some elements go on.
func removeGrace(ctx context.Context, c queue.Cluster, rows []queue.Row) error {
	var calls []call
	for job := range byJob(rows) {
		if picksAll(job) && job[0].Counts.GetRunning() > 0 {
			calls = append(calls, func(ctx context.Context) error {
				_, err := c.Update(ctx, job[0].Id, &model.Controls{KillGraceMs: new(int64(0))})
				if errors.Is(err, client.ErrRefused) {
					return nil // it has just ended, or else the cancel is refused too
				}
				return err
			})
		}
	}
	return change(ctx, calls)
}

// cancelRows cancels in rounds, so that nothing that is to be cancelled starts in the place of what has been. First
// come the jobs that wait for others, one by one and newest first. Then comes all else that waits, and then what runs.
func cancelRows(ctx context.Context, c queue.Cluster, rows []queue.Row) error {
	var dependents, waiting, running []call
	add := func(kill call, waits bool) {
		if waits {
			waiting = append(waiting, kill)
		} else {
			running = append(running, kill)
		}
	}
	for job := range byJob(rows) {
		switch kill := func(ctx context.Context) error { _, err := c.Kill(ctx, job[0].Id); return err }; {
		case !picksAll(job):
			for _, row := range job {
				for index := range row.Elements.All {
					add(func(ctx context.Context) error { _, err := c.KillTask(ctx, row.Id, index); return err }, row.State == queue.Pending)
				}
			}
		case job[0].Dependency() != "":
			dependents = append(dependents, kill)
		default:
			add(kill, job[0].Counts.GetPending() > 0)
		}
	}
	slices.Reverse(dependents)
	err := changeAtMost(ctx, 1, dependents)
	for _, round := range [][]call{waiting, running} {
		if !errors.Is(err, client.ErrNoAnswer) {
			err = errors.Join(err, change(ctx, round))
		}
	}
	return err
}

// scancelSignal returns the signal to send, with its target. "" and "KILL" mean to cancel.
func scancelSignal(s syntax.Settings) (string, error) {
	if !s.Has("signal") {
		return "", nil
	}
	switch name, err := syntax.ParseSignal(s.Get("signal")); {
	case err != nil, name == "KILL":
		return name, err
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
	var calls []call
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
