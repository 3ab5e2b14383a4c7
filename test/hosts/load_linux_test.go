package hosts

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/drover/drover/test/harness"
)

// loadTasks is enough to outlast a procedure, at a second each on six slots.
const loadTasks = 400

// loadTask notes its start in the ledger, and waits for the gate to open. Tasks past
// the first $HELD give up after a second, so that the cluster always has work to commit.
const loadTask = `echo $DROVER_TASK $DROVER_TRACKER >>$DIR/ledger
echo this line needs the disk >&2
for tick in 1 2 3 4; do [ -e $DIR/gate ] || sleep 0.25; done
while [ $DROVER_TASK -le $HELD ] && [ ! -e $DIR/gate ]; do sleep 0.25; done
echo $((DROVER_TASK * DROVER_TASK))`

// A load is a job that runs throughout a procedure. Its ledger is evidence that
// owes nothing to the cluster's own records.
type load struct {
	operator
	job, dir string
	// client has been waiting for the output since the submit.
	client *script
}

// startLoad returns once every tracker has started a task. The first held tasks end
// only when the job is let finish.
func (o operator) startLoad(held int) *load {
	o.t.Helper()
	dir, err := os.MkdirTemp(o.site.shared, "load-")
	harness.Must(o.t, err)
	l := &load{operator: o, dir: dir}
	l.job = o.sh(fmt.Sprintf(`export DIR=/shared/%s HELD=%d
		chmod 755 $DIR; install -m 666 /dev/null $DIR/ledger
		drover submit --array 1-%d --scratch --env DIR --env HELD -- sh -c '%s'`, filepath.Base(dir), held, loadTasks, loadTask))
	l.client = o.start("drover job output " + l.job)
	for tracker := range strings.FieldsSeq(o.sh("drover tracker list --json | jq -r '.[].name'")) {
		l.awaitStartOn(tracker, 0)
	}
	return l
}

// A start is a line of the ledger.
type start struct {
	task    int
	tracker string
}

func (l *load) starts() (starts []start) {
	l.t.Helper()
	ledger, err := os.ReadFile(filepath.Join(l.dir, "ledger"))
	harness.Must(l.t, err)
	for line := range strings.Lines(string(ledger)) {
		if !strings.HasSuffix(line, "\n") {
			break // it is being written
		}
		var s start
		_, err := fmt.Sscanln(line, &s.task, &s.tracker)
		harness.Must(l.t, err)
		starts = append(starts, s)
	}
	return starts
}

// startsOn counts a tracker's starts past the ledger's first lines.
func (l *load) startsOn(tracker string, skip int) (n int) {
	for _, s := range l.starts()[skip:] {
		if s.tracker == tracker {
			n++
		}
	}
	return n
}

func (l *load) awaitStartOn(tracker string, skip int) {
	l.t.Helper()
	harness.Eventually(l.t, func() error {
		if l.startsOn(tracker, skip) == 0 {
			return fmt.Errorf("no task has started on %s", tracker)
		}
		return nil
	})
}

// awaitWorkOn waits for a tracker to start one more task.
func (l *load) awaitWorkOn(tracker string) {
	l.t.Helper()
	l.awaitStartOn(tracker, len(l.starts()))
}

// succeeded waits for some tasks to succeed, and returns all that have.
func (l *load) succeeded() map[int]bool {
	l.t.Helper()
	query := "drover job tasks " + l.job + " --state succeeded --json"
	l.await(query+" | jq 'length > 0'", "true")
	tasks := map[int]bool{}
	for number := range strings.FieldsSeq(l.sh(query + " | jq -r '.[].task'")) {
		task, err := strconv.Atoi(number)
		harness.Must(l.t, err)
		tasks[task] = true
	}
	return tasks
}

// finish lets the job end, and requires that each task ran once.
func (l *load) finish() {
	l.t.Helper()
	l.finishRerunning(func(start) bool { return false })
}

// finishRerunning lets the job end. It requires every result to be right, and that a
// task started again only if its last start may have been lost. It returns how many did.
func (l *load) finishRerunning(mayBeLost func(start) bool) (reruns int) {
	l.t.Helper()
	l.expect("drover job status "+l.job+" --json | jq -r .state", "RUNNING")
	harness.Must(l.t, os.WriteFile(filepath.Join(l.dir, "gate"), nil, 0o644))
	if got := l.client.succeeds(); got != squares() {
		l.t.Fatalf("%s printed:\n%s", l.job, got)
	}

	last := map[int]start{}
	for _, s := range l.starts() {
		if before, again := last[s.task]; again {
			if reruns++; !mayBeLost(before) {
				l.t.Errorf("task %d started on %s, and again on %s", s.task, before.tracker, s.tracker)
			}
		}
		last[s.task] = s
	}
	if len(last) != loadTasks {
		l.t.Errorf("%d tasks started, want %d", len(last), loadTasks)
	}
	l.sh("drover cluster check")
	return reruns
}

// squares is the output of a load.
func squares() string {
	var lines []string
	for n := 1; n <= loadTasks; n++ {
		lines = append(lines, strconv.Itoa(n*n))
	}
	return strings.Join(lines, "\n")
}
