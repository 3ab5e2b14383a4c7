package follow

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"

	"github.com/drover/drover/cmd/drover/internal/cli/base"
	"github.com/drover/drover/cmd/drover/internal/present"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// keptFolder is the name of a Keeper's folder, to which a number is added if it is taken.
const keptFolder = "drover-out"

// A Keeper saves the results that would vanish with a throwaway cluster: what the tasks that succeeded or
// failed left in $DROVER_OUT. They go to a new folder, which is made only if there are any. It is safe for
// concurrent use.
type Keeper struct {
	conn *base.Connection
	job  string
	// saving is read-locked by each save, so that KeepRest can wait for those that were abandoned.
	saving sync.RWMutex

	mu    sync.Mutex
	dir   *ResultDir
	tasks int // whose files have been saved
}

// NewKeeper returns one for a job.
func NewKeeper(c *base.Connection, job string) *Keeper { return &Keeper{conn: c, job: job} }

// keepFiles saves a task's files, if it has any and they have not been saved.
func (k *Keeper) keepFiles(ctx context.Context, task *api.Task) error {
	if result := task.Last().GetResult(); !task.State.Finished() || !result.RanToEnd() || result.FilesSize == 0 {
		return nil
	}
	k.saving.RLock()
	defer k.saving.RUnlock()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	dir, err := k.folder()
	if err != nil {
		return err
	}
	err = dir.saveFiles(task.Number, k.reader(ctx, task, model.Stream_FILES))
	if errors.Is(err, errSaved) {
		return nil
	} else if err == nil {
		k.mu.Lock()
		defer k.mu.Unlock()
		k.tasks++
	}
	return err
}

// keepStdout saves the stdout of a task's last attempt, and returns the file's path.
func (k *Keeper) keepStdout(ctx context.Context, task *api.Task) (string, error) {
	dir, err := k.folder()
	if err != nil {
		return "", err
	}
	return dir.Name() + "/" + stdoutName(task.Number), dir.saveStdout(task.Number, k.reader(ctx, task, model.Stream_STDOUT))
}

func (k *Keeper) reader(ctx context.Context, task *api.Task, stream model.Stream) func(io.Writer) error {
	return func(to io.Writer) error {
		return k.conn.FollowOutput(ctx, to, OutputOf(k.job, task.Number, task.Last(), stream))
	}
}

// KeepRest saves the files of the tasks that were not reached, because the job was cut short.
func (k *Keeper) KeepRest(ctx context.Context) error {
	k.saving.Lock()
	k.saving.Unlock() //nolint:staticcheck // a save that was cancelled has now removed what it had begun
	lost := Losses{Screen: k.conn.Screen}
	job, err := k.conn.Job(ctx, k.job)
	if err != nil {
		return err
	}
	left := job.Counts.GetSucceeded() + job.Counts.GetFailed()
	for task, err := range k.conn.Tasks(ctx, k.job, model.State_SUCCEEDED, model.State_FAILED) {
		if err == nil {
			err = lost.Record(k.keepFiles(ctx, task))
		}
		if left--; err != nil || left == 0 { // the rest were killed, and may be millions
			return err
		}
	}
	return nil
}

// Close says where the files are, if there were any.
func (k *Keeper) Close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.dir == nil {
		return
	}
	if k.tasks > 0 {
		k.conn.Screen.Say("the files that %s left in $DROVER_OUT are in %s; to choose the folder, give --output", present.Plural(k.tasks, "task"), present.ShellWord(k.dir.Name()))
	}
	_ = k.dir.Close() // nothing is written through it any more
}

// folder makes the folder when it is first needed.
func (k *Keeper) folder() (*ResultDir, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.dir != nil {
		return k.dir, nil
	}
	name := keptFolder
	err := os.Mkdir(name, fs.ModePerm)
	for n := 2; errors.Is(err, fs.ErrExist); n++ {
		name = fmt.Sprintf("%s-%d", keptFolder, n)
		err = os.Mkdir(name, fs.ModePerm)
	}
	if err != nil { // the current directory may be read-only
		if name, _ = os.MkdirTemp("", keptFolder+"-"); name == "" {
			return nil, fmt.Errorf("cannot make a folder for the tasks' results (%w); run it again with --output", err)
		}
	}
	dir, err := NewResultDir(name)
	if err == nil {
		k.dir = dir
	}
	return dir, err
}
