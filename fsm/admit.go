package fsm

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/proto"

	"github.com/drover/drover/fsm/internal/state"
	"github.com/drover/drover/fsm/internal/sweep"
	"github.com/drover/drover/fsm/model"
)

// ErrFull means that a submit is past one of the cluster's budgets.
var ErrFull = errors.New("the cluster is at a limit")

// Admit adds a user's command, unless it needs a newer format, is new work in safe mode, or
// is past a budget or a limit. Give the refusal only once the entry is committed: a deposed leader's
// may be wrong.
func (p *Plan) Admit(command *model.Command) error {
	if command.GetRunSchedule() != nil {
		command = proto.CloneOf(command) // admitRun fills it in
	}
	if err := refusal(p.draft, command); err != nil {
		p.wanted = true
		return err
	}
	p.Add(withTimeLimit(p.draft.Settings(), command))
	return nil
}

func refusal(s *state.State, command *model.Command) error {
	switch needed := model.FormatOf(command); {
	case needed > s.Format():
		return &FormatError{Needed: needed, Active: s.Format()}
	case command.GetSubmitJob() != nil:
		submit := command.GetSubmitJob()
		if _, repeated := s.JobWithKey(submit.User, submit.IdempotencyKey); !repeated {
			return cmp.Or(timingRefusal(s.Settings(), submit.Spec.GetControls()), submitRefusal(s, submit))
		}
		return submitRefusal(s, submit)
	case command.GetUpdateJob() != nil:
		return updateRefusal(s, command.GetUpdateJob())
	case command.GetRunSchedule() != nil:
		return admitRun(s, command.GetRunSchedule(), 0)
	case command.GetAddSchedule().GetSchedule() != nil:
		return scheduleRefusal(s, command.GetAddSchedule().Schedule)
	case command.GetDrainTrackers() != nil && s.Sizes().Drains >= model.MaxDrains:
		return fmt.Errorf("%w: %d trackers are drained, which is the limit; resume those that are gone for good", ErrFull, s.Sizes().Drains)
	case command.GetAddUser() != nil && s.Sizes().Users >= model.MaxUsers:
		return fmt.Errorf("%w: it has issued %d keys, which is the limit", ErrFull, s.Sizes().Users)
	case command.GetPutChunk() != nil && !hasRoom(s, s.UnclaimedBytes()):
		return stateIsFull(s, "an upload")
	}
	return nil
}

func submitRefusal(s *state.State, submit *model.SubmitJob) error {
	settings, need := s.Settings(), s.BytesNeeded(submit)
	switch first, repeated := s.JobWithKey(submit.User, submit.IdempotencyKey); {
	case repeated && s.KeyNamesOtherWork(submit):
		return fmt.Errorf("%w: %w", ErrConflict, &model.KeyReusedError{Key: submit.IdempotencyKey, Job: first.String()})
	case repeated:
		return nil
	case s.SafeMode() != "":
		return fmt.Errorf("%w: the cluster is in safe mode (%s), and takes no jobs until an admin runs `drover cluster safemode leave`", ErrConflict, s.SafeMode())
	case s.Sizes().Unfinished >= settings.MaxUnfinishedJobs:
		return fmt.Errorf("%w: %d jobs are unfinished, and jobs.max-unfinished is %d; wait for some, kill some, or raise it with `drover cluster config set`",
			ErrFull, s.Sizes().Unfinished, settings.MaxUnfinishedJobs)
	case !model.IsGeneratedKey(submit.IdempotencyKey) && s.ChosenKeys(submit.User) >= settings.KeysPerUser:
		return fmt.Errorf("%w: it remembers %d idempotency keys of %s, each until a day after its job's end, and idempotency.per-user is %d; submit without a key, or raise it with `drover cluster config set`",
			ErrFull, s.ChosenKeys(submit.User), submit.User, settings.KeysPerUser)
	case len(s.Namesakes(submit)) > model.MaxAfter:
		return fmt.Errorf("%w: a singleton can wait for %d jobs of its name, and %s has more; submit it once some have ended", ErrFull, model.MaxAfter, submit.User)
	case need > settings.StateMaxBytes:
		return fmt.Errorf("%w: the job's %d tasks will need %s of state, and state.max-bytes is %s; submit them as smaller jobs, one after another, or raise it with `drover cluster config set`",
			ErrFull, submit.Spec.TaskCount(), humanize.IBytes(need), humanize.IBytes(settings.StateMaxBytes))
	case !hasRoom(s, need):
		return stateIsFull(s, "a job whose tasks will need "+humanize.IBytes(need))
	}
	return nil
}

func scheduleRefusal(s *state.State, schedule *model.Schedule) error {
	switch {
	case s.Schedule(schedule.ID()) != nil:
		return nil // the state refuses it, unless this is a repeat
	case s.Sizes().Schedules >= model.MaxSchedules:
		return fmt.Errorf("%w: it has %d schedules, which is the limit; remove some", ErrFull, s.Sizes().Schedules)
	case !hasRoom(s, state.ScheduleBytes(schedule)+s.BytesNeeded(&model.SubmitJob{Spec: schedule.Spec})):
		return stateIsFull(s, "a schedule and its job")
	default:
		return timingRefusal(s.Settings(), schedule.Spec.GetControls())
	}
}

// hasRoom reports whether the state's budget has room for so many more bytes, if need be
// once finished jobs have been retired. Uploads that no job has claimed are left out, so
// that one which was given up blocks only other uploads.
func hasRoom(s *state.State, more uint64) bool {
	wanted, budget := s.CommittedBytes()-s.UnclaimedBytes()+more, s.Settings().StateMaxBytes
	return wanted < budget || sweep.CanFree(s, wanted-budget+1)
}

func stateIsFull(s *state.State, refused string) error {
	advice := "wait for jobs to end and be retired, kill some"
	if s.UnclaimedBytes() > s.CommittedBytes()/2 {
		advice = "most of that is uploads of the last minute, so send fewer items and files"
	} else if s.HistoryFailing() {
		advice = "no job is retired while the history fails, so fix that first (see `drover cluster status`)"
	}
	return fmt.Errorf("%w: its jobs hold or have reserved %s of state, and state.max-bytes is %s, which leaves no room for %s; %s, or raise it with `drover cluster config set`",
		ErrFull, humanize.IBytes(s.CommittedBytes()), humanize.IBytes(s.Settings().StateMaxBytes), refused, advice)
}
