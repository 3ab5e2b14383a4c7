package executor

import (
	"context"
	"crypto/rand"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/mapreduce/worker"
)

// attachments is this tracker's copy of a job's attachments, from which each attempt's are placed.
type attachments struct {
	path   string
	remove func() // runs once
	// changed says that a task has changed the copy, so that the next attempt needs a new one.
	changed atomic.Bool
}

// attach gives the attempt its job's attachments, which the first attempt to
// get here fetches. If that cannot be done, it returns how the attempt ends.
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
	if u.attachments != nil && u.attachments.changed.Load() {
		u.attachments.remove()
		u.attachments = nil
	}
	if u.attachments == nil {
		u.attachments, failure = a.fetchAttachments(ctx)
	}
	a.attachments = u.attachments
	return failure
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
