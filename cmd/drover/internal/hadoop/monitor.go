package hadoop

import (
	"context"
	"fmt"
	"time"

	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

// lastEventsTimeout is how long we wait, once a job has ended, for the events of its last
// attempts.
const lastEventsTimeout = 2 * time.Second

// Monitor waits for a job through any outage, and logs its progress, the attempts that do not
// succeed, its end and its counters. It calls note with each status of the job until it ends.
func (l Log) Monitor(ctx context.Context, c *client.Client, name string, spec *model.JobSpec, note func(*api.Job)) (*api.Job, error) {
	id, err := model.ParseJobID(name)
	if err != nil {
		return nil, err
	}
	l.Print("INFO", jobLogger, "Running job: %s", name)
	var shown string
	show := func(maps, reduces float32) {
		if line := fmt.Sprintf(" map %d%% reduce %d%%", int(maps*100), int(reduces*100)); line != shown {
			shown = line
			l.Print("INFO", jobLogger, "%s", line)
		}
	}
	show(0, 0)

	following, stop := context.WithCancel(ctx)
	defer stop()
	followed := make(chan struct{})
	go func() {
		defer close(followed)
		l.attempts(following, c, namer{id, spec})
	}()
	job, err := c.Wait(ctx, name, func(job *api.Job) {
		note(job)
		show(completion(job))
	})
	if err != nil {
		stop()
	}
	defer time.AfterFunc(lastEventsTimeout, stop).Stop()
	<-followed
	if err != nil {
		return nil, err
	}

	maps, reduces := completion(job)
	if spec.GetMapReduce().GetReduces() == 0 {
		reduces = 0
	}
	show(maps, reduces)
	if job.State == model.State_SUCCEEDED {
		l.Print("INFO", jobLogger, "Job %s completed successfully", name)
	} else {
		l.Print("INFO", jobLogger, "Job %s failed with state %s due to: %s", name, job.State, screen.Escape(job.Reason))
	}
	if counters, err := c.Counters(ctx, name); err != nil {
		l.Print("WARN", jobLogger, "cannot read the counters: %v; try `drover job counters %s`", err, name)
	} else {
		l.write("INFO", jobLogger, formatCounters(counters))
	}
	return job, nil
}

// attempts logs the attempts that do not succeed, until the job ends. It ignores errors, since
// Monitor's own wait gets the same ones.
func (l Log) attempts(ctx context.Context, c *client.Client, n namer) {
	for event, err := range c.JobEvents(ctx, n.id.String(), true) {
		if err != nil || event.Attempt == nil {
			continue
		}
		if index, counted := n.spec.TaskIndex(event.GetTask()); counted {
			l.Print("INFO", jobLogger, "Task Id : %s, Status : %s\nError: %s", n.name(index, *event.Attempt), attemptStatus(event.Outcome), screen.Escape(event.Cause))
		} else {
			l.Print("WARN", jobLogger, "%s", screen.Escape(event.Message))
		}
	}
}
