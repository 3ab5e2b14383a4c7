package jobspec

import (
	"errors"
	"io"
	"strings"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/command"
	"github.com/drover/drover/node/internal/jobfiles/attach"
	"github.com/drover/drover/node/internal/validate"
)

// Validate reports the first reason why a cluster would refuse a spec, whatever its state.
func Validate(spec *model.JobSpec) error { return validate.Spec(spec) }

// A Command gives the arguments of each task of a job, as a tracker would run them.
type Command = command.Command

// Compile finds the placeholders in a spec's command.
func Compile(spec *model.JobSpec) (*Command, error) { return command.Compile(spec) }

// Unpack writes the FILES stream of an attempt into dir, which must exist. It overwrites nothing,
// and writes nothing outside dir.
func Unpack(r io.Reader, dir string) error { return attach.Unpack(r, dir) }

// SetNear has each task prefer a host, whose name may have the placeholders of a
// command. The job must have its tasks already.
func (j *Job) SetNear(host string) error {
	pieces, err := command.ParseHost(j.Spec, host)
	if err == nil {
		j.Spec.Near = pieces
	}
	return err
}

// SimplifyEnv moves those of the spec's EnvTemplates that have no placeholders to its Env, so that the job needs
// format 2 only if it uses them. The job must have its tasks already.
func (j *Job) SimplifyEnv() error {
	templates, plain, err := command.SplitVariables(j.Spec)
	if err == nil {
		j.Spec.EnvTemplates, j.Spec.Env = templates, append(j.Spec.Env, plain...)
	}
	return err
}

// ParsePriority reads one of Hadoop's five priorities, such as VERY_HIGH or very-high.
func ParsePriority(text string) (model.Priority, error) {
	priority, ok := model.Priority_value[strings.ToUpper(strings.ReplaceAll(text, "-", "_"))]
	if !ok {
		return 0, errors.New("give very-low, low, normal, high or very-high")
	}
	return model.Priority(priority), nil
}
