package slurm

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/cmd/drover/internal/slurm/batch"
	"github.com/drover/drover/cmd/drover/internal/slurm/queue"
	"github.com/drover/drover/cmd/drover/internal/slurm/step"
	"github.com/drover/drover/cmd/drover/internal/slurm/syntax"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/client"
)

func (in *invocation) srun(ctx context.Context, flags syntax.Settings, command []string) error {
	s, err := batch.Merge(fromVariables("SLURM_", flags, map[string]string{"MPI_TYPE": "mpi"}), flags)
	switch {
	case err != nil:
		return err
	case len(command) == 0:
		return errors.New("no command is given to run: write one after the options")
	case slices.Contains(command, ":"):
		return errors.New("a lone : starts a heterogeneous step, which is not supported: run each part with an srun of its own, or pass the colon inside sh -c")
	case !step.InsideJob():
		return in.srunAsJob(ctx, s, command)
	}
	work, err := step.New(s, command)
	if err != nil || s.Has("test-only") {
		return err
	}
	if ctx.Err() != nil { // the job is ending
		return ctx.Err()
	}
	work.Stdin, work.Stdout, work.Stderr = in.Stdin, in.Stdout, in.Stderr
	code, err := work.Run()
	if err != nil {
		return err
	}
	return exitCode(code)
}

// stepOptions are those that the job of an srun leaves to its one step.
var stepOptions = []string{"label", "unbuffered", "kill-on-bad-exit", "input", "output", "error"}

// srunAsJob runs a job whose script is an srun of the command, and passes on its output.
func (in *invocation) srunAsJob(ctx context.Context, s syntax.Settings, command []string) error {
	var args []string
	for _, setting := range s {
		if slices.Contains(stepOptions, setting.Name) && setting.Value == "" {
			args = append(args, "--"+setting.Name)
		} else if slices.Contains(stepOptions, setting.Name) {
			args = append(args, "--"+setting.Name+"="+setting.Value)
		}
	}
	script := batch.Script{
		Text: batch.Wrapper("srun"), Args: slices.Concat(args, []string{"--"}, command),
		Name: filepath.Base(command[0]), Command: strings.Join(command, " "), Attached: true,
	}
	// The program would exit at a second signal, and leave the job running. timeout(1) sends two.
	signal.Reset(syscall.SIGINT, syscall.SIGTERM)
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
	defer stop()
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	if !s.Has("input") && !screen.IsTerminal(in.Stdin) {
		var err error
		if script.Stdin, err = in.takeStdin(ctx, abandon); err != nil {
			return fmt.Errorf("cannot read stdin: %w", err)
		}
	}
	c, id, err := in.submit(ctx, append(s, syntax.Setting{Name: "no-requeue"}), script)
	if err != nil || s.Has("test-only") {
		return err
	}

	if err := in.follow(ctx, c, id, s.Has("quiet")); err != nil {
		if _, killErr := c.Kill(context.WithoutCancel(ctx), id.String()); killErr != nil {
			return fmt.Errorf("job %d may still be running, so end it with `scancel %[1]d`: %w", id.Number(), killErr)
		} else if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	}
	rows, err := endedRows(ctx, c, id)
	if err != nil {
		return err
	}
	code, fatalSignal := rows[0].Exit()
	if fatalSignal != 0 {
		code = 128 + fatalSignal
	}
	if state := rows[0].State; state != queue.Completed && (state != queue.Failed || rows[0].Reason() == "JobLaunchFailure") {
		fmt.Fprintf(in.Stderr, "srun: error: job %d has ended as %s; `drover job why %[1]d` says why\n", id.Number(), state)
		code = max(code, 1)
	}
	return exitCode(code)
}

// takeStdin reads all of stdin, which travels with the job. Many programs leave their children a pipe that they never
// write to or close. So one that stays silent for a second counts as empty, and if it then has data after all, the
// job is abandoned.
func (in *invocation) takeStdin(ctx context.Context, abandon context.CancelCauseFunc) ([]byte, error) {
	stdin, hasData := bufio.NewReader(in.Stdin), make(chan bool, 1)
	go func() {
		_, err := stdin.Peek(1)
		hasData <- err == nil
	}()
	select {
	case some := <-hasData:
		if !some {
			return nil, nil
		}
		return readInput(ctx, stdin)
	case <-time.After(time.Second):
		go func() {
			if <-hasData {
				abandon(errors.New("input came on stdin after the job was submitted, which is not supported: save it to a file, and give --input"))
			}
		}()
		return nil, nil
	}
}

// follow copies the stdout and stderr of a job's one task until the job has ended.
func (in *invocation) follow(ctx context.Context, c queue.Cluster, id model.JobID, quiet bool) error {
	queued := time.AfterFunc(2*time.Second, func() {
		if !quiet {
			in.remark("job %d queued and waiting for resources", id.Number())
		}
	})
	task, err := c.WaitAttempt(ctx, id.String(), 1, 0, nil)
	if queued.Stop(); err != nil {
		return err
	}
	if attempt := task.Last(); attempt != nil {
		copies, ctx := errgroup.WithContext(ctx)
		copies.Go(func() error {
			return c.FollowOutput(ctx, in.Stdout, client.Output{Job: id.String(), Task: 1, Attempt: attempt, Stream: model.Stream_STDOUT})
		})
		copies.Go(func() error {
			return c.FollowOutput(ctx, in.Stderr, client.Output{Job: id.String(), Task: 1, Attempt: attempt, Stream: model.Stream_STDERR})
		})
		if err := copies.Wait(); err != nil {
			return err
		}
	}
	_, err = c.Wait(ctx, id.String(), nil)
	return err
}
