package executor

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/drover/drover/fsm/model"
)

// Two scripts for the tasks of a job from withLargeKit.
const (
	readKit = `cat kit/value`
	// writeKit leaves the file's size, time and mode as they were.
	writeKit = `touch -r kit/value stamp; chmod u+w kit/value; printf wrong >kit/value; chmod u-w kit/value; touch -r stamp kit/value`
)

// withLargeKit adds a job with a folder, kit, that is large enough to be shared. Task i runs scripts[i].
// It returns a function that starts a task's next attempt.
func (r *rig) withLargeKit(scripts ...string) (start func(task uint32) *trial) {
	kit := r.t.TempDir()
	check(r.t, os.WriteFile(filepath.Join(kit, "value"), []byte("right"), 0o600))
	check(r.t, os.WriteFile(filepath.Join(kit, "padding"), make([]byte, 64<<20), 0o600))
	text := "case $DROVER_TASK in "
	for i, s := range scripts {
		text += fmt.Sprintf("%d) %s;; ", i, s)
	}
	spec := sweep(script(text + "esac"))
	spec.Attachments = []*model.Attachment{{Name: []byte("kit"), Source: &model.Attachment_Url{Url: "file://" + kit}}}
	job, attempts := r.assign(spec).Attempt.Job, map[uint32]uint32{}
	return func(task uint32) *trial {
		attempts[task]++
		return r.start(&model.Assignment{Attempt: &model.AttemptRef{Job: job, Task: task, Number: attempts[task]}, TaskNumber: uint64(task), Inline: true})
	}
}

// announce returns shell text, and a function that waits until a task has run it.
func announce(t testing.TB) (text string, await func()) {
	path := filepath.Join(t.TempDir(), "started")
	return fmt.Sprintf("touch '%s'", path), func() { eventually(t, "the task starts", func() bool { return exists(path) }) }
}

func TestAttemptsThatSharedAChangedFileRunAgainWithTheirOwn(t *testing.T) {
	started, await := announce(t)
	wait, open := gate(t)
	startedAgain, awaitAgain := announce(t)
	waitAgain, openAgain := gate(t)
	start := newRig(t, Config{}).withLargeKit(writeKit, started+";"+wait+";"+readKit, startedAgain+";"+waitAgain+";"+readKit)

	reader := start(1)
	await()
	start(0).ends(model.Result_STOPPED, `"kit/value"`, "copy the file")

	laterReader := start(2)
	awaitAgain()
	start(0).succeeds()
	open()
	reader.ends(model.Result_STOPPED, `"kit/value"`)
	openAgain()
	if later, again := laterReader.succeeds(), start(1).succeeds(); later != "right" || again != "right" {
		t.Errorf("the readers got %q and %q", later, again)
	}
}

func TestAnAttemptThatIsAloneMayChangeASharedFile(t *testing.T) {
	start := newRig(t, Config{}).withLargeKit(writeKit, readKit)
	start(0).succeeds()
	if got := start(1).succeeds(); got != "right" {
		t.Errorf("the next task got %q", got)
	}
}

func TestAnAddedPermissionStopsNoAttempt(t *testing.T) {
	started, await := announce(t)
	wait, open := gate(t)
	start := newRig(t, Config{}).withLargeKit("chmod -R u+wx kit", started+";"+wait+";"+readKit, readKit)
	reader := start(1)
	await()
	start(0).succeeds()
	start(2).ends(model.Result_RETURNED)
	start(2).succeeds() // with files that were fetched again
	open()
	reader.succeeds()
}
