package fsm

import (
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/model"
)

// ErrFull means that a submit is past one of the cluster's budgets.
var ErrFull = errors.New("the cluster is full")

// Admit adds a user's command, unless it is new work in safe mode or past a budget. Give
// the refusal only once the entry is committed: a deposed leader's may be wrong.
func (p *Plan) Admit(command *model.Command) error {
	if err := refusal(p.draft, command); err != nil {
		p.wanted = true
		return err
	}
	p.Add(command)
	return nil
}

func refusal(s *state.State, command *model.Command) error {
	settings, submit := s.Settings(), command.GetSubmitJob()
	switch _, known := s.JobWithKey(submit.GetUser(), submit.GetIdempotencyKey()); {
	case known:
		return nil
	case submit != nil && s.SafeMode() != "":
		return fmt.Errorf("%w: the cluster is in safe mode (%s), and takes no jobs until an admin runs `drover cluster safemode leave`", ErrConflict, s.SafeMode())
	case command.GetDrainTrackers() != nil && s.Sizes().Drains >= model.MaxDrains:
		return fmt.Errorf("%w: %d trackers are drained, which is the limit; resume those that are gone for good", ErrFull, s.Sizes().Drains)
	case command.GetAddUser() != nil && s.Sizes().Users >= model.MaxUsers:
		return fmt.Errorf("%w: it has issued %d keys, which is the limit", ErrFull, s.Sizes().Users)
	case submit != nil && s.Sizes().Unfinished >= settings.MaxUnfinishedJobs:
		return fmt.Errorf("%w: %d jobs are unfinished, and jobs.max-unfinished is %d; wait for some, kill some, or raise it with `drover cluster config set`",
			ErrFull, s.Sizes().Unfinished, settings.MaxUnfinishedJobs)
	case submit != nil && isFull(s), command.GetPutChunk() != nil && s.Bytes() >= settings.StateMaxBytes:
		return fmt.Errorf("%w: its state holds %s, and state.max-bytes is %s; %s, or raise it with `drover cluster config set`",
			ErrFull, humanize.IBytes(s.Bytes()), humanize.IBytes(settings.StateMaxBytes), howToMakeRoom(s))
	}
	return nil
}

func howToMakeRoom(s *state.State) string {
	switch {
	case s.UnclaimedBytes() > s.Bytes()/2:
		return "most of that is uploads of the last minute, so send fewer items and files"
	case s.HistoryFailing():
		return "no job is retired while the history fails, so mend that (see `drover cluster status`)"
	default:
		return "wait for jobs to end and be retired"
	}
}

// isFull reports whether the jobs have used up the budget. An upload that was given
// up blocks only other uploads.
func isFull(s *state.State) bool { return s.Bytes()-s.UnclaimedBytes() >= s.Settings().StateMaxBytes }
