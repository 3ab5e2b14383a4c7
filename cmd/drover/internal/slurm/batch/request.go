package batch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/drover/drover/cmd/drover/internal/slurm/syntax"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/jobspec"
)

// KillGrace is the time from SIGTERM to SIGKILL, which Slurm calls KillWait.
const KillGrace = 30 * time.Second

// A Script is what a job runs.
type Script struct {
	Text []byte
	Args []string
	// Name is the job's name if it is given none.
	Name string
	// Command is what is shown of it: its path and its arguments.
	Command string
	// Attached leaves its stdout and stderr to Drover, for srun to read.
	Attached bool
	// Stdin is the input of an attached script.
	Stdin []byte
}

// interpreter returns the words of the script's #! line.
func (s Script) interpreter() []string {
	line, _, _ := bytes.Cut(bytes.TrimPrefix(s.Text, []byte("#!")), []byte("\n"))
	return strings.Fields(string(line))
}

var loginShellLine = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`[/ ](ba|da|k|z)?sh( -[-a-z]+)* (--login|-[a-z]*l[a-z]*)( -[-a-z]+)*$`)
})

// loginShell returns the script's interpreter if that is a Bourne shell which reads the profile first, or else nil.
func (s Script) loginShell() []string {
	if words := s.interpreter(); loginShellLine().MatchString(strings.Join(words, " ")) {
		return words
	}
	return nil
}

// A Request is a job whose options have been read, but not yet compared with a cluster.
type Request struct {
	settings    syntax.Settings
	script      Script
	resources   Resources
	description Description
	spec        *model.JobSpec
	submitDir   string
	appends     bool
	// defaultThreads is set if the submitter has passed on none of model.ThreadVariables.
	defaultThreads bool
}

// NewRequest reads the options of a job.
func NewRequest(s syntax.Settings, script Script) (_ *Request, err error) {
	r := &Request{settings: s, script: script}
	if r.resources, err = ParseResources(s); err != nil {
		return nil, err
	}
	if r.appends, err = ParseOpenMode(s.Get("open-mode")); err != nil {
		return nil, err
	}
	r.spec = &model.JobSpec{
		Name: cmp.Or(s.Get("job-name"), script.Name), Exclusive: r.resources.wholeNode,
		Controls: &model.Controls{
			Cpus: new(uint32(min(r.resources.cpus, model.MaxSlots+1))), Gpus: new(uint32(min(r.resources.GPUs, model.MaxGPUs+1))),
			MemoryBytes: new(min(r.resources.memory, model.MaxMemoryBytes/syntax.MiB+1) * syntax.MiB),
			KillGraceMs: new(KillGrace.Milliseconds()), Held: new(s.Has("hold")), Comment: new(s.Get("comment")),
		},
	}
	for _, setting := range s {
		switch setting.Name {
		case "requeue":
			r.spec.OnLost = model.JobSpec_RERUN
		case "no-requeue":
			r.spec.OnLost = model.JobSpec_FAIL
		}
	}
	if err := cmp.Or(r.readArray(), r.readTiming(), r.readDependencies(), r.readNice()); err != nil {
		return nil, err
	}
	return r, r.describe()
}

// ParseOpenMode reports whether the value of --open-mode says to append.
func ParseOpenMode(mode string) (appends bool, _ error) {
	if mode = strings.ToLower(mode); !slices.Contains([]string{"", "a", "append", "t", "truncate"}, mode) {
		return false, syntax.UsageError(fmt.Sprintf("Invalid --open-mode specification %.40q: give append or truncate", mode))
	}
	return strings.HasPrefix(mode, "a"), nil
}

func (r *Request) readArray() error {
	text, given := r.settings.Lookup("array")
	if !given {
		return nil
	}
	indexes, throttle, err := syntax.ParseArray(text)
	r.spec.Ranges, r.spec.Controls.MaxRunning = indexes, &throttle
	return err
}

func (r *Request) readTiming() error {
	c := r.spec.Controls
	if text, given := r.settings.Lookup("time"); given {
		limit, err := syntax.ParseLimit(text)
		if err != nil {
			return syntax.UsageError("Invalid --time specification: " + err.Error())
		} else if limit > 0 {
			c.TimeLimitMs = new(limit.Milliseconds())
		}
	}
	text, given := r.settings.Lookup("signal")
	if !given {
		return nil
	}
	flags, rest, hasFlags := strings.Cut(strings.ToUpper(text), ":")
	if !hasFlags {
		flags, rest = "", flags
	}
	signal, digits, _ := strings.Cut(rest, "@")
	name, err := syntax.ParseSignal(signal)
	seconds, timeErr := strconv.ParseUint(cmp.Or(digits, "60"), 10, 16)
	if err != nil || timeErr != nil || strings.Trim(flags, "BR") != "" {
		return syntax.UsageError(fmt.Sprintf("Invalid --signal specification %.40q: write [B:]SIGNAL[@SECONDS], with one of %s", text, strings.Join(model.Signals(), ", ")))
	}
	target := syntax.StepsTarget
	if strings.Contains(flags, "B") {
		target = model.MainProcess
	}
	c.WarnSignal, c.WarnBeforeMs = new(name+":"+target), new(int64(max(seconds, 1))*1000)
	return nil
}

// FitWarning makes the warning in some controls fit a time limit. With no limit there is no warning, and one that
// would come before the start comes halfway instead.
func FitWarning(c *model.Controls, limit time.Duration) {
	switch {
	case c.GetWarnSignal() == "":
	case limit == 0:
		c.WarnSignal, c.WarnBeforeMs = new(""), nil
	case c.GetWarnBeforeMs() >= limit.Milliseconds():
		c.WarnBeforeMs = new(limit.Milliseconds() / 2)
	}
}

func (r *Request) readDependencies() error {
	text := r.settings.Get("dependency")
	problem := func(format string, args ...any) error {
		return fmt.Errorf("Job dependency problem: --dependency=%.100s: %s", text, fmt.Sprintf(format, args...))
	}
	if strings.Contains(text, "?") {
		return problem("a choice with ? is not supported; join them with commas to wait for all")
	}
	for _, item := range syntax.SplitList(text) {
		kind, jobs, hasJobs := strings.Cut(strings.ToLower(item), ":")
		if kind == "singleton" && !hasJobs {
			r.spec.Singleton = true
			continue
		} else if _, err := syntax.ParseID(kind); err == nil && !hasJobs {
			kind, jobs = "afterany", kind
		}
		for job := range strings.SplitSeq(jobs, ":") {
			id, err := syntax.ParseID(job)
			d := &model.Dependency{Job: id.Job, Any: kind == "afterany" || kind == "afternotok", Failure: kind == "afternotok", Each: kind == "aftercorr"}
			switch {
			case kind != "afterok" && d.NeedsSuccess():
				return problem("%.40s is not supported; give afterok, afterany, afternotok, aftercorr or singleton", kind)
			case err != nil:
				return problem("%v", err)
			case id.Elements != nil:
				return problem("waiting for one element of an array is not supported; name job %d, or use aftercorr", id.Job)
			}
			r.spec.After = append(r.spec.After, d)
		}
	}
	return nil
}

func (r *Request) readNice() error {
	text, given := r.settings.Lookup("nice")
	switch nice, err := strconv.Atoi(cmp.Or(text, "100")); {
	case err != nil:
		return syntax.UsageError(fmt.Sprintf("Invalid --nice value %.40q: give a whole number", text))
	case given && nice > 0:
		r.spec.Controls.Priority = new(model.Priority_LOW)
	case nice < 0:
		r.spec.Controls.Priority = new(model.Priority_HIGH)
	}
	return nil
}

func (r *Request) describe() (err error) {
	if r.submitDir, err = syscall.Getwd(); err != nil { // the real path, to which ".." is relative
		return errors.New("cannot tell the current directory, which may have been deleted: change to another")
	}
	s := r.settings
	r.description = Description{
		Command: r.script.Command, Dir: s.Get("chdir"), Account: s.Get("account"), QOS: s.Get("qos"), Features: s.Get("constraint"),
		Tasks: countText(r.resources.Tasks), CPUsPerTask: countText(r.resources.CPUsPerTask), MemoryPerCPU: countText(r.resources.memoryPerCPU),
	}
	d := &r.description
	if !filepath.IsAbs(d.Dir) {
		d.Dir = filepath.Join(r.submitDir, d.Dir)
	}
	if r.script.Attached {
		return nil
	}
	file := func(option string) string {
		if strings.EqualFold(s.Get(option), "none") {
			return os.DevNull
		}
		return s.Get(option)
	}
	if d.Input, d.Output, d.Error = file("input"), file("output"), file("error"); d.Output == "" {
		if d.Output = "slurm-%j.out"; len(r.spec.Ranges) > 0 {
			d.Output = "slurm-%A_%a.out"
		}
	}
	return nil
}

// countText gives "" for 0.
func countText(n uint64) string { return strings.TrimLeft(strconv.FormatUint(n, 10), "0") }

// NeedsDefaultLimit reports whether Job needs the time limit of the cluster's jobs that give none.
func (r *Request) NeedsDefaultLimit() bool {
	return r.spec.Controls.WarnSignal != nil && r.spec.Controls.TimeLimitMs == nil
}

// Job returns the job to submit to a cluster with the given trackers. It refuses one that none of them could run.
func (r *Request) Job(trackers []*model.Tracker, defaultLimit time.Duration) (*jobspec.Job, error) {
	FitWarning(r.spec.Controls, cmp.Or(time.Duration(r.spec.Controls.GetTimeLimitMs())*time.Millisecond, defaultLimit))
	partition, err := r.place(trackers)
	if err != nil {
		return nil, err
	}
	exported, err := Exported(r.settings.Get("export"), submittersEnvironment())
	if err != nil {
		return nil, err
	}
	programs := r.setEnvironment(exported, partition)
	programs[scriptName] = r.script.Text
	if len(r.script.Stdin) > 0 {
		programs[stdinName] = r.script.Stdin
	}
	programs[launcherName] = r.launcher(programs)

	job := &jobspec.Job{Spec: r.spec}
	job.Spec.Command = r.description.command()
	return job, job.ShipPrograms(programs)
}
