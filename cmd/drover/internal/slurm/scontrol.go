package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/cmd/drover/internal/slurm/batch"
	"github.com/drover/drover/cmd/drover/internal/slurm/queue"
	"github.com/drover/drover/cmd/drover/internal/slurm/syntax"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/client"
)

const (
	scontrolOptions  = `o/oneliner d/details a/all M/clusters= Q/quiet v/verbose`
	scontrolCommands = `COMMAND
  show job [JOB] | show hostnames [LIST] | show hostlist NAMES | show config | ping
  hold JOB... | release JOB... | requeue JOB...
  update JobId=JOB [TimeLimit=TIME] [Comment=TEXT] [ArrayTaskThrottle=N]`
)

func (in *invocation) scontrol(ctx context.Context, s syntax.Settings, words []string) error {
	if len(words) == 0 {
		return errors.New("the interactive mode is not supported; write scontrol " + scontrolCommands)
	}
	switch verb, args := strings.ToLower(words[0]), words[1:]; {
	case verb == "show" && len(args) > 0:
		what, value, _ := strings.Cut(args[0], "=")
		return in.show(ctx, strings.ToLower(what), strings.Trim(strings.Join(append([]string{value}, args[1:]...), ","), ","), s.Has("oneliner"))
	case verb == "hold", verb == "uhold", verb == "release":
		return in.control(ctx, args, func(queue.Row) (*model.Controls, error) { return &model.Controls{Held: new(verb != "release")}, nil })
	case verb == "requeue":
		return in.requeue(ctx, args)
	case verb == "update":
		return in.update(ctx, args)
	case verb == "ping":
		c, err := in.connect(ctx)
		if err == nil {
			_, err = c.Settings(ctx) // only a leader answers this
		}
		if err == nil {
			in.printf("Slurmctld(primary) at %s is UP\n", syntax.Cluster)
		}
		return err
	default:
		return fmt.Errorf("%.60q is not supported; write scontrol %s", strings.Join(words, " "), scontrolCommands)
	}
}

func (in *invocation) show(ctx context.Context, what, value string, oneLine bool) error {
	switch what {
	case "job", "jobs", "jobid":
		return in.showJobs(ctx, value, oneLine)
	case "hostname", "hostnames", "hostlist", "hostlistsorted":
		hosts, err := syntax.ExpandHosts(cmp.Or(value, os.Getenv("SLURM_JOB_NODELIST")))
		if err != nil {
			return err
		} else if len(hosts) == 0 {
			return errors.New("the host list is empty: give one, or call this inside a job")
		}
		if what == "hostlistsorted" {
			slices.SortFunc(hosts, syntax.CompareHosts)
		}
		if strings.HasPrefix(what, "hostlist") {
			hosts = []string{syntax.CompressHosts(hosts)}
		}
		in.printf("%s\n", strings.Join(hosts, "\n"))
		return nil
	case "config":
		in.printf("Configuration data as of %s\n", syntax.Moment(time.Now(), ""))
		for _, setting := range [][2]any{
			{"ClusterName", syntax.Cluster}, {"JobFileAppend", 0}, {"JobRequeue", 1}, {"KillWait", fmt.Sprint(batch.KillGrace.Seconds(), " sec")},
			{"MaxArraySize", syntax.ArraySize}, {"MinJobAge", fmt.Sprint(minJobAge.Seconds(), " sec")}, {"MpiDefault", "none"}, {"SLURM_VERSION", slurmVersion},
		} {
			in.printf("%-23s = %v\n", setting[0], setting[1])
		}
		return nil
	default:
		return fmt.Errorf("`show %.60s` is not supported: sinfo shows nodes and partitions; or write scontrol %s", what, scontrolCommands)
	}
}

// explainUnknown puts the error for a job that does not exist in Slurm's words.
func explainUnknown(id syntax.ID, err error) error {
	if errors.Is(err, client.ErrNotFound) {
		return fmt.Errorf("%w: there is no job %d, or it lacks that element; `sacct` lists yours", errUnknownJob, id.Job)
	}
	return err
}

// namedRows returns the rows of the jobs that some arguments name, all of which must exist.
func (in *invocation) namedRows(ctx context.Context, args []string) (c queue.Cluster, rows []queue.Row, _ error) {
	for i, arg := range args {
		if key, value, _ := strings.Cut(arg, "="); strings.EqualFold(key, "jobid") || strings.EqualFold(key, "job") {
			args[i] = value
		}
	}
	ids, err := syntax.ParseIDs(args...)
	if err != nil {
		return c, nil, err
	} else if len(ids) == 0 {
		return c, nil, errors.New("no job is named: give its id")
	}
	if c, err = in.connect(ctx); err != nil {
		return c, nil, err
	}
	if rows, err = c.Rows(ctx, queue.Query{IDs: ids}); err != nil {
		return c, nil, err
	}
	for _, id := range ids {
		if !slices.ContainsFunc(rows, func(r queue.Row) bool { return r.Number == id.Job }) {
			return c, nil, explainUnknown(id, client.ErrNotFound)
		}
	}
	return c, rows, nil
}

// control changes the controls of the jobs that some arguments name. They hold for all elements of an array.
func (in *invocation) control(ctx context.Context, args []string, controls func(queue.Row) (*model.Controls, error)) error {
	c, rows, err := in.namedRows(ctx, args)
	if err != nil {
		return err
	}
	var calls []call
	for job := range byJob(rows) {
		first := job[0]
		wanted, err := controls(first)
		if err != nil {
			return err
		} else if !picksAll(slices.DeleteFunc(slices.Clone(job), func(r queue.Row) bool { return r.State.Ended() })) {
			return fmt.Errorf("changing only some elements of an array is not supported: name all of it, as %d", first.Number)
		}
		calls = append(calls, func(ctx context.Context) error { _, err := c.Update(ctx, first.Id, wanted); return err })
	}
	return change(ctx, calls)
}

func (in *invocation) update(ctx context.Context, args []string) error {
	var jobs, changes []string
	for _, arg := range args {
		if key, value, _ := strings.Cut(arg, "="); strings.EqualFold(key, "jobid") || strings.EqualFold(key, "job") {
			jobs = append(jobs, value)
		} else {
			changes = append(changes, arg)
		}
	}
	if len(jobs) == 0 || len(changes) == 0 {
		return errors.New("only jobs can be updated; write scontrol " + scontrolCommands)
	}
	return in.control(ctx, jobs, func(row queue.Row) (*model.Controls, error) {
		c := new(model.Controls)
		for _, text := range changes {
			switch key, value, _ := strings.Cut(text, "="); strings.ToLower(key) {
			case "timelimit", "timelimit+", "timelimit-", "time":
				limit, err := changedLimit(row.Limit(), key[len(strings.TrimRight(key, "+-")):]+value)
				if err != nil {
					return nil, err
				}
				if had := row.Spec.GetControls(); had.GetWarnSignal() != "" {
					c.WarnSignal, c.WarnBeforeMs = had.WarnSignal, had.WarnBeforeMs
				}
				c.TimeLimitMs = new(limit.Milliseconds())
				batch.FitWarning(c, limit)
			case "comment":
				c.Comment = &value
			case "arraytaskthrottle":
				n, err := strconv.ParseUint(value, 10, 32)
				if c.MaxRunning = new(uint32(n)); err != nil {
					return nil, fmt.Errorf("ArrayTaskThrottle=%.40s is no number: give one, or 0 for no limit", value)
				}
			default:
				return nil, fmt.Errorf("updating %.60s is not supported: give TimeLimit, Comment or ArrayTaskThrottle, or see `drover job update`", key)
			}
		}
		return c, nil
	})
}

// changedLimit reads a time limit, which after a + or a - is relative to the present one.
func changedLimit(present time.Duration, text string) (time.Duration, error) {
	if text == "-1" || !strings.HasPrefix(text, "+") && !strings.HasPrefix(text, "-") {
		return syntax.ParseLimit(text)
	}
	difference, err := syntax.ParseLimit(text[1:])
	if text[0] == '-' {
		difference = -difference
	}
	if err == nil && (present == 0 || present+difference <= 0) {
		err = fmt.Errorf("the job has no time limit to which %s can apply: give the whole new limit", text)
	}
	return present + difference, err
}

func (in *invocation) requeue(ctx context.Context, args []string) error {
	c, rows, err := in.namedRows(ctx, args)
	if err != nil {
		return err
	}
	var calls []call
	for job := range byJob(rows) {
		first, before := job[0], len(calls)
		for _, row := range job {
			if row.State == queue.Running || row.State == queue.Completing { // a job may ask while it is ending
				calls = append(calls, func(ctx context.Context) error { _, err := c.Requeue(ctx, row.Id, taskOf(row)); return err })
			}
		}
		switch {
		case first.IsBatch && first.Spec.OnLost == model.JobSpec_FAIL:
			return fmt.Errorf("Requested operation is presently disabled for job %d: it has --no-requeue or comes from srun, so cancel it and submit it again", first.Number)
		case len(calls) == before:
			return fmt.Errorf("job %s is %s, and only one that runs can be requeued; submit one that has ended again", first.ID(), first.State)
		}
	}
	return change(ctx, calls)
}
