package runner

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/fsm/model"
)

// A command may exit while other processes still work on its output, as sort and xz do after
//
//	seq 1500000 > >(sort -r | xz > $DROVER_OUT/all.xz)
//
// A process that reads a pipe, or descends from one that does, is such a helper, and is waited for. Any
// other, such as a forgotten `monitor &`, is a stray, and is ended first: it may hold a helper's pipe open.

const (
	// linger is how long strays have to finish by themselves.
	linger = 250 * time.Millisecond
	// The leftovers are inspected at intervals that grow from the first of these to the second.
	minInspectInterval, maxInspectInterval = 5 * time.Millisecond, time.Second
)

// A processID tells a process from a later one that gets its pid.
type processID struct {
	pid   int
	began uint64
}

// A leftover is a process of a command whose main process has exited.
type leftover struct {
	processID
	parent    int
	name      string
	readsPipe bool
	// writesOut says that it has a file in DROVER_OUT open for writing, or feeds a pipeline that does.
	writesOut bool
	// activity grows as it computes, reads or writes.
	activity uint64
}

// leftovers is what a watcher remembers of them.
type leftovers struct {
	out string // DROVER_OUT, Command.Results or ""

	exitedAt, inspectAt time.Time
	interval            time.Duration
	// helpers stay such even when they have closed their pipe, or lost their parent.
	helpers map[processID]bool
	awaited bool // there has been a helper
	// termed holds when each stray got SIGTERM.
	termed map[processID]time.Time

	activity uint64
	activeAt time.Time
}

func (l *leftovers) begin() {
	l.exitedAt, l.interval = time.Now(), minInspectInterval
	l.inspectAt = l.exitedAt.Add(l.interval)
}

// tendLeftovers ends the strays and watches the helpers, if it is time to.
func (w *watcher) tendLeftovers() {
	l, now := &w.leftovers, time.Now()
	if !w.exited || !w.killAt.IsZero() || now.Before(l.inspectAt) {
		return
	}
	l.interval = min(2*l.interval, maxInspectInterval)
	helpers, strays := l.classify(inspectLeftovers(l.out))
	l.awaited = l.awaited || len(helpers) > 0
	if l.inspectAt = now.Add(l.interval); now.Sub(l.exitedAt) < linger {
		l.interval = min(l.interval, linger/5)
		return
	}

	for _, stray := range strays {
		w.noteEnded(stray)
	}
	switch {
	case len(helpers) == 0, w.exit.Unsaved != "":
		w.end(DefaultGrace)
	case l.isIdle(helpers, now, w.limits.Idle):
		w.exit.Unsaved = fmt.Sprintf("the command exited, but %s, which may have some of its output, did nothing for %s; end it in the script, or give it </dev/null",
			namesOf(helpers), w.limits.Idle)
		w.end(DefaultGrace)
	default:
		l.signal(strays, now)
		w.link.sendWait(namesOf(helpers) + ", which its command left reading a pipe")
	}
}

// classify takes processes in which each parent comes before its children.
func (l *leftovers) classify(all []leftover) (helpers, strays []leftover) {
	known, helperPIDs := l.helpers, map[int]bool{}
	l.helpers = map[processID]bool{}
	for _, p := range all {
		if _, termed := l.termed[p.processID]; !termed && (p.readsPipe || known[p.processID] || helperPIDs[p.parent]) {
			helpers, l.helpers[p.processID], helperPIDs[p.pid] = append(helpers, p), true, true
		} else {
			strays = append(strays, p)
		}
	}
	return helpers, strays
}

func (w *watcher) noteEnded(stray leftover) {
	if len(w.exit.Leftovers) < model.MaxLeftovers && !slices.Contains(w.exit.Leftovers, stray.name) {
		w.exit.Leftovers = append(w.exit.Leftovers, stray.name)
	}
	if stray.writesOut && w.exit.Unsaved == "" {
		w.exit.Unsaved = fmt.Sprintf("the command exited while %q was still writing its results; `wait` for it in the script, or end it there", stray.name)
	}
}

// signal sends each stray SIGTERM, and SIGKILL after DefaultGrace. They share their groups with the helpers.
func (l *leftovers) signal(strays []leftover, now time.Time) {
	before := l.termed
	l.termed = map[processID]time.Time{}
	for _, p := range strays {
		at, termed := before[p.processID]
		if !termed {
			at = now
			_, _ = unix.Kill(p.pid, unix.SIGTERM), unix.Kill(p.pid, unix.SIGCONT) // it may have gone already
		} else if now.Sub(at) >= DefaultGrace {
			_ = unix.Kill(p.pid, unix.SIGKILL)
		}
		l.termed[p.processID] = at
	}
}

func (l *leftovers) isIdle(helpers []leftover, now time.Time, limit time.Duration) bool {
	var activity uint64
	for _, p := range helpers {
		activity += p.activity + uint64(p.pid)
	}
	if activity != l.activity {
		l.activity, l.activeAt = activity, now
	}
	return limit > 0 && now.Sub(l.activeAt) >= limit
}

func namesOf(processes []leftover) string {
	set := map[string]bool{}
	for _, p := range processes {
		set[fmt.Sprintf("%q", p.name)] = true
	}
	names := slices.Sorted(maps.Keys(set))
	return strings.Join(names[:min(len(names), model.MaxLeftovers)], ", ")
}
