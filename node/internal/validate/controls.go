package validate

import (
	"errors"
	"fmt"
	"time"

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
	}
	return nil
}

// checkPlacement checks what says when and where a job's tasks run.
func checkPlacement(spec *model.JobSpec) error {
	switch {
	case len(spec.After) > model.MaxAfter:
		return fmt.Errorf("the job waits for %d others, past the limit of %d: have a job that does nothing wait for some of them, and wait for that job", len(spec.After), model.MaxAfter)
	case len(spec.Require) > model.MaxLabels:
		return fmt.Errorf("the job requires %d labels, past the limit of %d: require fewer", len(spec.Require), model.MaxLabels)
	case len(spec.Near) > maxNearPieces:
		return fmt.Errorf("the --near host has more than %d parts: put its name in one column", maxNearPieces)
	case spec.Speculate && spec.OnLost == model.JobSpec_FAIL:
		return errors.New("--speculate may run a task twice, which --on-lost fail is there to prevent: give only one")
	}
	for _, label := range spec.Require {
		if err := model.CheckLabel(label); err != nil {
			return err
		}
	}
	for _, piece := range spec.Near {
		if _, isColumn := piece.Kind.(*model.Piece_Column); len(piece.GetText()) > model.MaxTrackerNameBytes || isColumn && int(piece.GetColumn()) >= len(spec.Columns) {
			return errors.New("the --near host has too long a name, or is in a column that the job lacks: correct it")
		}
	}
	return Controls(spec.Controls)
}

const maxNearPieces = 16
