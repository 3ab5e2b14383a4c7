// Package executor is everything on a tasktracker between "start this attempt"
// and "this is how it ended": runners, environments, shipped files, output, and
// the blame for a failure.
//
// The program's main must call runner.Main and worker.Main when it is started as one of those.
// The caller must call AddJob before a job's first Start, and run no more attempts at once than
// the tracker has slots.
//
// An Executor is safe for concurrent use, and a process may hold several.
package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/mapreduce/shuffle"
	"github.com/drover/drover/node/internal/tasktracker/account"
	"github.com/drover/drover/node/internal/tasktracker/journal"
	"github.com/drover/drover/node/internal/tasktracker/runner"
	"github.com/drover/drover/node/internal/tasktracker/spool"
)

// The folders within Config.Dir. Close empties all but the spool and the homes.
const (
	spoolDir   = "spool"
	homesDir   = "homes"   // of private uids
	filesDir   = "files"   // jobs' archives
	scratchDir = "scratch" // a folder for each runner and each job's attachments, each owned by its user
	runnersDir = "runners" // the list of runners
	shuffleDir = "shuffle" // maps' output, and what reduces have fetched
)

// Config describes an executor.
type Config struct {
	// Tracker is the tracker's name, for DROVER_TRACKER, and Host that of its host, for DROVER_HOST.
	Tracker, Host string
	// Dir is a folder of the executor's own. Tasks' users must be able to enter the folders above it.
	Dir string
	// PerUser runs each attempt as the account in its assignment, which takes root. Otherwise all run as
	// RunAs or, if that is empty, as the current user.
	PerUser bool
	RunAs   string
	// PassEnv names the variables that tasks get from this process.
	PassEnv []string
	// InheritEnv gives them all. DROVER_KEY is never passed on either way.
	InheritEnv bool
	// Journal records the attempts, so that they outlive this process. If it is nil, they die with it.
	Journal *journal.Journal
	// Cgroup is the folder of a cgroup in which to hold attempts to their limits, if there is one.
	Cgroup string
	// ProcessesPerSlot limits each attempt's processes and threads, if there are cgroups.
	ProcessesPerSlot int
	// IdleLimit is how long the processes that are waited for after a command's exit may do nothing. Zero
	// means ten minutes.
	IdleLimit time.Duration
	// HasGPUs says that tasks must see only the GPUs of their assignments.
	HasGPUs bool
	// FetchChunk returns a chunk of a job's files. It retries until ctx ends.
	FetchChunk func(context.Context, *model.ChunkRef) (*model.Chunk, error)
	// ListWinners returns one page. It too retries until ctx ends.
	ListWinners func(context.Context, *api.ListWinnersRequest) (*api.ListWinnersResponse, error)
	// ReportEviction tells the cluster of jobs whose results were deleted for the budget. It may be nil.
	ReportEviction func(context.Context, []model.JobID) error
	// Trackers reaches the other trackers: see shuffle.NewClient.
	Trackers *http.Client
	Log      hclog.Logger
}

// Executor runs attempts.
type Executor struct {
	config       Config
	shared       *account.Account // nil if each user has their own, from accounts
	accounts     account.Directory
	accountUsers accountUsers
	dir          *os.Root
	spool        *spool.Spool
	shuffle      shuffle.Fetcher
	runners      pool
	// noCgroups is why there are none, or nil.
	noCgroups error
	patience  model.Patience // as the runners know it
	fault     atomic.Pointer[error]

	// faultChanged has room for one signal.
	faultChanged chan struct{}

	// Close cancels ctx while it holds mu. From then on, only a goroutine that work already
	// counts may add to work.
	ctx  context.Context
	stop context.CancelFunc
	work sync.WaitGroup
	// idle hands work to a goroutine whose attempt has ended: see goReusing.
	idle chan func()

	mu            sync.Mutex
	jobs          map[model.JobID]*job
	running       map[model.AttemptID]*attempt
	accountFaults []*model.AccountFault

	closing sync.Once
}

// Open returns an executor, after checking that it can start a runner. It ends and deletes what an earlier
// process left in the folder, except for tasks' output and what the journal still needs. The caller must
// Adopt the journal's attempts that have started and not ended.
func Open(config Config) (*Executor, error) {
	if config.Log == nil {
		config.Log = hclog.NewNullLogger()
	}
	config.IdleLimit = cmp.Or(config.IdleLimit, 10*time.Minute)
	shared, err := sharedAccount(config)
	if err != nil {
		return nil, err
	}
	dir, err := openFolder(config.Dir)
	if err != nil {
		return nil, fmt.Errorf("cannot use %s for tasks: %w", config.Dir, err)
	}
	e := &Executor{
		config: config,
		shared: shared,
		dir:    dir,
		spool:  spool.New(dir, spoolDir),
		shuffle: shuffle.Fetcher{
			Tracker: config.Tracker, Store: shuffle.NewStore(dir, shuffleDir), Client: config.Trackers, Patience: shuffle.DefaultPatience,
		},
		accountUsers: accountUsers{attempts: map[accountUser]int{}},
		faultChanged: make(chan struct{}, 1),
		idle:         make(chan func()),
		jobs:         map[model.JobID]*job{},
		running:      map[model.AttemptID]*attempt{},
	}
	e.accounts.MakeHome = e.makeHome
	e.runners.registry = &runner.Registry{Root: dir, Scratch: scratchDir, Dir: runnersDir, Adoptable: config.Journal != nil, Log: config.Log.Named("runner")}
	e.openCgroups()
	e.ctx, e.stop = context.WithCancel(context.Background())
	earlier := journal.NewState()
	if config.Journal != nil {
		earlier = config.Journal.State()
	}
	e.takeOver(earlier)
	if err := e.firstProbe(); err != nil && len(earlier.Attempts) > 0 {
		e.setFault(err, diskNeed{}) // to exit would lose those attempts
	} else if err != nil {
		return nil, errors.Join(err, e.Close())
	}
	e.work.Go(e.enforceRetention)
	if config.PerUser {
		e.work.Go(e.recheckAccounts)
	}
	return e, nil
}

// firstProbe is probe, with advice for an admin who is setting the tracker up. If it is only the cgroups
// that do not work, it does without them.
func (e *Executor) firstProbe() error {
	err := e.probe()
	if cgroups := e.runners.registry.Cgroups; err != nil && cgroups != nil {
		if e.runners.registry.Cgroups = nil; e.probe() == nil {
			e.noCgroups = err
			return nil
		}
		e.runners.registry.Cgroups = cgroups
	}
	const needs = "who must be able to run this program and to enter %s and every folder above it (chmod o+x): %w"
	switch {
	case err == nil:
		return nil
	case e.config.PerUser:
		return fmt.Errorf("cannot run tasks as other users, "+needs, e.dir.Name(), err)
	case e.shared.Credential != nil:
		return fmt.Errorf("cannot run tasks as %q, "+needs, e.config.RunAs, e.dir.Name(), err)
	default:
		return fmt.Errorf("cannot run tasks: %w", err)
	}
}

func openFolder(path string) (*os.Root, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(path, 0o711); err != nil {
		return nil, err
	}
	return os.OpenRoot(path)
}

// makeFolders makes the working folders that are missing.
func (e *Executor) makeFolders() error {
	return cmp.Or(
		e.dir.MkdirAll(filesDir, 0o700),
		e.dir.MkdirAll(scratchDir, 0o700),
		e.dir.MkdirAll(runnersDir, 0o700),
		e.dir.MkdirAll(shuffleDir, 0o700),
		e.dir.MkdirAll(homesDir, 0o700),
		// Tasks' users pass through these, whatever the umask.
		e.dir.Chmod(homesDir, 0o711),
		e.dir.Chmod(".", 0o711),
		e.dir.Chmod(scratchDir, 0o711),
		e.dir.Chmod(shuffleDir, 0o711),
	)
}

// Start runs an attempt in the background, and kills it when ctx ends. It calls
// done exactly once, from another goroutine, when the attempt's processes have
// all gone and its output can be read.
func (e *Executor) Start(ctx context.Context, a *model.Assignment, done func(*model.Result)) {
	e.start(ctx, &attempt{Executor: e, assignment: a, id: a.GetAttempt().ID()}, (*attempt).run, done)
}

func (e *Executor) start(ctx context.Context, a *attempt, run func(*attempt, context.Context) *model.Result, done func(*model.Result)) {
	id := a.id.Task.Job
	e.mu.Lock()
	defer e.mu.Unlock()
	j := e.jobs[id]
	switch {
	case e.ctx.Err() != nil:
		go done(ended(model.Result_RETURNED, "the tracker has stopped"))
	case j == nil:
		e.work.Go(func() { done(ended(model.Result_RETURNED, "the tracker does not know "+id.String())) })
	default:
		a.job, e.running[a.id] = j, a
		j.attempts.Add(1)
		e.goReusing(func() {
			result := a.complete(ctx, run)
			e.mu.Lock()
			delete(e.running, a.id)
			e.mu.Unlock()
			j.attempts.Done()
			done(result)
		})
	}
}

// goReusing is like e.work.Go, but reuses the goroutine of an earlier attempt if one is idle.
// Growing a new goroutine's stack is a tenth of the CPU time that a short task costs the
// tracker.
func (e *Executor) goReusing(work func()) {
	select {
	case e.idle <- work:
	default:
		e.work.Go(func() {
			for {
				work()
				select {
				case work = <-e.idle:
				case <-e.ctx.Done():
					return
				}
			}
		})
	}
}

// Spool holds the attempts' output.
func (e *Executor) Spool() *spool.Spool { return e.spool }

// Shuffle serves the output of finished maps. The caller must admit only trackers.
func (e *Executor) Shuffle() http.Handler { return e.shuffle.Store }

// Close kills the running attempts as the end of their contexts would, waits for
// their done functions to return, and ends all runners. It is safe to repeat.
func (e *Executor) Close() error { return e.close(func() { e.takeOver(journal.NewState()) }) }

// Detach closes an executor that has not been used, and leaves what the journal lists for the next.
func (e *Executor) Detach() error { return e.close(func() {}) }

func (e *Executor) close(cleanUp func()) (err error) {
	e.mu.Lock()
	e.stop()
	e.mu.Unlock()
	e.work.Wait()
	e.closing.Do(func() {
		e.runners.shrinkTo(0)
		cleanUp()
		err = e.dir.Close()
	})
	return err
}
