package state

import (
	"errors"
	"slices"
	"time"

	"github.com/drover/drover/fsm/model"
)

// The reasons for which a command is refused.
var (
	ErrNotFound = errors.New("not found")
	ErrStale    = errors.New("stale")
	ErrInvalid  = errors.New("invalid")
	ErrConflict = errors.New("refused")
)

// A Result is what came of one command. It is the same on every replica.
type Result struct {
	// Err is why the command was refused.
	Err error
	// Job is the job that a submit created, or that already had its key.
	Job model.JobID
	// Events is empty if the command changed nothing that users can see.
	Events []model.Event
}

// Begin moves the state to the index and time of an entry whose commands follow.
func (s *State) Begin(index uint64, entry *model.Entry) {
	s.index = index
	s.now = max(s.now, time.Duration(entry.Now))
	s.wallMS = entry.WallMs
}

// keptRequests is how many request ids the state remembers.
const keptRequests = 1000

// Apply carries out or refuses one command. A command with a request id that has been applied before does
// nothing.
func (s *State) Apply(command *model.Command) Result {
	if command.Request != 0 && slices.Contains(s.requests, command.Request) {
		return Result{}
	}
	r := s.dispatch(command)
	if command.Request != 0 && r.Err == nil {
		s.requests = slices.Concat(s.requests[max(0, len(s.requests)-keptRequests+1):], []uint64{command.Request})
	}
	return r
}

func (s *State) dispatch(command *model.Command) Result {
	var r Result
	switch c := command.Kind.(type) {
	case *model.Command_PutChunk:
		r.Err = s.putChunk(c.PutChunk)
	case *model.Command_SubmitJob:
		r.Job, r.Err = s.submitJob(c.SubmitJob)
	case *model.Command_UpdateJob:
		r.Err = s.updateJob(c.UpdateJob)
	case *model.Command_KillJob:
		r.Err = s.killJob(c.KillJob)
	case *model.Command_SignalJob:
		r.Err = s.signalJob(c.SignalJob)
	case *model.Command_RequeueJob:
		r.Err = s.requeueJob(c.RequeueJob)
	case *model.Command_Preempt:
		s.preempt(c.Preempt)
	case *model.Command_MeasureAttempts:
		s.measureAttempts(c.MeasureAttempts)
	case *model.Command_AddSchedule:
		r.Err = s.addSchedule(c.AddSchedule)
	case *model.Command_ChangeSchedule:
		r.Err = s.changeSchedule(c.ChangeSchedule)
	case *model.Command_RunSchedule:
		r.Job, r.Err = s.runSchedule(c.RunSchedule, 0)
	case *model.Command_AdvanceSchedule:
		r.Job, r.Err = s.advanceSchedule(c.AdvanceSchedule)
	case *model.Command_RegisterTracker:
		r.Err = s.registerTracker(c.RegisterTracker.GetTracker())
	case *model.Command_UpdateTracker:
		r.Err = s.updateTracker(c.UpdateTracker)
	case *model.Command_AnswerTracker:
		r.Err = s.answerTracker(c.AnswerTracker)
	case *model.Command_LoseTracker:
		r.Err = s.loseTracker(c.LoseTracker)
	case *model.Command_RestartTracker:
		r.Err = s.restartTracker(c.RestartTracker)
	case *model.Command_LoseAttempts:
		r.Err = s.loseAttempts(c.LoseAttempts)
	case *model.Command_ForgetTracker:
		r.Err = s.forgetTracker(c.ForgetTracker)
	case *model.Command_ExpireLaunches:
		s.expireLaunches(c.ExpireLaunches)
	case *model.Command_RetireJobs:
		s.retireJobs(c.RetireJobs)
	case *model.Command_Forget:
		s.forget(c.Forget)
	case *model.Command_ArchiveJobs:
		s.archiveJobs(c.ArchiveJobs)
	case *model.Command_MarkStored:
		r.Err = s.markStored(c.MarkStored)
	case *model.Command_PruneHistory:
		r.Err = s.pruneHistory(c.PruneHistory)
	case *model.Command_ChangeSetting:
		s.changeSetting(c.ChangeSetting)
	case *model.Command_Announce:
		s.announce(c.Announce)
	case *model.Command_KillTask:
		r.Err = s.killTask(c.KillTask)
	case *model.Command_DrainTrackers:
		s.drainTrackers(c.DrainTrackers)
	case *model.Command_ResumeTrackers:
		s.resumeTrackers(c.ResumeTrackers)
	case *model.Command_SetSafeMode:
		s.setSafeMode(c.SetSafeMode)
	case *model.Command_AddUser:
		r.Err = s.addUser(c.AddUser)
	case *model.Command_RevokeUser:
		r.Err = s.revokeUser(c.RevokeUser)
	case *model.Command_SetAccount:
		r.Err = s.setAccount(c.SetAccount)
	case *model.Command_AssignUid:
		r.Err = s.assignUID(c.AssignUid)
	case *model.Command_RecordBackup:
		s.lastBackupMS = max(s.lastBackupMS, c.RecordBackup.TakenMs)
	case *model.Command_Restore:
		r.Err = s.restoreBackup(c.Restore)
	case *model.Command_Recover:
		s.recoverAlone(c.Recover)
	case *model.Command_RaiseFormat:
		r.Err = s.raiseFormat(c.RaiseFormat)
	case *model.Command_Checkpoint: // package fsm keeps the state as it is
	default:
		r.Err = ErrInvalid
	}
	s.reindexEdited()
	s.settleCharges()
	r.Events, s.events = s.events, nil
	return r
}
