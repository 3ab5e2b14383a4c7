package executor

import (
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/mapreduce/worker"
)

// attachments is this tracker's copy of a job's attachments, from which each attempt's are placed.
//
// The attempts share the large files of a job's first copy. Once a task has changed that, the tracker fetches
// another, from which each attempt gets files of its own. So a task that writes to them makes attempts run
// again only once on each tracker.
type attachments struct {
	path   string
	remove func() // runs once
	share  bool
	// changed says that a task has changed the copy, so that the next attempt needs a new one.
	changed atomic.Bool
	// users counts the attempts that have it now.
	users atomic.Int32
}

// attach gives the attempt its job's attachments, which the first attempt to
// get here fetches. If that cannot be done, it returns how the attempt ends.
// Otherwise the caller must call detach.
func (a *attempt) attach(ctx context.Context) (failure *model.Result) {
	u := a.user
	if len(a.job.spec.GetAttachments()) == 0 {
		return nil
	}
	select {
	case u.attaching <- struct{}{}:
		defer func() { <-u.attaching }()
	case <-ctx.Done():
		return ended(model.Result_RETURNED, notStarted)
	}
	if old := u.attachments; old == nil || old.changed.Load() {
		if old != nil && (!old.share || old.users.Load() == 0) {
			old.remove() // Otherwise it goes with the job, since running attempts have yet to check it.
		}
		fetched, failure := a.fetchAttachments(ctx)
		if failure != nil {
			return failure
		}
		fetched.share, u.attachments = old == nil, fetched
	}
	a.attachments = u.attachments
	a.attachments.users.Add(1)
	return nil
}

func (a *attempt) detach() {
	if a.attachments != nil {
		a.attachments.users.Add(-1)
	}
}

// sharedFileChanged returns the result of an attempt that may have read what another task wrote. Which task that
// was is not known, so none uses a retry. The writer's own result is no better, since the lease may have failed its open.
func sharedFileChanged(name string) *model.Result {
	result := ended(model.Result_STOPPED, fmt.Sprintf(
		"a task changed %.200q or opened it for writing, but the attempts on a tracker share that file: have the task copy the file, and use the copy", name))
	result.SharedFileChanged = true
	return result
}

func (a *attempt) fetchAttachments(ctx context.Context) (_ *attachments, failure *model.Result) {
	name := filepath.Join(scratchDir, a.job.id.String()+"."+rand.Text()[:8]) // see takeOver
	fetched := &attachments{path: filepath.Join(a.dir.Name(), name, "files"), remove: sync.OnceFunc(func() { a.removeWorkingFile(name) })}

	err := a.dir.Mkdir(name, 0o700)
	if user := a.user.Credential; err == nil && user != nil {
		err = a.dir.Lchown(name, int(user.Uid), int(user.Gid))
	}
	if err != nil {
		fetched.remove()
		return nil, a.blameTracker(model.Result_RETURNED, err)
	}
	if result := a.runJobAction(ctx, &worker.Request{Action: worker.Attach, Attachments: fetched.path}); result.Outcome != model.Result_SUCCEEDED {
		fetched.remove()
		return nil, result
	}
	a.job.addCleanup(fetched.remove)
	return fetched, nil
}
