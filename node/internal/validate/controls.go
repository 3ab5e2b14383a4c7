package validate

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/fsm/model"
)

const maxTimeLimit = 10 * 365 * 24 * time.Hour

// Controls reports the first reason why a job cannot have some controls.
func Controls(c *model.Controls) error {
	switch {
	case model.Priority_name[int32(c.GetPriority())] == "":
		return fmt.Errorf("the priority %d is unknown: give VERY_LOW, LOW, NORMAL, HIGH or VERY_HIGH", c.GetPriority())
	case c.GetCpus() > model.MaxSlots:
		return fmt.Errorf("no tracker can have %d CPUs: ask for at most %d", c.GetCpus(), model.MaxSlots)
	case c.GetGpus() > model.MaxGPUs:
		return fmt.Errorf("no tracker can have %d GPUs: ask for at most %d", c.GetGpus(), model.MaxGPUs)
	case c.GetMemoryBytes() > model.MaxMemoryBytes:
		return fmt.Errorf("no tracker can have %s of memory: ask for at most %s", humanize.IBytes(c.GetMemoryBytes()), humanize.IBytes(model.MaxMemoryBytes))
	case c.GetTimeLimitMs() < 0 || c.GetTimeLimitMs() > maxTimeLimit.Milliseconds():
		return errors.New("the time limit is negative, or more than ten years: give another, or none")
	case len(c.ProtoReflect().GetUnknown()) > 0:
		return errUnknownSettings
	case c.GetKillGraceMs() < 0 || c.GetKillGraceMs() > model.MaxKillGrace.Milliseconds():
		return fmt.Errorf("the --kill-grace is negative, or past the limit of %s: give a shorter one, and use --warn-signal for an earlier notice", model.FormatDuration(model.MaxKillGrace))
	case len(c.GetComment()) > model.MaxCommentBytes:
		return fmt.Errorf("the --comment is longer than the limit of %s: shorten it", humanize.IBytes(model.MaxCommentBytes))
	case !utf8.ValidString(c.GetComment()):
		return errors.New("the --comment is not valid UTF-8: convert it, as with iconv")
	}
	return checkWarning(c)
}

// checkWarning leaves a warning without a time limit to the leader, which knows the job's limit and the default.
func checkWarning(c *model.Controls) error {
	signal, beforeMS := c.GetWarnSignal(), c.GetWarnBeforeMs()
	switch {
	case c == nil, c.WarnSignal == nil && c.WarnBeforeMs == nil, c.WarnSignal != nil && signal == "" && beforeMS == 0:
		return nil
	case signal == "" || beforeMS <= 0 || beforeMS > maxTimeLimit.Milliseconds():
		return errors.New("a warning needs a signal, and a positive time of at most ten years: give both, as in --warn-signal USR1@5m")
	case signal == "KILL" || signal == "STOP":
		return fmt.Errorf("no process can catch SIG%s, so it is no warning: give --warn-signal another, such as USR1", signal)
	case c.GetTimeLimitMs() > 0 && beforeMS >= c.GetTimeLimitMs():
		return errors.New("--warn-signal comes before the job's time limit, so give a --time-limit that is longer than the warning")
	}
	standard, err := model.ParseSignal(signal)
	if err == nil && standard != signal {
		return fmt.Errorf("the warning's signal %.40q must be written %s", signal, standard)
	}
	return err
}

// checkPlacement checks what says when and where a job's tasks run.
func checkPlacement(spec *model.JobSpec) error {
	switch {
	case len(spec.After) > model.MaxAfter:
		return fmt.Errorf("the job waits for %d others, past the limit of %d: have a job that does nothing wait for some of them, and wait for that job", len(spec.After), model.MaxAfter)
	case len(spec.Avoid) > model.MaxAvoided:
		return fmt.Errorf("the job avoids %d labels, past the limit of %d: require one that the other trackers have", len(spec.Avoid), model.MaxAvoided)
	case len(spec.Require) > model.MaxLabels:
		return fmt.Errorf("the job requires %d labels, past the limit of %d: require fewer", len(spec.Require), model.MaxLabels)
	case len(spec.Near) > maxNearPieces:
		return fmt.Errorf("the --near host has more than %d parts: put its name in one column", maxNearPieces)
	case spec.Speculate && spec.OnLost == model.JobSpec_FAIL:
		return errors.New("--speculate may run a task twice, which --on-lost fail is there to prevent: give only one")
	case spec.Preemptible && spec.OnLost == model.JobSpec_FAIL:
		return errors.New("--preemptible may end a task and run it again, which --on-lost fail is there to prevent: give only one")
	}
	for _, label := range slices.Concat(spec.Require, spec.Avoid) {
		if err := model.CheckLabel(label); err != nil {
			return err
		}
	}
	for _, piece := range spec.Near {
		if _, isColumn := piece.Kind.(*model.Piece_Column); len(piece.GetText()) > model.MaxTrackerNameBytes || isColumn && int(piece.GetColumn()) >= len(spec.Columns) {
			return errors.New("the --near host has too long a name, or is in a column that the job lacks: correct it")
		}
	}
	return cmp.Or(checkDependencies(spec), Controls(spec.Controls))
}

const maxNearPieces = 16
