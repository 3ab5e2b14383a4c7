package cli

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

const (
	// completionTimeout is how long a tab may wait for the cluster.
	completionTimeout = time.Second
	// maxCandidates bounds the jobs and the tasks that are offered.
	maxCandidates = 200
)

// A request asks for the completions of a word. args are the operands before it, and typed is
// what the user has typed of it so far.
type request struct {
	cmd   *cobra.Command
	args  []string
	typed string
	// caller is the name in the user's key. fromCluster sets it.
	caller string
}

type candidate struct{ word, about string }

// A source lists the candidates for a request. After any error it returns none, and prints
// nothing.
type source func(request) []candidate

// sourceOf returns nil for a placeholder that could be anything.
func sourceOf(cmd *cobra.Command, placeholder string) source {
	if strings.Contains(placeholder, "|") {
		return oneOf(strings.Split(placeholder, "|")...)
	}
	switch placeholder {
	case "JOB":
		return fromCluster(jobCandidates)
	case "TASK":
		return fromCluster(taskCandidates)
	case "STATES":
		return listOf(oneOf("pending", "running", "succeeded", "failed", "killed"))
	case "SIGNAL":
		return oneOf(model.Signals()...)
	case "PRIORITY":
		return oneOf("very-high", "high", "normal", "low", "very-low")
	case "LEVEL":
		return oneOf("trace", "debug", "info", "warn", "error", "off")
	}
	switch strings.TrimPrefix(cmd.CommandPath(), "drover ") + " " + placeholder {
	case "tracker show NAME", "tracker drain NAME", "tracker resume NAME":
		return fromCluster(trackerCandidates)
	case "cluster transfer NAME", "cluster ok-to-stop NAME", "cluster remove NAME":
		return fromCluster(jobtrackerCandidates)
	case "run HOST", "submit HOST", "schedule add HOST":
		return fromCluster(hostCandidates)
	case "user revoke NAME", "job list USER", "schedule list USER", "usage USER":
		return fromCluster(userCandidates)
	case "schedule show NAME", "schedule pause NAME", "schedule resume NAME", "schedule run NAME", "schedule remove NAME":
		return fromCluster(scheduleCandidates)
	case "cluster config get KEY", "cluster config set KEY", "cluster config unset KEY":
		return settingCandidates
	case "cluster config set VALUE":
		return valueCandidates
	default:
		return nil
	}
}

func oneOf(words ...string) source {
	return func(request) []candidate {
		return present.Each(words, func(word string) candidate { return candidate{word: word} })
	}
}

// listOf completes the last of some values with commas between them.
func listOf(one source) source {
	return func(q request) (all []candidate) {
		earlier := q.typed[:strings.LastIndex(q.typed, ",")+1]
		for _, c := range one(q) {
			if !slices.Contains(strings.Split(earlier, ","), c.word) {
				all = append(all, candidate{earlier + c.word, c.about})
			}
		}
		return all
	}
}

// fromCluster asks the cluster that the command would talk to.
func fromCluster(ask func(context.Context, *client.Client, request) []candidate) source {
	return func(q request) []candidate {
		ctx, cancel := context.WithTimeout(q.cmd.Context(), completionTimeout)
		defer cancel()
		var flags base.ConnectFlags
		_ = flags.Addrs.Set(q.cmd.Flag("addr").Value.String()) // it may be empty
		flags.KeyFile = flagvalue.NonEmpty(q.cmd.Flag("key").Value.String())
		c, err := flags.Connect(ctx, new(base.Session))
		if err != nil {
			return nil
		}
		defer c.Close()
		q.caller = c.Caller.Name
		return ask(ctx, c.Client, q)
	}
}

// firstOf returns the first items that match what was typed, up to maxCandidates. It stops at
// an error.
func firstOf[T any](items iter.Seq2[T, error], q request, describe func(T) candidate) (all []candidate) {
	for item, err := range items {
		if err != nil || len(all) == maxCandidates {
			break
		}
		if c := describe(item); strings.HasPrefix(c.word, q.typed) {
			all = append(all, c)
		}
	}
	return all
}

// jobCandidates offers ids or, after a digit, numbers.
func jobCandidates(ctx context.Context, c *client.Client, q request) []candidate {
	filter := client.JobFilter{Limit: maxCandidates}
	switch q.cmd.Name() {
	case "kill", "update":
		filter.States = []model.State{model.State_PENDING, model.State_RUNNING}
	case "retry":
		filter.States = []model.State{model.State_FAILED, model.State_KILLED}
	}
	return firstOf(c.Jobs(ctx, filter), q, func(job *api.Job) candidate {
		name := job.Id
		if id, err := model.ParseJobID(job.Id); err == nil && strings.IndexAny(q.typed, "0123456789") == 0 {
			name = fmt.Sprint(id.Number())
		}
		return candidate{name, present.Join(", ", present.Lower(job.State), job.User, job.Name)}
	})
}

func taskCandidates(ctx context.Context, c *client.Client, q request) []candidate {
	return firstOf(c.Tasks(ctx, q.args[0]), q, func(task *api.Task) candidate {
		return candidate{task.Name, present.Lower(task.State)}
	})
}

// scheduleCandidates offers the caller's own by their names or, after a slash, a user's.
func scheduleCandidates(ctx context.Context, c *client.Client, q request) []candidate {
	user, _, qualified := strings.Cut(q.typed, "/")
	if !qualified {
		user = q.caller
	}
	return firstOf(c.Schedules(ctx, user, ""), q, func(s *api.Schedule) candidate {
		return candidate{present.When(qualified, user+"/") + s.Name, present.ScheduleState(s) + ", " + s.Timetable.GetCron()}
	})
}

func trackerCandidates(ctx context.Context, c *client.Client, q request) (all []candidate) {
	if host, _ := q.cmd.Flags().GetBool("host"); host {
		return hostCandidates(ctx, c, q)
	}
	resuming := q.cmd.Name() == "resume"
	trackers, _ := c.Trackers(ctx)
	for _, t := range trackers {
		if !resuming || t.DrainedBy != "" {
			all = append(all, candidate{t.Name, t.State + ", on " + t.Host})
		}
	}
	if resuming {
		status, _ := c.Status(ctx)
		for _, name := range status.GetAbsentDrained() {
			all = append(all, candidate{name, "drained, and absent"})
		}
	}
	return all
}

func hostCandidates(ctx context.Context, c *client.Client, q request) []candidate {
	trackers, _ := c.Trackers(ctx)
	return oneOf(slices.Sorted(slices.Values(present.Each(trackers, (*api.Tracker).GetHost)))...)(q)
}

func jobtrackerCandidates(ctx context.Context, c *client.Client, q request) (all []candidate) {
	status, _ := c.Status(ctx)
	for _, j := range status.GetJobtrackers() {
		if !slices.Contains(q.args, j.Name) {
			all = append(all, candidate{j.Name, j.Role})
		}
	}
	return all
}

func userCandidates(ctx context.Context, c *client.Client, _ request) (all []candidate) {
	users, _ := c.Users(ctx)
	for _, u := range users {
		if u.RevokedBy == "" {
			all = append(all, candidate{u.Name, u.Role})
		}
	}
	return all
}

func settingCandidates(request) (all []candidate) {
	for s := range model.AllSettings() {
		all = append(all, candidate{s.Key, s.Help})
	}
	return all
}

func valueCandidates(q request) []candidate {
	switch s, _ := model.LookupSetting(q.args[0]); s.Type {
	case "boolean":
		return oneOf("true", "false")(q)
	case "hosts":
		return listOf(fromCluster(hostCandidates))(q)
	default:
		return []candidate{{s.Default, "the default; " + s.Range}}
	}
}
