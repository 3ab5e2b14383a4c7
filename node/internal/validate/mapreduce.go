package validate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/command"
	"github.com/drover/drover/node/internal/jobfiles/outdir"
	"github.com/drover/drover/node/internal/mapreduce/jobconf"
)

func checkMapReduce(spec *model.JobSpec) error {
	mr := spec.MapReduce
	switch {
	case len(spec.Command)+len(spec.Ranges)+len(spec.Cwd) > 0 || spec.Shell || spec.OnLost != model.JobSpec_RERUN:
		return errors.New("a MapReduce job has no command, array, working directory or on-lost policy: leave those out")
	case len(spec.EnvTemplates) > 0:
		return errors.New("a MapReduce job has no placeholders: give its variables plain values")
	case len(mr.ProtoReflect().GetUnknown()) > 0:
		return errUnknownSettings
	case spec.Output == nil:
		return errors.New("a MapReduce job needs an output folder: claim one")
	}
	for _, arg := range slices.Concat(mr.Mapper, mr.Combiner, mr.Reducer) {
		if err := command.CheckArg(arg); err != nil {
			return fmt.Errorf("a word of the mapper, the combiner or the reducer %w", err)
		}
	}
	_, err := jobconf.Compile(mr)
	return cmp.Or(checkEnv(mr.Settings, "setting"), err, outdir.Validate(spec.Output))
}
