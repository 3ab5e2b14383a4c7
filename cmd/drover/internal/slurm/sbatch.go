package slurm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/drover/drover/cluster/pkg/fileutil"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/cmd/drover/internal/slurm/batch"
	"github.com/drover/drover/cmd/drover/internal/slurm/queue"
	"github.com/drover/drover/cmd/drover/internal/slurm/syntax"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
)

func (in *invocation) sbatch(ctx context.Context, flags syntax.Settings, operands []string) error {
	script, err := in.readScript(ctx, flags, operands)
	if err != nil {
		return err
	}
	var directives syntax.Settings
	if !flags.Has("wrap") {
		if directives, err = syntax.Directives(batch.SbatchOptions(), script.Text); err != nil {
			return err
		}
	}
	s, err := batch.Merge(directives, batch.SbatchEnvironment(), flags)
	if err != nil {
		return err
	} else if directives.Has("wrap") {
		return errors.New("--wrap is not supported in an #SBATCH line: write the command in the script")
	}
	for _, prefix := range []string{"#PBS", "#BSUB"} {
		if line := syntax.FindDirective(script.Text, prefix); line > 0 && !s.Has("ignore-pbs") && !flags.Has("wrap") {
			return fmt.Errorf("line %d of the script: %s lines are not supported: rewrite them as #SBATCH lines, or give --ignore-pbs", line, prefix)
		}
	}

	c, id, err := in.submit(ctx, s, script)
	if err != nil || s.Has("test-only") {
		return err
	}
	if s.Has("parsable") {
		in.printf("%d\n", id.Number())
	} else if !s.Has("quiet") {
		in.printf("Submitted batch job %d\n", id.Number())
	}
	if err := in.out.Flush(); err != nil {
		return fmt.Errorf("job %d was submitted, but its id could not be printed: %s", id.Number(), err.Error()) // not wrapped: a broken pipe counts here
	}
	if s.Has("mail-type") && !s.Has("quiet") {
		in.remark("Drover sends no mail, so --mail-type has no effect")
	}
	if !s.Has("wait") {
		return nil
	}
	if _, err := c.Wait(ctx, id.String(), nil); err != nil {
		return err
	}
	rows, err := endedRows(ctx, c, id)
	if err != nil {
		return err
	}
	worst := 0
	for _, row := range rows {
		if code, _ := row.Exit(); row.State != queue.Completed {
			worst = max(worst, code, 1)
		}
	}
	return exitCode(worst)
}

// endedRows returns the rows of a job that has ended, of which there is at least one.
func endedRows(ctx context.Context, c queue.Cluster, id model.JobID) ([]queue.Row, error) {
	rows, err := c.Rows(ctx, queue.Query{IDs: []syntax.ID{{Job: id.Number()}}})
	if err == nil && len(rows) == 0 {
		err = fmt.Errorf("job %d has ended, but has left no record of how", id.Number())
	}
	return rows, err
}

func (in *invocation) readScript(ctx context.Context, flags syntax.Settings, operands []string) (script batch.Script, err error) {
	if command, wraps := flags.Lookup("wrap"); wraps && len(operands) > 0 {
		return script, fmt.Errorf("--wrap leaves no place for the argument %.60q: put quotes around the whole command", operands[0])
	} else if wraps {
		return batch.Script{Name: "wrap", Text: []byte("#!/bin/sh\n" + command + "\n")}, nil
	}

	source := in.Stdin
	if script.Name = "sbatch"; len(operands) > 0 {
		path := findScript(operands[0])
		if source, err = os.Open(path); err != nil {
			return script, fmt.Errorf("Unable to open file %s: %w", operands[0], fileutil.WithoutPath(err))
		}
		defer source.Close()
		if absolute, err := filepath.Abs(path); err == nil {
			path = absolute
		}
		script.Name, script.Args, script.Command = filepath.Base(path), operands[1:], strings.Join(append([]string{path}, operands[1:]...), " ")
	} else if screen.IsTerminal(source) {
		in.remark("type the script, then Ctrl-D")
	}
	if script.Text, err = readInput(ctx, source); err != nil {
		return script, fmt.Errorf("cannot read the script: %w", fileutil.WithoutPath(err))
	}
	return script, checkScript(script.Text)
}

// findScript returns the path of a script. One that is not in the working directory may be on the PATH.
func findScript(name string) string {
	if _, err := os.Stat(name); err != nil && !strings.Contains(name, "/") {
		for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
			if info, err := os.Stat(filepath.Join(dir, name)); err == nil && !info.IsDir() {
				return filepath.Join(dir, name)
			}
		}
	}
	return name
}

// readInput reads all of a file that is to be shipped with a job, unless ctx ends first.
func readInput(ctx context.Context, from io.Reader) ([]byte, error) {
	const most = model.MaxFilesBytes / 2
	var text []byte
	done := make(chan error, 1)
	go func() {
		var err error
		if text, err = io.ReadAll(io.LimitReader(from, most+1)); len(text) > most {
			err = fmt.Errorf("it is past the limit of %d MiB: keep large data in a file that the trackers can read", most>>20)
		}
		done <- err
	}()
	select {
	case err := <-done:
		return text, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func checkScript(text []byte) error {
	switch {
	case len(bytes.TrimSpace(text)) == 0:
		return errors.New("the batch script is empty: name a script, give one on stdin, or use --wrap")
	case bytes.HasPrefix(text, []byte("\ufeff")), bytes.HasPrefix(text, []byte("\xff\xfe")), bytes.HasPrefix(text, []byte("\xfe\xff")):
		return errors.New("the batch script starts with a byte order mark, which hides its #! line: save it as UTF-8 without one, as dos2unix does")
	case !bytes.HasPrefix(text, []byte("#!")):
		return errors.New("this does not look like a batch script: its first line must name an interpreter, as #!/bin/sh does")
	case bytes.Contains(text, []byte("\r\n")):
		return errors.New("the batch script has DOS line breaks, which a shell takes for part of each command: convert it with dos2unix")
	case bytes.Contains(text, []byte("\r")) && !bytes.Contains(bytes.TrimSpace(text), []byte("\n")):
		return errors.New("the batch script has old Mac line breaks, so a shell sees one line: convert it with mac2unix")
	case bytes.IndexByte(text, 0) >= 0:
		return errors.New("the batch script has a NUL byte, so it is no text: save it as UTF-8, or run the program with --wrap")
	}
	return nil
}

// submit creates a job. With --test-only it stops short of that, and says so.
func (in *invocation) submit(ctx context.Context, s syntax.Settings, script batch.Script) (c queue.Cluster, id model.JobID, err error) {
	request, err := batch.NewRequest(s, script)
	if err != nil {
		return c, 0, err
	}
	defer func() {
		if err != nil {
			err = fmt.Errorf("Batch job submission failed: %w", err)
		}
	}()
	if c, err = in.connect(ctx); err != nil {
		return c, 0, err
	}
	trackers, err := c.Trackers(ctx)
	if err != nil {
		return c, 0, err
	}
	var defaultLimit time.Duration
	if request.NeedsDefaultLimit() {
		if defaultLimit, _, err = timeLimits(ctx, c); err != nil {
			return c, 0, err
		}
	}
	job, err := request.Job(records(trackers), defaultLimit)
	if err != nil {
		return c, 0, err
	} else if s.Has("test-only") {
		fmt.Fprintf(in.Stderr, "%s: the job fits on the cluster, and was not submitted\n", in.name)
		return c, 0, nil
	}

	if partition := batch.PartitionsIn(job.Spec.Require)[0]; !batch.HasTrackers(partition, records(trackers)) && !s.Has("quiet") {
		in.remark("no tracker is in the partition %s, so the job waits for one; `sinfo` lists the others, for --partition", partition)
	}

	// Ctrl-C must not leave a job that the user does not know of.
	job.Umask = &in.Umask
	res, err := c.Submit(context.WithoutCancel(ctx), job, "")
	if _, unknown := errors.AsType[*client.UnknownOutcomeError](err); unknown {
		return c, 0, fmt.Errorf("%w; look for it with `squeue --me` before you submit it again", err)
	} else if errors.Is(err, client.ErrNotFound) && len(job.Spec.After) > 0 {
		return c, 0, fmt.Errorf("Job dependency problem: %w", err)
	} else if err != nil {
		return c, 0, err
	}
	id, err = model.ParseJobID(res.Job)
	return c, id, err
}

func records(trackers []*api.Tracker) (all []*model.Tracker) {
	for _, t := range trackers {
		if !t.Lost() {
			all = append(all, t.Record())
		}
	}
	return all
}

// timeLimits returns the time limit of a job that gives none, and the longest that a job may have. 0 is none.
func timeLimits(ctx context.Context, c queue.Cluster) (byDefault, most time.Duration, _ error) {
	settings, err := c.Settings(ctx)
	for _, s := range settings {
		switch limit, _ := model.ParseDuration(s.Value); s.Key { // "none" gives 0
		case "jobs.default-time-limit":
			byDefault = limit
		case "jobs.max-time-limit":
			most = limit
		}
	}
	if byDefault == 0 || most > 0 && most < byDefault {
		byDefault = most
	}
	return byDefault, most, err
}
