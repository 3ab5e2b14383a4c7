package apiserver

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/drover/drover/cluster/pkg/wait"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// eventPoll is how often a long poll checks for a new cluster event.
const eventPoll = 100 * time.Millisecond

func (s jobsService) ListJobEvents(ctx context.Context, req *api.ListJobEventsRequest) (*api.ListEventsResponse, error) {
	j, err := s.watchWholeJob(ctx, req.Job, req.HoldMs, func(j job) bool { return len(j.notices(req.After)) > 0 })
	if err != nil {
		return nil, err
	}
	return &api.ListEventsResponse{Events: describeNotices(j.notices(req.After), j.spec), Job: j.ID().String(), Ended: j.State.Finished()}, nil
}

func (s clusterService) ListEvents(ctx context.Context, req *api.ListEventsRequest) (*api.ListEventsResponse, error) {
	if err := s.Server.Leader.Verify(ctx); err != nil {
		return nil, err
	}
	hold, cancel := context.WithTimeout(ctx, holdOf(req.HoldMs))
	defer cancel()
	for {
		if notices := s.FSM.View().ClusterNotices(req.After); len(notices) > 0 || hold.Err() != nil {
			return &api.ListEventsResponse{Events: describeNotices(notices, nil)}, nil
		}
		wait.For(hold, eventPoll)
	}
}

// describeNotices turns stored notices into API events. spec is that of the job they belong to,
// or nil for the cluster's own events.
func describeNotices(notices []*model.Notice, spec *model.JobSpec) []*api.Event {
	events := make([]*api.Event, len(notices))
	for i, n := range notices {
		e := &api.Event{Seq: n.Seq, AtMs: n.AtMs, Kind: lower(n.Kind), By: n.By, Tracker: n.Tracker, Routine: n.Kind.Routine()}
		for _, id := range n.Jobs {
			e.Jobs = append(e.Jobs, model.JobID(id).String())
		}
		if n.Attempt != nil {
			e.TaskName = spec.TaskName(n.Attempt.Task)
			if role, _ := spec.Role(n.Attempt.Task); role != model.Publish {
				e.Task = new(spec.TaskNumber(n.Attempt.Task))
			}
		}
		if n.Kind == model.Notice_ATTEMPT_ENDED {
			e.Attempt, e.Outcome, e.Cause = new(n.Attempt.GetNumber()), lower(n.Outcome), n.Reason
		}
		if n.Kind == model.Notice_ATTEMPT_RECLAIMED {
			e.Attempt = new(n.Attempt.GetNumber())
		}
		if e.Message = headline(n, e); n.Reason != "" && !slices.Contains(headlineHasReason, n.Kind) {
			e.Message += ": " + n.Reason
		}
		events[i] = e
	}
	return events
}

func headline(n *model.Notice, e *api.Event) string {
	counted := func(noun string) string { return english.Plural(int(n.Count), noun, "") }
	switch n.Kind {
	case model.Notice_JOB_SUBMITTED:
		return "job submitted"
	case model.Notice_JOB_STARTED:
		return "job started on tracker " + n.Tracker
	case model.Notice_JOB_UPDATED:
		return "job updated"
	case model.Notice_JOB_ENDED:
		return "job " + lower(n.State)
	case model.Notice_ATTEMPT_ENDED:
		sequel := "runs again"
		if n.State.Finished() {
			sequel = "has " + lower(n.State)
		} else if n.State == model.State_RUNNING {
			sequel = "goes on in its other attempt"
		}
		outcome := e.Outcome
		if n.Outcome == model.Result_OBSOLETE {
			outcome = "became obsolete"
		}
		return fmt.Sprintf("attempt %d of task %s %s on tracker %s, and the task %s", e.GetAttempt(), e.TaskName, outcome, n.Tracker, sequel)
	case model.Notice_ATTEMPT_RECLAIMED:
		return fmt.Sprintf("tracker %s returned in time, so attempt %d of task %s counts after all", n.Tracker, e.GetAttempt(), e.TaskName)
	case model.Notice_TRACKER_RESTARTED:
		return fmt.Sprintf("tracker %s restarted, and keeps its work", n.Tracker)
	case model.Notice_TRACKER_JOINED:
		return fmt.Sprintf("tracker %s joined", n.Tracker)
	case model.Notice_TRACKER_LOST:
		return fmt.Sprintf("tracker %s lost, with %s", n.Tracker, counted("attempt"))
	case model.Notice_LAUNCHES_EXPIRED:
		return counted("launch") + " expired"
	case model.Notice_JOBS_RETIRED:
		names := strings.Join(e.Jobs, ", ")
		if n.Count > uint64(len(e.Jobs)) {
			names += ", ..."
		}
		return fmt.Sprintf("%s retired (%s)", counted("job"), names)
	case model.Notice_HISTORY_PRUNED:
		return counted("record") + " deleted from the history"
	case model.Notice_RESULTS_DELETED:
		return fmt.Sprintf("tracker %s deleted its copy of the results of %s", n.By, n.Subject)
	case model.Notice_HISTORY_FAILING:
		return "the history cannot be stored, so no job is retired"
	case model.Notice_HISTORY_RECOVERED:
		return "jobs can be retired to the history again"
	case model.Notice_SETTING_CHANGED:
		return "set " + n.Reason
	case model.Notice_LEADER_ELECTED:
		return fmt.Sprintf("jobtracker %s elected leader in term %d", n.By, n.Count)
	case model.Notice_TASK_KILLED:
		return fmt.Sprintf("task %s killed", e.TaskName)
	case model.Notice_JOB_SIGNALLED:
		return fmt.Sprintf("SIG%s sent to %s", n.Subject, addressees(n, e))
	case model.Notice_JOB_REQUEUED:
		return addressees(n, e) + " requeued"
	case model.Notice_TASKS_SKIPPED:
		if n.Count > 1 {
			return fmt.Sprintf("%s skipped, the first being task %s", counted("task"), e.TaskName)
		}
		return fmt.Sprintf("task %s skipped", e.TaskName)
	default:
		return adminHeadline(n)
	}
}

// addressees names the task that was signalled or requeued, or counts the attempts if it was the whole job.
func addressees(n *model.Notice, e *api.Event) string {
	if n.Attempt != nil {
		return "task " + e.TaskName
	}
	return english.Plural(int(n.Count), "running attempt", "")
}

func adminHeadline(n *model.Notice) string {
	switch n.Kind {
	case model.Notice_TRACKER_DRAINED:
		if n.Count > 0 {
			return fmt.Sprintf("tracker %s drained, ending %s", n.Tracker, english.Plural(int(n.Count), "attempt", ""))
		}
		return fmt.Sprintf("tracker %s told to drain", n.Tracker)
	case model.Notice_TRACKER_RESUMED:
		return fmt.Sprintf("tracker %s resumed", n.Tracker)
	case model.Notice_TRACKER_FORGOTTEN:
		return fmt.Sprintf("tracker %s declared dead", n.Tracker)
	case model.Notice_USER_ADDED:
		return fmt.Sprintf("user %s added, with the role %s", n.Subject, n.Reason)
	case model.Notice_ACCOUNT_CHANGED:
		return fmt.Sprintf("account of user %s set to %s", n.Subject, cmp.Or(n.Reason, "none"))
	case model.Notice_USER_REVOKED:
		return fmt.Sprintf("user %s revoked", n.Subject)
	case model.Notice_LEADERSHIP_TRANSFERRED:
		return "transfer of leadership to " + cmp.Or(n.Subject, "any other jobtracker")
	case model.Notice_JOBTRACKER_REMOVED:
		return fmt.Sprintf("jobtracker %s removed", n.Subject)
	case model.Notice_BACKUP_TAKEN:
		return fmt.Sprintf("backup taken at log index %d", n.Count)
	case model.Notice_BACKUP_RESTORED:
		return "restored the backup of " + utc(int64(n.Count))
	case model.Notice_CLUSTER_RECOVERED:
		return fmt.Sprintf("cluster recovered from jobtracker %s alone", n.By)
	case model.Notice_FORMAT_RAISED:
		return fmt.Sprintf("the cluster is now at format %d, which all jobtrackers support", n.Count)
	case model.Notice_OTHERS_JOB_KILLED:
		return n.Subject + " killed"
	default:
		return cmp.Or(scheduleHeadline(n), strings.ReplaceAll(lower(n.Kind), "_", " "))
	}
}

func lower(s fmt.Stringer) string { return strings.ToLower(s.String()) }

// headlineHasReason lists the kinds whose headline already says what is in the notice's Reason.
var headlineHasReason = []model.Notice_Kind{model.Notice_SETTING_CHANGED, model.Notice_USER_ADDED, model.Notice_ACCOUNT_CHANGED}
