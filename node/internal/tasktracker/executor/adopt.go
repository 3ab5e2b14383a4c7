package executor

import (
	"context"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/tasktracker/journal"
	"github.com/drover/drover/node/internal/tasktracker/runner"
)

// takeOver keeps the runners of a state's running attempts, and the working files of its jobs, such as the
// output of finished maps. It ends all other runners, and deletes all other working files.
func (e *Executor) takeOver(state *journal.State) {
	var runners []string
	for _, a := range state.Attempts {
		if a.Started != nil {
			runners = append(runners, a.Started.Runner)
		}
	}
	e.runners.registry.EndAllBut(runners)
	for id, spec := range state.Jobs {
		e.AddJob(id, spec)
		if user, failure := e.accountFor(&model.Assignment{Account: state.Accounts[id]}); failure == nil {
			e.userOf(e.jobs[id], user) // who is to clean up after the job
		}
	}

	e.removeWorkingFile(filesDir) // archives are fetched again
	for _, folder := range []string{scratchDir, shuffleDir} {
		entries, _ := fs.ReadDir(e.dir.FS(), folder) // it may not exist yet
		for _, entry := range entries {
			name := filepath.Join(folder, entry.Name())
			owner, _, _ := strings.Cut(entry.Name(), ".")
			if id, err := model.ParseJobID(owner); err == nil && state.Jobs[id] != nil {
				e.jobs[id].addCleanup(func() { e.removeWorkingFile(name) })
			} else if !slices.Contains(runners, owner) {
				e.removeWorkingFile(name)
			}
		}
	}
}

// removeWorkingFile removes a file or a folder. One that stays does no harm, beyond the room that it takes.
func (e *Executor) removeWorkingFile(name string) {
	if err := runner.RemoveAll(e.dir, name); err != nil {
		e.config.Log.Warn("cannot remove old working files", "dir", e.dir.Name(), "error", err)
	}
}

// SetPatience says how long the cluster waits for a silent tracker. That decides how long the runners wait
// for a successor, should this process die. It is not safe to call from two goroutines at once.
func (e *Executor) SetPatience(p model.Patience) {
	if e.config.Journal != nil && p != e.patience && e.runners.registry.SetPatience(p) == nil {
		e.patience = p
	}
}

// record appends to the journal, if there is one.
func (e *Executor) record(entry *journal.Entry) {
	if e.config.Journal != nil {
		e.config.Journal.Append(entry)
	}
}

// Adopt is Start for an attempt that an earlier process has handed to a runner.
func (e *Executor) Adopt(ctx context.Context, started *journal.Started, done func(*model.Result)) {
	a := &attempt{Executor: e, assignment: started.Assignment, id: started.Assignment.GetAttempt().ID()}
	releaseAccount, _ := e.accountUsers.tryClaim(a.assignment.Account)
	e.start(ctx, a, func(a *attempt, ctx context.Context) *model.Result {
		defer releaseAccount()
		a.adopted = e.runners.registry.Adopt(started.Runner)
		a.releaseRunner = a.adopted.Close
		result := a.resume(ctx)
		if user, failure := e.accountFor(a.assignment); failure == nil {
			return adviseOnAccess(result, user)
		}
		return result
	}, done)
}

// resume follows an adopted attempt to its end. Its working files go with its job.
func (a *attempt) resume(ctx context.Context) *model.Result {
	var share float32
	switch a.describe() {
	case model.Map, model.Publish:
	case model.Reduce:
		share = fetchShare
	default:
		return a.execute(ctx, nil, nil)
	}
	result, why := a.followWorker(ctx, nil, share)
	if why != nil && why.BadRun != nil {
		// Which map's output that was is no longer known. The next attempt will find out.
		return fetchFailed(nil, "its input is damaged: "+why.Cause)
	}
	return result
}
