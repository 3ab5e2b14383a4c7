package executor

import (
	"bytes"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/command"
	"github.com/drover/drover/node/internal/tasktracker/account"
)

// maxTitleBytes limits the command in a failure message, to leave room for what happened to it.
const maxTitleBytes = 200

// A job is what its attempts on this tracker share.
type job struct {
	id   model.JobID
	spec *model.JobSpec
	// title is the command as typed, quoted. It has no item in it, so that tasks
	// which fail alike have the same cause.
	title    string
	compile  func() (*command.Command, error) // runs once
	attempts sync.WaitGroup
	removed  atomic.Bool

	mu       sync.Mutex
	download *download // the latest, or nil
	// cleanups delete the files that outlive an attempt, such as map output, when the job is
	// removed.
	cleanups []func()
	// users has one entry, unless an admin has changed the user's account during the job.
	users []*jobUser
}

// A jobUser is what a job's attempts share if they run as the same account.
type jobUser struct {
	*account.Account
	env []string
	// threadVariables are those that each attempt sets to its number of CPUs.
	threadVariables []string
	// storageEnv returns the environment of the processes that read and write HDFS and S3 for the
	// job. It is computed once.
	storageEnv func() []string

	// attaching is a lock that a cancelled attempt can stop waiting for. It guards attachments.
	attaching   chan struct{}
	attachments *attachments
}

// userOf returns what a job's attempts that run as an account share.
func (e *Executor) userOf(j *job, a *account.Account) *jobUser {
	j.mu.Lock()
	defer j.mu.Unlock()
	if i := slices.IndexFunc(j.users, func(u *jobUser) bool { return u.Account == a }); i >= 0 {
		return j.users[i]
	}
	u := &jobUser{
		Account: a, attaching: make(chan struct{}, 1),
		env:        baseEnvironment(e.config, a).forJob(j.id, j.spec, e.config.HasGPUs),
		storageEnv: sync.OnceValue(func() []string { return storageEnvironment(e.config, a, j.spec) }),
	}
	u.threadVariables = unsetThreadVariables(u.env)
	j.users = append(j.users, u)
	return u
}

// AddJob makes a job known. It does not block, and is safe to repeat.
func (e *Executor) AddJob(id model.JobID, spec *model.JobSpec) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.jobs[id] != nil {
		return
	}
	e.spool.Keep(id)
	e.jobs[id] = &job{
		id:      id,
		spec:    spec,
		title:   titleOf(spec),
		compile: sync.OnceValues(func() (*command.Command, error) { return command.Compile(spec) }),
	}
}

func titleOf(spec *model.JobSpec) string {
	if spec.GetMapReduce() != nil {
		return "the task"
	}
	return strconv.Quote(shorten(string(bytes.Join(spec.GetCommand(), []byte(" "))), maxTitleBytes))
}

// RemoveJob forgets a job, and deletes its working files once its running attempts have ended.
// If the job itself has ended, it also deletes the unpublished files in the job's output
// folder. Logs and results stay for as long as SetRetention says. It does not block.
func (e *Executor) RemoveJob(id model.JobID, ended bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	j := e.jobs[id]
	delete(e.jobs, id)
	if j != nil && e.ctx.Err() == nil {
		j.removed.Store(true)
		e.work.Go(func() {
			j.attempts.Wait()
			var end time.Time
			if ended {
				end = time.Now()
			}
			e.spool.Release(id, end)
			e.dropArchive(j)
			for _, remove := range j.cleanups {
				remove()
			}
			if ended && j.spec.GetOutput() != nil && len(j.users) > 0 {
				e.discardOutput(j, j.users[len(j.users)-1])
			}
		})
	}
}

func (j *job) addCleanup(remove func()) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.cleanups = append(j.cleanups, remove)
}

func (j *job) shipsFiles() bool { return len(j.spec.GetFiles()) > 0 && len(j.spec.GetCwd()) == 0 }
