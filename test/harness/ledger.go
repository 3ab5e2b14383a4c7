package harness

import (
	"bytes"
	"fmt"
	"os"
)

// A Ledger is a file in which tasks note that they have started. It is evidence
// that owes nothing to the cluster's own records.
type Ledger struct {
	t    T
	path string
}

// An Entry is one start of a task.
type Entry struct {
	Job           string
	Task, Attempt int
	Tracker       string
	PID           int
}

// NewLedger returns an empty ledger.
func (c *Cluster) NewLedger() *Ledger {
	c.t.Helper()
	file, err := os.CreateTemp(c.Dir, "ledger-")
	Must(c.t, err)
	Must(c.t, file.Close())
	return &Ledger{c.t, file.Name()}
}

// Before returns a task's command that makes an entry, and then becomes command.
func (l *Ledger) Before(command ...string) []string {
	const script = `echo "$DROVER_JOB $DROVER_TASK $DROVER_ATTEMPT $DROVER_TRACKER $$" >>"$0" && exec "$@"`
	return append([]string{"sh", "-c", script, l.path}, command...)
}

// Entries returns the starts so far, in order.
func (l *Ledger) Entries() []Entry {
	l.t.Helper()
	var entries []Entry
	for line := range bytes.Lines(l.read()) {
		var e Entry
		if _, err := fmt.Sscanln(string(line), &e.Job, &e.Task, &e.Attempt, &e.Tracker, &e.PID); err != nil {
			l.t.Fatalf("%s has the line %q: %v", l.path, line, err)
		}
		entries = append(entries, e)
	}
	return entries
}

// read leaves out a line that is still being written.
func (l *Ledger) read() []byte {
	l.t.Helper()
	data, err := os.ReadFile(l.path)
	Must(l.t, err)
	return data[:bytes.LastIndexByte(data, '\n')+1]
}

// Len is the number of entries.
func (l *Ledger) Len() int {
	l.t.Helper()
	return bytes.Count(l.read(), []byte("\n"))
}

// Wait waits for at least n entries, and returns all.
func (l *Ledger) Wait(n int) []Entry {
	l.t.Helper()
	Eventually(l.t, func() error {
		if have := l.Len(); have < n {
			return fmt.Errorf("%d tasks have started, want %d", have, n)
		}
		return nil
	})
	return l.Entries()
}

// ExpectOnce requires that so many tasks have started, and none of them twice.
func (l *Ledger) ExpectOnce(tasks int) {
	l.t.Helper()
	first := map[Entry]Entry{}
	for _, e := range l.Entries() {
		task := Entry{Job: e.Job, Task: e.Task}
		if before, again := first[task]; again {
			l.t.Fatalf("task %d of %s started twice: %+v, then %+v", e.Task, e.Job, before, e)
		}
		first[task] = e
	}
	if len(first) != tasks {
		l.t.Fatalf("%d tasks have started, want %d", len(first), tasks)
	}
}
