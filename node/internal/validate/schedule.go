package validate

import (
	"errors"
	"fmt"
	"regexp"
	"sync"

	"github.com/drover/drover/fsm/model"
)

var scheduleName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,63}$`) })

// Schedule reports the first reason why a schedule cannot have this name, or make jobs of this spec.
func Schedule(name string, spec *model.JobSpec) error {
	switch {
	case !scheduleName().MatchString(name):
		return fmt.Errorf("%.80q is not a usable name for a schedule: use up to 64 letters, digits, '.', '_' and '-', starting with a letter or digit", name)
	case spec.GetOutput() != nil || spec.GetMapReduce() != nil:
		return errors.New("a schedule's job cannot have an output folder, since each job needs a new one: have the command write to a path with $DROVER_TICK in it")
	case len(spec.GetAfter()) > 0 || spec.GetRetry() != nil:
		return errors.New("a schedule's job cannot follow or retry another job, which runs only once: put all steps in its command")
	}
	return Spec(spec)
}
