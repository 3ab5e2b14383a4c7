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
// It returns a function that starts a task's next attempt, after any changes to its assignment.
func (r *rig) withLargeKit(scripts ...string) (start func(task uint32, changes ...func(*model.Assignment)) *trial) {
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
	return func(task uint32, changes ...func(*model.Assignment)) *trial {
		attempts[task]++
		a := &model.Assignment{Attempt: &model.AttemptRef{Job: job, Task: task, Number: attempts[task]}, TaskNumber: uint64(task), Inline: true}
		for _, change := range changes {
			change(a)
		}
		return r.start(a)
	}
}

// announce returns shell text, and a function that waits until a task has run it.
func announce(t testing.TB) (text string, await func()) {
	path := filepath.Join(t.TempDir(), "started")
	return fmt.Sprintf("touch '%s'", path), func() { eventually(t, "the task starts", func() bool { return exists(path) }) }
}

func TestAttemptsThatSharedAChangedFileAreEndedAndRunAgainWithTheirOwn(t *testing.T) {
	started, await := announce(t)
	wait, open := gate(t)
	startedAgain, awaitAgain := announce(t)
	start := newRig(t, Config{}).withLargeKit(writeKit, started+";"+wait+";"+readKit, startedAgain+";"+wait+";"+readKit)

	reader := start(1)
	await()
	start(0).ends(model.Result_STOPPED, `"kit/value"`, "copy the file")
	reader.ends(model.Result_STOPPED, `"kit/value"`)

	laterReader := start(2)
	awaitAgain()
	start(0).succeeds()
	open()
	if later, again := laterReader.succeeds(), start(1).succeeds(); later != "right" || again != "right" {
		t.Errorf("the readers got %q and %q", later, again)
	}
}

// truncate opens its file without blocking, which fails while there is a lease on it.
const truncateKit = "chmod u+w kit/value; truncate -s 2 kit/value; " + readKit

func TestAWriterWhoseOpenWasRefusedRunsAgain(t *testing.T) {
	start := newRig(t, Config{}).withLargeKit(truncateKit)
	if result := start(0).ends(model.Result_STOPPED, `"kit/value"`); !result.SharedFileChanged {
		t.Errorf("the leader is not told why: %v", result)
	}
	if got := start(0).succeeds(); got != "ri" {
		t.Errorf("the task got %q", got)
	}
}

func TestAnAttemptThatIsToldToCopySharesNothing(t *testing.T) {
	start := newRig(t, Config{}).withLargeKit(truncateKit, readKit)
	own := start(0, func(a *model.Assignment) { a.CopyAttachments = true }).succeeds()
	if next := start(1).succeeds(); own != "ri" || next != "right" {
		t.Errorf("the tasks got %q and %q", own, next)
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
