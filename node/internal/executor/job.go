package executor

import (
	"bytes"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/runner"
	"github.com/drover/drover/node/jobspec"
)

// maxTitleBytes leaves room in a cause for what happened to the command.
const maxTitleBytes = 200

// A job is what its attempts on this tracker share.
type job struct {
	id   model.JobID
	spec *model.JobSpec
	// title is the command as typed, quoted. It has no item in it, so that tasks
	// which fail alike have the same cause.
	title    string
	compile  func() (*jobspec.Command, error) // runs once
	env      []string
	attempts sync.WaitGroup
	removed  atomic.Bool

	mu       sync.Mutex
	download *download // the latest, or nil
}

// AddJob makes a job known. It does not block, and is safe to repeat.
func (e *Executor) AddJob(id model.JobID, spec *model.JobSpec) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.jobs[id] != nil {
		return
	}
	e.spool.Keep(id)
	typed := string(bytes.Join(spec.GetCommand(), []byte(" ")))
	e.jobs[id] = &job{
		id:      id,
		spec:    spec,
		title:   strconv.Quote(shorten(typed, maxTitleBytes)),
		compile: sync.OnceValues(func() (*jobspec.Command, error) { return jobspec.Compile(spec) }),
		env:     e.env.forJob(id, spec),
	}
}

// RemoveJob forgets a job, and drops its working files once its running
// attempts have ended. Its output stays as SetRetention says. It does not block.
func (e *Executor) RemoveJob(id model.JobID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	j := e.jobs[id]
	delete(e.jobs, id)
	if j != nil && e.ctx.Err() == nil {
		j.removed.Store(true)
		e.work.Go(func() {
			j.attempts.Wait()
			e.spool.Release(id, time.Now())
			e.dropArchive(j)
		})
	}
}

func (j *job) shipsFiles() bool { return len(j.spec.GetFiles()) > 0 && len(j.spec.GetCwd()) == 0 }

func (j *job) command(a *model.Assignment) (*runner.Command, error) {
	compiled, err := j.compile()
	if err != nil {
		return nil, err
	}
	return &runner.Command{
		Args: compiled.Args(a.GetTaskNumber(), a.GetItem()),
		Env:  attemptEnvironment(j.env, a),
		Cwd:  string(j.spec.GetCwd()),
	}, nil
}
