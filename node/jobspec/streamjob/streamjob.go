// Package streamjob turns a Hadoop Streaming command line into a job.
//
// A submitter calls [Parse], adds [Command.StorageEnv] to its own environment, and
// calls [Command.Job]. It then claims [Command.Output] and submits. An option that
// would change the output on Hadoop is either honoured or refused by name, and no
// credential enters the job's settings.
package streamjob

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobfiles/inputs"
	"github.com/drover/drover/node/internal/mapreduce/jobconf"
	"github.com/drover/drover/node/jobspec"
)

var (
	// ErrHelp means that the command line asks for help.
	ErrHelp = errors.New("help was asked for")
	// ErrInput means that the input is missing, unreadable or past a limit. Hadoop
	// exits with 5 for that, and with 1 for bad usage, which all other errors are.
	ErrInput = errors.New("bad input")
)

// A Command is a command line that Drover can honour.
type Command struct {
	// Output is the URL of the output folder.
	Output string
	// Background asks not to wait for the job, and Verbose to be shown its settings.
	Background, Verbose bool
	// StorageEnv holds the KEY=VALUE variables that stand for the S3 endpoint and
	// credentials among the settings. It may hold secrets.
	StorageEnv []string
	// Warnings tell of options that have no effect here.
	Warnings []string

	spec     *model.JobSpec
	input    input
	files    []jobspec.File
	splitter splitter
}

// Parse reads what follows `hadoop jar hadoop-streaming.jar`. It touches no store.
func Parse(args []string) (*Command, error) {
	o, err := parseOptions(args)
	if err != nil {
		return nil, err
	}
	c := &Command{Background: o.has("background"), Verbose: o.has("verbose"), Warnings: o.warnings()}
	c.spec = &model.JobSpec{MapReduce: new(model.MapReduce)}
	conf, err := o.configuration()
	if err != nil {
		return nil, err
	}
	for _, step := range []func(options, *configuration) error{c.setFiles, c.setSteps, c.setPaths, c.setS3, c.setEnvironment, c.setScheduling, c.setSettings} {
		if err := step(o, conf); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// setSettings comes last, when the other steps have added to the settings.
func (c *Command) setSettings(_ options, conf *configuration) error {
	s, mr := conf.public, c.spec.MapReduce
	c.spec.Name = displayName(s.Get(jobconf.JobName))
	c.spec.Retries = uint32(s.Int(jobconf.MapAttempts, 4, 1, model.MaxRetries+1) - 1)
	mr.ReduceRetries = uint32(s.Int(jobconf.ReduceAttempts, 4, 1, model.MaxRetries+1) - 1)
	mr.MapFailuresPercent = uint32(s.Int("mapreduce.map.failures.maxpercent", 0, 0, 100))
	mr.ReduceFailuresPercent = uint32(s.Int("mapreduce.reduce.failures.maxpercent", 0, 0, 100))
	mr.Settings = s.Pairs()
	plan, err := jobconf.Compile(mr)
	if err != nil {
		return err
	}
	// This codec is not refused, since it changes no byte of the output.
	if key := "mapreduce.map.output.compress.codec"; s.Get(key) != "" {
		c.Warnings = append(c.Warnings, fmt.Sprintf("%s has no effect: map output is not compressed, so %.200q is not used", key, s.Get(key)))
	}
	c.splitter = newSplitter(s, plan)
	return s.Err()
}

// displayName fits any name that Hadoop takes into Drover's lists. Tasks get it whole.
func displayName(name string) string {
	if name == "" {
		return "streamjob"
	}
	name = strings.Join(strings.FieldsFunc(name, unicode.IsControl), " ")
	return strings.ToValidUTF8(name[:min(len(name), model.MaxNameBytes)], "")
}

// Job reads the files to ship, lists the input, records its state and cuts it into splits. The job's
// output is yet to be claimed.
func (c *Command) Job(ctx context.Context) (*jobspec.Job, error) {
	job := &jobspec.Job{Spec: proto.CloneOf(c.spec)}
	if len(c.files) > 0 {
		if err := job.Ship(ctx, c.files); err != nil {
			return nil, err
		}
	}
	files, err := c.input.list(ctx)
	if err != nil {
		return nil, inputError{err}
	}
	job.Spec.MapReduce.NewCodecs = slices.ContainsFunc(files, needsFormat2)
	splits, err := c.splitter.cut(ctx, files)
	if err != nil {
		return nil, inputError{err}
	}
	if job.InputManifest, err = inputs.NewManifest(ctx, files, splits); err != nil {
		return nil, inputError{err}
	}
	err = job.SetItems(func(yield func(string) bool) {
		for _, split := range splits {
			if !yield(split.String()) {
				return
			}
		}
	})
	if err != nil {
		return nil, inputError{fmt.Errorf("of the input's splits, %w", err)}
	}
	return job, nil
}

// An inputError is ErrInput, in words that fit the case.
type inputError struct{ error }

func (e inputError) Unwrap() []error { return []error{ErrInput, e.error} }
