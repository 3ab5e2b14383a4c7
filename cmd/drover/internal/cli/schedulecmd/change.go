package schedulecmd

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
)

type pause struct{ base.JSONFlag }

func (p *pause) Define() *cobra.Command {
	return p.WithJSON(&cobra.Command{
		Use:     "pause NAME",
		Short:   "Keep a schedule from making jobs",
		Long:    "Keep a schedule from making jobs until it is resumed. Those that it has made go on.\n\n" + nameHelp,
		Example: "  drover schedule pause nightly",
	})
}

func (p *pause) Run(ctx context.Context, c *base.Connection, args []string) error {
	schedule, err := c.PauseSchedule(ctx, args[0])
	if err != nil {
		return err
	} else if p.JSON {
		return screen.JSON(c.Screen, newScheduleJSON(schedule))
	}
	c.Screen.Say("schedule %s is paused, until: drover schedule resume %[1]s", schedule.Key())
	return nil
}

type resume struct{ base.JSONFlag }

func (r *resume) Define() *cobra.Command {
	return r.WithJSON(&cobra.Command{
		Use:     "resume NAME",
		Short:   "Have a paused schedule go on",
		Long:    "Have a paused schedule go on with its next tick. The ticks during the pause make no job.\n\n" + nameHelp,
		Example: "  drover schedule resume nightly",
	})
}

func (r *resume) Run(ctx context.Context, c *base.Connection, args []string) error {
	schedule, err := c.ResumeSchedule(ctx, args[0])
	if err != nil {
		return err
	} else if r.JSON {
		return screen.JSON(c.Screen, newScheduleJSON(schedule))
	}
	c.Screen.Say("schedule %s is %s", schedule.Key(), present.Join("; its next tick is at ", present.ScheduleState(schedule), present.NextTick(schedule)))
	return nil
}

type run struct {
	base.JSONFlag
	key flagvalue.NonEmpty
}

func (r *run) Define() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "run NAME",
		Short:   "Submit a schedule's job now, and print its id",
		Long:    "Submit a schedule's job now, and print its id. This works even if the schedule is paused,\nor an earlier job has not ended. Its ticks stay as they are.\n\n" + nameHelp,
		Example: "  drover job wait \"$(drover schedule run nightly)\"",
	}
	cmd.Flags().Var(&r.key, "idempotency-key", "make this safe to repeat: with the same `KEY` again, you get the first job instead of a new one")
	return r.WithJSON(cmd)
}

func (r *run) Run(ctx context.Context, c *base.Connection, args []string) error {
	made, err := c.RunSchedule(ctx, args[0], string(r.key))
	if err != nil {
		return err
	}
	// A random key can have been used only by an earlier try of this call.
	existed := made.Existed && r.key != ""
	if r.JSON {
		return screen.JSON(c.Screen, runJSON{made.Job, existed})
	} else if existed {
		c.Screen.Say("%s already has this idempotency key, so no job was created", made.Job)
	}
	_, err = fmt.Fprintln(c.Screen, made.Job)
	return err
}

type remove struct{ base.JSONFlag }

func (r *remove) Define() *cobra.Command {
	return r.WithJSON(&cobra.Command{
		Use:     "remove NAME",
		Short:   "Remove a schedule",
		Long:    "Remove a schedule. The jobs that it has made go on. --json prints the schedule as it was.\n\n" + nameHelp,
		Example: "  drover schedule remove nightly",
	})
}

func (r *remove) Run(ctx context.Context, c *base.Connection, args []string) error {
	before, err := c.RemoveSchedule(ctx, args[0])
	if err != nil {
		return err
	} else if r.JSON {
		return screen.JSON(c.Screen, newDetailJSON(before))
	}
	unfinished := strings.Join(before.UnfinishedJobs, ", ")
	c.Screen.Say("removed schedule %s%s", before.Schedule.Key(), present.When(unfinished != "", "; its unfinished jobs go on: "+unfinished))
	return nil
}
