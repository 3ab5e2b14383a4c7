package state

import (
	"errors"
	"fmt"

	"github.com/drover/drover/fsm/model"
)

// ErrNewerFormat means that a later release wrote an entry or a snapshot.
var ErrNewerFormat = errors.New("it was written by a newer Drover; upgrade this jobtracker")

// CheckFormat reports whether this build reads a format.
func CheckFormat(format uint32) error {
	if format > model.Format {
		return fmt.Errorf("it has format %d, and this build reads up to %d: %w", format, model.Format, ErrNewerFormat)
	}
	return nil
}

// Format is the cluster's active format. A transition that a format has changed reads it,
// so that an old log replays to the state that the old release reached, and so that old
// and new replicas agree during an upgrade.
func (s *State) Format() uint32 { return s.format }

func (s *State) raiseFormat(c *model.RaiseFormat) error {
	if c.Format > model.Format || c.HistoryWriter == "" {
		return fmt.Errorf("%w: format %d is unknown, or comes without a history writer", ErrInvalid, c.Format)
	} else if c.Format <= s.format {
		return nil
	}
	if s.format == model.FirstFormat {
		s.historyWriter = c.HistoryWriter
	}
	s.format = c.Format
	s.emit(model.Event{Kind: model.Notice_FORMAT_RAISED, Count: uint64(c.Format)})
	return nil
}
