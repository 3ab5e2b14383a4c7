package runcmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/cmd/drover/internal/cli/follow"
	"github.com/drover/drover/cmd/drover/internal/hadoop"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/jobspec"
	"github.com/drover/drover/node/jobspec/streamjob"
	"github.com/drover/drover/node/storage"
)

// Hadoop Streaming's exit codes.
const (
	streamingFailed      = 1 // also bad usage
	streamingNotLaunched = 5
	streamingNotFollowed = 6
)

const streamingHelp = `Run a MapReduce job, given what follows "hadoop jar hadoop-streaming.jar". It waits,
logs as Hadoop does, and ends with the counters. Ctrl-C kills the job. Drover's own
flags may come anywhere among these options:

  -input PATH...       files, folders or globs, on file:, hdfs: or s3: (repeatable)
  -output DIR          a folder that does not exist yet
  -mapper COMMAND      split at spaces and quotes; there is no shell
  -combiner COMMAND
  -reducer COMMAND     or aggregate, or NONE; left out, the output is just sorted
  -numReduceTasks N    1 by default; with 0 the maps write the output
  -D KEY=VALUE         a setting, by its old or new name; also -jobconf, and -conf FILE
  -cmdenv KEY=VALUE    a variable for the commands
  -files A,B#ALIAS     put these in each task's directory; also -file and -cacheFile
  -archives A#ALIAS    unpack these there; also -cacheArchive
  -inputformat CLASS   KeyValueTextInputFormat, or org.apache.hadoop.mapred.lib.NLineInputFormat
  -partitioner CLASS   org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner
  -io TYPE             text or keyonlytext
  -fs URL              where bare paths are; else fs.defaultFS, else file:
  -lazyOutput          write no empty parts
  -background          print the job's id and return
  -verbose             log the job's settings

Exits with 0 if the job succeeded; 1 if it failed or was killed, or for bad usage; 5 if
it was not launched, as for a missing input or an existing output; and 6 if --timeout
ended the wait.`

const streamingExample = `  # Count words on this machine, with no set-up.
  drover streaming --local -input books -output counts -mapper "tr -s ' ' '\n'" -reducer 'uniq -c'

  # Ship two scripts to the cluster, and read from S3.
  drover streaming -files map.py,sum.py -input 's3://logs/2026-*' -output hdfs:///daily \
    -mapper 'python3 map.py' -reducer 'python3 sum.py' -numReduceTasks 8`

// Streaming is `drover streaming`.
type Streaming struct {
	cmd            *cobra.Command
	local          bool
	secrets        secretFlags
	idempotencyKey flagvalue.NonEmpty
	scheduling     schedulingFlags
	cluster        base.ConnectFlags
}

// Define implements [base.Command].
func (c *Streaming) Define() *cobra.Command {
	c.cmd = &cobra.Command{
		Use:                   "streaming [flags] -input PATH... -output DIR -mapper COMMAND [OPTION...]",
		Short:                 "Run a Hadoop Streaming job",
		Long:                  streamingHelp,
		Example:               streamingExample,
		Args:                  cobra.ArbitraryArgs,
		DisableFlagParsing:    true,
		DisableFlagsInUseLine: true,
	}
	flags := c.cmd.Flags()
	flags.BoolVar(&c.local, "local", false, localHelp)
	c.secrets.bind(flags)
	flags.Var(&c.idempotencyKey, "idempotency-key", idempotencyHelp)
	c.scheduling.bind(flags)
	flags.Lookup("after-each").Hidden = true // parse refuses it
	c.cluster.Bind(c.cmd)
	return c.cmd
}

// Run implements [base.Command].
func (c *Streaming) Run(ctx context.Context, s *base.Session, args []string) error {
	// Programs that parse Hadoop's log take a line without a heading for a part of the message
	// before it.
	s.Screen.SetPrefix(func() string { return hadoop.Heading("WARN", hadoop.StreamingLogger) })
	r := &streamingRun{Streaming: c, Session: s, log: hadoop.Log{To: s.Screen.Stderr()}}
	err := r.run(ctx, args)
	code, message := base.ExitCodeAndMessage(err)
	if _, hasCode := errors.AsType[*base.ExitError](err); !hasCode && code != base.ExitDone && code != base.ExitInterrupted {
		code, message = streamingNotLaunched, "Error launching job: "+message
	}
	if message != "" {
		r.log.Print("ERROR", hadoop.StreamingLogger, "%s", message)
	}
	return &base.ExitError{Code: code}
}

// A streamingRun is one job, from its command line to its end. An error that has no
// exit code of its own means that the job was not launched.
type streamingRun struct {
	*Streaming
	*base.Session
	log  hadoop.Log
	line *streamjob.Command
}

func badUsage(err error) error { return base.ExitWith(streamingFailed, "%v", err) }

func (r *streamingRun) run(ctx context.Context, args []string) error {
	err := r.parse(args)
	if errors.Is(err, streamjob.ErrHelp) {
		return r.cmd.Help()
	} else if err != nil {
		return badUsage(err)
	}
	build := func() (*jobspec.Job, error) {
		var built *jobspec.Job // after an error, an abandoned goroutine may still write this
		err := r.Interruptibly(ctx, func() (err error) {
			built, err = r.build(ctx)
			return err
		})
		if err != nil {
			return nil, err
		}
		return built, nil
	}
	return buildAndRun(ctx, &r.cluster, r.Session, r.local, build, func(conn *base.Connection, job *jobspec.Job) error { return r.runOn(ctx, conn, job) })
}

func (r *streamingRun) parse(args []string) (err error) {
	if args, err = base.TakeFlags(r.cmd.Flags(), args); err != nil {
		return err
	}
	if r.line, err = streamjob.Parse(args); err != nil {
		return err
	}
	if r.local && r.line.Background {
		return errors.New("the cluster of --local ends with this command, so it cannot go with -background; start `drover dev` instead")
	}
	if r.local {
		r.line.ShipNamedFiles()
	}
	if len(r.scheduling.afterEach) > 0 {
		return errors.New("a MapReduce job cannot follow another task by task: give --after in place of --after-each")
	}
	if _, err = r.secrets.read(nil); err != nil {
		return err
	}
	for _, warning := range r.line.Warnings {
		r.Screen.Say("%s", warning)
	}
	for _, pair := range r.line.StorageEnv {
		name, value, _ := strings.Cut(pair, "=")
		if err := os.Setenv(name, value); err != nil {
			return fmt.Errorf("cannot set %s: %w", name, err)
		}
	}
	return checkLocal(r.local, &r.cluster, &r.scheduling)
}

func (r *streamingRun) build(ctx context.Context) (*jobspec.Job, error) {
	job, err := r.line.Job(ctx)
	if errors.Is(err, streamjob.ErrInput) || ctx.Err() != nil {
		return nil, cmp.Or(ctx.Err(), err)
	} else if err != nil {
		return nil, badUsage(err)
	}
	secrets, _ := r.secrets.read(slices.Concat(job.Spec.Env, job.Spec.Secrets)) // parse has checked the flags
	job.Spec.Secrets = append(job.Spec.Secrets, secrets...)
	r.scheduling.apply(job.Spec)
	if r.line.Verbose {
		for _, setting := range job.Spec.MapReduce.Settings {
			r.log.Print("INFO", hadoop.StreamingLogger, "%s", setting)
		}
	}
	r.log.Print("INFO", "mapreduce.JobSubmitter", "number of splits:%d", job.Spec.Maps())
	return job, nil
}

func (r *streamingRun) runOn(ctx context.Context, conn *base.Connection, job *jobspec.Job) error {
	waitCtx, cancel := conn.WaitContext(ctx)
	defer cancel()
	started, err := start(ctx, conn, job, r.line.Output, r.idempotencyKey)
	if err != nil {
		return err
	}
	id, spec := started.ID, started.Spec
	if spec.GetMapReduce() == nil {
		return fmt.Errorf("%s is no streaming job, or has left no record; give another --idempotency-key", id)
	}
	defer started.Close(ctx)
	if r.line.Background {
		r.log.Print("INFO", hadoop.StreamingLogger, "Job is running in background.")
		_, err = fmt.Fprintln(r.Screen.Stdout(), id)
	} else {
		err = r.monitor(ctx, waitCtx, follow.NewWatch(conn, id), spec)
	}
	if err == nil {
		r.log.Print("INFO", hadoop.StreamingLogger, "Output directory: %s", storage.Display(spec.Output.GetUrl()))
	}
	return err
}

// monitor returns nil if the job succeeds.
func (r *streamingRun) monitor(ctx, waitCtx context.Context, w *follow.Watch, spec *model.JobSpec) error {
	job, err := r.log.Monitor(waitCtx, w.Client, w.JobID, spec, func(job *api.Job) { w.ExplainStall(waitCtx, job) })
	switch {
	case err == nil:
	case ctx.Err() != nil, w.Throwaway && waitCtx.Err() != nil:
		if job, err = killAbandoned(ctx, w.Connection, w.JobID); err != nil {
			return base.ExitWith(streamingNotFollowed, "%v", err)
		}
	default:
		return base.ExitWith(streamingNotFollowed, "Error monitoring job: %v\n  to go on waiting: drover job wait %s", w.ExplainTimeout(ctx, err), w.JobID)
	}
	if job.State == model.State_SUCCEEDED {
		return nil
	}
	if names := r.line.Unshipped(); job.State == model.State_FAILED && len(names) > 0 {
		r.Screen.Say("the commands name files in this folder that tasks do not get; if they need those, add -files %s", strings.Join(names, ","))
	}
	return base.ExitWith(streamingFailed, "Job not successful! %v", follow.Outcome(ctx, w.Connection, job))
}
