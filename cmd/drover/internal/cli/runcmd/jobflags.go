package runcmd

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/cli/flagvalue"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/jobspec"
	"github.com/drover/drover/node/storage"
)

const placeholderHelp = `With --array, --each-line or --csv the job has many tasks. In COMMAND, its
arguments and the VALUE of --env, {} is then the task's number, line or row, {#}
is the task's number, and {name} is a row's cell in that column. {{x}} gives {x}.
A value always stays inside its one argument. There is no shell without --shell.`

// jobFlags are the flags with which run and submit describe a job.
type jobFlags struct {
	array, eachLine, csv    flagvalue.NonEmpty
	cwd, output, near       flagvalue.NonEmpty
	shell, scratch          bool
	files, env              []string
	secrets                 secretFlags
	retries                 flagvalue.Count
	onLost                  flagvalue.Choice
	scheduling              schedulingFlags
	speculate, hold, dryRun bool
	ignoreSbatch, null      bool
	name                    string
	idempotencyKey          flagvalue.NonEmpty

	// outputURL is output as a URL. check sets it.
	outputURL string
}

func (f *jobFlags) bind(cmd *cobra.Command) {
	cmd.DisableFlagsInUseLine = true
	cmd.Args = f.check
	f.retries = flagvalue.Count{Max: model.MaxRetries}
	f.onLost = flagvalue.Choice{Value: "rerun", Among: "rerun|fail"}

	flags := cmd.Flags()
	flags.SetInterspersed(false) // all that follows COMMAND is its own
	flags.Var(&f.array, "array", "one task for each number of `RANGES`, such as 1-100,200-300:10")
	flags.Var(&f.eachLine, "each-line", "one task for each line of `FILE` that is not blank; - is stdin")
	flags.BoolVarP(&f.null, "null", "0", false, "the items of --each-line end in NUL, as from find -print0; --each-line -0 reads those from stdin")
	flags.Var(&f.csv, "csv", "one task for each row of the table in `FILE`, whose header names the columns; - is stdin")
	flags.BoolVar(&f.shell, "shell", false, "take the one argument as a sh script")
	flags.StringArrayVar(&f.files, "file", nil, "ship the file or folder at `PATH`, or at a URL, into a scratch working directory (repeatable)")
	flags.Var(&f.cwd, "cwd", "run in `DIR` on the trackers (default: the current directory)")
	flags.BoolVar(&f.scratch, "scratch", false, "run in an empty scratch directory")
	flags.StringArrayVar(&f.env, "env", nil, "set `KEY=VALUE` for the tasks; VALUE may hold placeholders, and KEY alone passes on yours (repeatable)")
	f.secrets.bind(flags)
	flags.Var(&f.output, "output", "publish each task's stdout and $DROVER_OUT in the new folder `DIR`, a path or a URL")
	flags.Var(&f.retries, "retries", "run a task that fails up to N more times")
	flags.Var(&f.onLost, "on-lost", "whether a task runs again or fails if its tracker dies")
	f.scheduling.bind(flags)
	flags.Var(&f.near, "near", "prefer to run on `HOST`, or else in its rack; may hold placeholders such as {}")
	flags.BoolVar(&f.speculate, "speculate", false, "allow a second attempt at an unusually slow task; the first to succeed counts")
	flags.BoolVar(&f.hold, "hold", false, "start no task until drover job update --release")
	flags.StringVar(&f.name, "name", "", "a `NAME` to know the job by")
	flags.Var(&f.idempotencyKey, "idempotency-key", idempotencyHelp)
	flags.BoolVar(&f.ignoreSbatch, "ignore-sbatch", false, "run a script that has #SBATCH lines without their options; drover slurm sbatch honours them")
	flags.BoolVar(&f.dryRun, "dry-run", false, "print each task's command, and run nothing")
}

func (f *jobFlags) check(cmd *cobra.Command, args []string) (err error) {
	if f.eachLine == "-0" {
		f.eachLine, f.null = "-", true
	}
	switch {
	case len(args) == 0:
		return base.UsageError(cmd, "COMMAND is missing: give one after --")
	case f.null && f.eachLine == "":
		return errors.New("-0 says how the items of --each-line end; give that too")
	case f.array != "" && f.eachLine != "":
		return errors.New("--array and --each-line both say what the tasks are; give only one")
	case f.csv != "" && f.array+f.eachLine != "":
		return errors.New("--csv, --array and --each-line each say what the tasks are; give only one")
	case f.cwd != "" && f.scratch:
		return errors.New("--cwd and --scratch both say where the tasks run; give only one")
	case f.cwd != "" && len(f.files) > 0:
		return errors.New("--file ships into a scratch working directory, so it cannot go with --cwd; give only one")
	case f.output != "":
		if f.outputURL, err = storage.Resolve(string(f.output), ""); err != nil {
			return fmt.Errorf("--output: %w", err)
		}
	}
	return nil
}

// build reads the files that the flags name, and returns the job. It does not claim the output
// folder.
func (f *jobFlags) build(ctx context.Context, s *base.Session, command []string) (*jobspec.Job, error) {
	job := jobspec.New(f.withShippedProgram(command)...)
	job.Spec.Name, job.Spec.Shell = f.name, f.shell
	job.Spec.Retries, job.Spec.OnLost = uint32(f.retries.Value), model.JobSpec_OnLost(model.JobSpec_OnLost_value[strings.ToUpper(f.onLost.Value)])
	err := s.Interruptibly(ctx, func() error {
		if err := f.refuseSbatchScript(command); err != nil {
			return err
		}
		if err := f.setEnvironment(job.Spec); err != nil {
			return err
		}
		if err := f.setDirectory(ctx, job); err != nil {
			return err
		}
		if err := f.setTasks(s, job); err != nil {
			return err
		}
		if err := job.SimplifyEnv(); err != nil {
			return err
		}
		if err := f.setScheduling(job); err != nil {
			return err
		}
		return jobspec.Validate(job.Spec)
	})
	return job, err
}

// withShippedProgram returns a command that runs the shipped file which its first word names, if there is one.
// A file that is not executable leaves the name to a program on the PATH.
func (f *jobFlags) withShippedProgram(command []string) []string {
	for _, path := range f.files {
		if info, err := os.Stat(path); err == nil && !info.IsDir() && !f.shell && filepath.Base(path) == command[0] {
			if _, err := exec.LookPath(command[0]); err != nil || info.Mode()&0o100 != 0 {
				return append([]string{"./" + command[0]}, command[1:]...)
			}
		}
	}
	return command
}

func (f *jobFlags) setEnvironment(spec *model.JobSpec) (err error) {
	for _, setting := range f.env {
		name, literal, isLiteral := strings.Cut(setting, "=")
		if !isLiteral {
			value, ok := os.LookupEnv(setting)
			if !ok {
				return fmt.Errorf("--env %q: you have no such variable to pass on; export it, or write KEY=VALUE", setting)
			}
			setting += "=" + value
		}
		// The last value for a name counts, whichever list it is in.
		overridden := func(pair []byte) bool { return bytes.HasPrefix(pair, []byte(name+"=")) }
		spec.Env, spec.EnvTemplates = slices.DeleteFunc(spec.Env, overridden), slices.DeleteFunc(spec.EnvTemplates, overridden)
		if strings.Contains(literal, "{") { // whether it has placeholders is known once the job has its tasks
			spec.EnvTemplates = append(spec.EnvTemplates, []byte(setting))
		} else {
			spec.Env = append(spec.Env, []byte(setting))
		}
	}
	spec.Secrets, err = f.secrets.read(slices.Concat(spec.Env, spec.EnvTemplates))
	return err
}

func (f *jobFlags) setDirectory(ctx context.Context, job *jobspec.Job) error {
	if f.scratch || len(f.files) > 0 {
		return job.Ship(ctx, present.Each(f.files, func(path string) jobspec.File { return jobspec.File{Path: path} }))
	}
	dir, err := filepath.Abs(string(f.cwd))
	if up := filepath.Clean(string(f.cwd)); up == ".." || strings.HasPrefix(up, "../") {
		dir, err = syscall.Getwd() // Abs starts from $PWD, where ".." would undo a link instead of following it
		dir = filepath.Join(dir, up)
	}
	if err != nil {
		return fmt.Errorf("cannot tell the current directory: %w; give --scratch, or --cwd with an absolute path", err)
	}
	job.Spec.Cwd = []byte(dir)
	return nil
}

func (f *jobFlags) setTasks(s *base.Session, job *jobspec.Job) error {
	switch {
	case f.array != "":
		if err := job.SetArray(string(f.array)); err != nil {
			return fmt.Errorf("--array: %w", err)
		}
	case f.null:
		return readTasks(s, "--each-line", f.eachLine, "items that each end in NUL", job.SetNULSeparated)
	case f.eachLine != "":
		return readTasks(s, "--each-line", f.eachLine, "one item on each line", job.SetLines)
	case f.csv != "":
		return readTasks(s, "--csv", f.csv, "a header and a row for each task", func(r io.Reader) error {
			remark, err := job.SetCSV(r)
			if remark != "" {
				s.Screen.Say("--csv: %s", remark)
			}
			return err
		})
	}
	return nil
}

// readTasks passes the file that a flag names to read. contents says what the file should
// hold, for messages.
func readTasks(s *base.Session, flag string, path flagvalue.NonEmpty, contents string, read func(io.Reader) error) error {
	input, name := s.Stdin, "stdin"
	if path != "-" {
		name = string(path)
		if info, err := os.Stat(name); err == nil && info.IsDir() {
			return fmt.Errorf("%s: %s is a folder; for a task per file, pipe `find %s -type f` into --each-line -", flag, name, present.ShellWord(name))
		}
		file, err := os.Open(name)
		if err != nil {
			return fmt.Errorf("%s: %w; give a file with %s, or - for stdin", flag, err, contents)
		}
		defer file.Close()
		input = file
	}
	if screen.IsTerminal(input) {
		s.Screen.Say("type %s, then Ctrl-D", contents)
	}
	if err := read(input); err != nil {
		return fmt.Errorf("%s: %s: %w", flag, name, err)
	}
	return nil
}

func (f *jobFlags) setScheduling(job *jobspec.Job) error {
	if job.Spec.Speculate = f.speculate; f.hold {
		job.Spec.Controls = &model.Controls{Held: new(true)}
	}
	f.scheduling.apply(job.Spec)
	if err := job.SetNear(string(f.near)); err != nil {
		return fmt.Errorf("--near: %w", err)
	}
	return nil
}

// schedulingFlags say when and where the tasks of a new job run, whatever its kind.
type schedulingFlags struct {
	controls                              flagvalue.Controls
	require, avoid                        flagvalue.LabelList
	after, afterAny, afterFail, afterEach flagvalue.JobIDList
	singleton, exclusive, preemptible     bool
}

func (f *schedulingFlags) bind(flags *pflag.FlagSet) {
	f.controls.Bind(flags)
	flags.Var(&f.require, "require", "run only on trackers with the label `KEY=VALUE`; host and rack are labels too (repeatable)")
	flags.Var(&f.avoid, "avoid", "never run on a tracker with the label `KEY=VALUE` (repeatable)")
	flags.Var(&f.after, "after", "start once `JOB` has succeeded (repeatable, or a list)")
	flags.Var(&f.afterAny, "after-any", "start once `JOB` has ended, in any way (repeatable, or a list)")
	flags.Var(&f.afterFail, "after-fail", "start once `JOB` has failed or been killed, and never if it succeeds (repeatable, or a list)")
	flags.Var(&f.afterEach, "after-each", "start each task once the task of the same number in `JOB` has succeeded, and skip it otherwise (repeatable, or a list)")
	flags.BoolVar(&f.singleton, "singleton", false, "start once all your earlier jobs of the same name have ended")
	flags.BoolVar(&f.exclusive, "exclusive", false, "give each task a whole tracker, with all its slots and GPUs")
	flags.BoolVar(&f.preemptible, "preemptible", false, "use idle slots beyond your caps; a task is ended, to run again later, when another job needs its place")
}

// apply overrides those of the spec's controls whose flags were given.
func (f *schedulingFlags) apply(spec *model.JobSpec) {
	flagged := &model.JobSpec{Controls: f.controls.Change(), Require: f.require, Avoid: f.avoid, Singleton: f.singleton, Exclusive: f.exclusive, Preemptible: f.preemptible}
	for i, id := range slices.Concat(f.after, f.afterAny) {
		flagged.After = append(flagged.After, &model.Dependency{Job: uint64(id), Any: i >= len(f.after)})
	}
	for _, id := range f.afterFail {
		flagged.After = append(flagged.After, &model.Dependency{Job: uint64(id), Any: true, Failure: true})
	}
	for _, id := range f.afterEach {
		flagged.After = append(flagged.After, &model.Dependency{Job: uint64(id), Each: true})
	}
	proto.Merge(spec, flagged)
}
