package base

import (
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/cmd/drover/internal/screen"
	"github.com/drover/drover/node/api"
)

// An EventJSON is an event as --json prints it.
type EventJSON struct {
	Seq      uint64     `json:"seq"`
	Time     *time.Time `json:"time"`
	Kind     string     `json:"kind"`
	By       string     `json:"by"`
	Message  string     `json:"message"`
	Jobs     []string   `json:"jobs"`
	Tracker  string     `json:"tracker"`
	Task     *uint64    `json:"task"`
	Attempt  *uint32    `json:"attempt"`
	TaskName string     `json:"task_name"`
	Routine  bool       `json:"routine"`
}

// NewEventJSON converts an event.
func NewEventJSON(e *api.Event) EventJSON {
	return EventJSON{e.Seq, JSONTime(e.AtMs), e.Kind, e.By, e.Message, append([]string{}, e.Jobs...), e.Tracker, e.Task, e.Attempt, e.TaskName, e.Routine}
}

const kindWidth = len("leadership_transferred") // the longest

// EventFlags are the flags of a command that prints events.
type EventFlags struct {
	JSONFlag
	Follow bool
}

// WithFlags adds --follow and --json to cmd.
func (f *EventFlags) WithFlags(cmd *cobra.Command, followHelp string) *cobra.Command {
	cmd.Flags().BoolVarP(&f.Follow, "follow", "f", false, followHelp+"; with --json, one object a line")
	return f.WithJSON(cmd)
}

// Print prints events as they arrive.
func (f *EventFlags) Print(s *screen.Screen, events iter.Seq2[*api.Event, error]) error {
	if f.JSON && !f.Follow {
		return PrintJSONArray(s, events, NewEventJSON)
	}
	none := true
	for event, err := range events {
		if err == nil {
			none, err = false, f.printLine(s, event)
		}
		if err != nil {
			return err
		}
	}
	if none && !f.JSON {
		s.Say("no events")
	}
	return nil
}

// printLine uses columns of fixed width, since it cannot wait to measure later lines.
func (f *EventFlags) printLine(s *screen.Screen, e *api.Event) error {
	if f.JSON {
		return errors.Join(screen.JSONLine(s, NewEventJSON(e)), s.Flush())
	}
	by := present.When(e.By != "", "["+e.By+"]")
	fmt.Fprintf(s, "%s  %-*s  %s\n", present.LocalTime(e.AtMs), kindWidth, screen.Escape(e.Kind), screen.Escape(present.Join(" ", e.Message, by)))
	return s.Flush()
}
