package flagvalue

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/jobspec"
)

// Controls are the flags for a job's priority and limits, which can also be changed while it
// runs.
type Controls struct{ given model.Controls }

// Bind adds the flags to a command's.
func (f *Controls) Bind(flags *pflag.FlagSet) {
	c := &f.given
	flags.Var(optional(&c.Priority, jobspec.ParsePriority), "priority", "the job's `PRIORITY` among yours: very-low, low, normal, high or very-high")
	flags.Var(optionalLimit(&c.MaxRunning, upTo(math.MaxInt32)), "max-running", "run at most `N` tasks at once")
	flags.Var(optionalLimit(&c.MaxFails, upTo(math.MaxInt32)), "max-fails", "stop the job once `N` tasks have failed")
	flags.Var(optionalLimit(&c.TimeLimitMs, parseMilliseconds), "time-limit", "fail an attempt that runs for longer than `DURATION`")
	flags.Var(optional(&c.KillGraceMs, parseGrace), "kill-grace", "give an attempt that is being ended `DURATION` from SIGTERM to SIGKILL (default 5s)")
	flags.Var(warningFlag{c}, "warn-signal", "send a signal some time before the time limit, as in USR1@5m")
	flags.Var(optionalLimit(&c.Cpus, upTo(model.MaxSlots)), "cpus", "give each task `N` slots")
	flags.Var(optionalLimit(&c.MemoryBytes, parseBytes), "memory", "give each task `SIZE` of memory, and fail an attempt that takes more")
	flags.Var(optionalLimit(&c.Gpus, upTo(model.MaxGPUs)), "gpus", "give each task `N` GPUs of its own, in CUDA_VISIBLE_DEVICES")
	flags.Var(optional(&c.Comment, parseComment), "comment", "any `TEXT` to show with the job, which every user can read")
}

// Change returns the controls whose flags were given, or nil if none was.
func (f *Controls) Change() *model.Controls {
	if proto.Size(&f.given) == 0 {
		return nil
	}
	return proto.CloneOf(&f.given)
}

// An optionalFlag sets a field that stays nil if the flag is left out.
type optionalFlag[T any] struct {
	field **T
	parse func(string) (T, error)
}

func optional[T any](field **T, parse func(string) (T, error)) pflag.Value {
	return optionalFlag[T]{field, parse}
}

// optionalLimit is like optional, but also takes 0 or "none" to mean no limit.
func optionalLimit[T any](field **T, parse func(string) (T, error)) pflag.Value {
	return optional(field, func(text string) (limit T, err error) {
		if text == "0" || strings.EqualFold(text, "none") {
			return limit, nil
		}
		if limit, err = parse(text); err != nil {
			err = fmt.Errorf("%w, or none", err)
		}
		return limit, err
	})
}

func (o optionalFlag[T]) Set(text string) error {
	value, err := o.parse(text)
	if err == nil {
		*o.field = &value
	}
	return err
}

func (o optionalFlag[T]) String() string {
	if *o.field == nil {
		return ""
	}
	return fmt.Sprint(**o.field)
}

func (optionalFlag[T]) Type() string { return "VALUE" }

func upTo(most int) func(string) (uint32, error) {
	return func(text string) (uint32, error) {
		n := Count{Max: most}
		err := n.Set(text)
		return uint32(n.Value), err
	}
}

func parseMilliseconds(text string) (int64, error) {
	var d Duration
	if err := d.Set(text); err != nil {
		return 0, err
	} else if time.Duration(d) < time.Millisecond { // it would round to 0, which means no limit
		return 0, errors.New("give at least 1ms")
	}
	return time.Duration(d).Milliseconds(), nil
}

func parseGrace(text string) (int64, error) {
	grace, err := parseDuration(text)
	if err != nil || grace < 0 || grace > model.MaxKillGrace {
		return 0, fmt.Errorf("give a duration with a unit, from 0s to %s", model.FormatDuration(model.MaxKillGrace))
	}
	return grace.Milliseconds(), nil
}

func parseComment(text string) (string, error) { return text, nil }

func parseBytes(text string) (uint64, error) {
	var s Size
	err := s.Set(text)
	return uint64(s), err
}
