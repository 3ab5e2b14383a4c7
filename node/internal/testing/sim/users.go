package sim

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/internal/jobtracker/leader"
)

type users struct {
	works []*work
	// unanswered counts the commands that are still being retried.
	unanswered int
}

// A work is a job as its user means it, and as its tasks behave.
type work struct {
	key   string
	spec  *model.JobSpec
	items []string
	// id is what the cluster acknowledged, and created what it made.
	id, created model.JobID

	duration       time.Duration
	failing        float64
	prints         int
	endless        bool // so its user kills it
	erratic        bool // each attempt at a map gives other output
	beganInFormat1 bool
	leavesFiles    bool
	output         folder
}

// configure gives the cluster settings that bring its sweepers within reach.
func (w *world) configure() {
	values := []string{
		"tracker.grace", pick(w, "1s", "2s", "3s"), "tracker.expiry", pick(w, "4s", "7s"), "launch.timeout", pick(w, "1s", "4s"),
		"retire.check", pick(w, "1s", "3s"), "retire.after", pick(w, "2s", "1h"), "retire.per-user", pick(w, "1", "3", "100"),
		"retire.cache", pick(w, "0", "2", "1000"), "history.retain", pick(w, "5s", "1h"), "history.max-bytes", pick(w, "1MiB", "1GiB"),
		"history.dir", pick(w, "", "s3://history"), "state.max-bytes", pick(w, "1MiB", "1GiB", "1GiB", "1GiB"),
		"jobs.max-unfinished", pick(w, "5", "1000"), "speculate.after", "1s", "near.wait", pick(w, "0s", "1s"), "users.weights", pick(w, "", "ann=3"),
		"users.max-slots", pick(w, "", "", "bob=2"),
	}
	entry := &model.Entry{Format: model.FirstFormat}
	for pair := range slices.Chunk(values, 2) {
		entry.Commands = append(entry.Commands, setting(pair[0], pair[1]))
	}
	w.say("settings: %q", values)
	w.commit(entry)
}

func setting(key, value string) *model.Command {
	return &model.Command{Kind: &model.Command_ChangeSetting{ChangeSetting: &model.ChangeSetting{Key: key, Value: &value}}}
}

func (w *world) setAll(keysAndValues ...string) {
	for pair := range slices.Chunk(keysAndValues, 2) {
		w.tell(setting(pair[0], pair[1]))
	}
}

// tell is request for one who ignores the answer.
func (w *world) tell(command *model.Command) { w.request(command, func(fsm.Result) {}) }

// request repeats a command until it has an answer, as the client does.
func (w *world) request(command *model.Command, then func(fsm.Result)) {
	answered := false
	w.unanswered++
	var try func()
	try = func() {
		if answered {
			return
		}
		w.after(w.upTo(time.Second), try)
		w.call(func(l *leadership) {
			l.Request(leader.Request{Command: command, Done: func(result fsm.Result, _ uint64) {
				w.send(func() {
					if !answered {
						answered = true
						w.unanswered--
						then(result)
					}
				})
			}})
		})
	}
	try()
}

func (w *world) actAsUser() {
	switch roll := w.random.IntN(20); {
	case w.healed:
	case roll == 0:
		w.setAll("history.active", pick(w, "true", "true", "false"))
	case roll == 1:
		w.setAll("history.dir", pick(w, "", "s3://history"))
	case w.isCalm() && len(w.works) > 0:
	case roll < 4 && len(w.works) > 0:
		w.kill(pick(w, w.works...))
	case roll < 6 && len(w.works) > 0:
		w.update(w.works[len(w.works)-1])
	default:
		w.submit()
	}
}

func (w *world) kill(k *work) {
	if k.id != 0 {
		w.tell(&model.Command{Kind: &model.Command_KillJob{KillJob: &model.KillJob{Job: uint64(k.id)}}})
	}
}

func (w *world) submit() {
	k := &work{
		key:      fmt.Sprint("key", len(w.works)),
		spec:     &model.JobSpec{Retries: pick[uint32](w, 0, 0, 2), OnLost: pick(w, model.JobSpec_RERUN, model.JobSpec_RERUN, model.JobSpec_FAIL)},
		duration: pick(w, 2*time.Millisecond, 2*time.Millisecond, 100*time.Millisecond, time.Second),
		failing:  pick(w, 0, 0, 0.3), prints: pick(w, 0, 0, 2000), endless: w.chance(0.05),
	}
	tasks := pick(w, 1, 2, 5)
	if w.chance(0.05) || len(w.works) == 0 && w.isCalm() {
		k.duration = time.Minute // long enough to earn patience
	}
	if k.duration < 10*time.Millisecond {
		tasks = pick(w, 1, 20, 60)
	}
	w.works = append(w.works, k)
	submit := &model.SubmitJob{User: pick(w, "ann", "bob"), IdempotencyKey: k.key, Spec: k.spec}

	// Like items make like chunks, which jobs then share.
	items := new(model.Chunk)
	for i := range tasks {
		k.items = append(k.items, fmt.Sprint(i+1))
		items.Data = append(items.Data, k.items[i]...)
		items.ItemEnds = append(items.ItemEnds, uint32(len(items.Data)))
	}
	if w.chance(0.35) {
		k.spec.Ranges = []*model.Range{{First: 1, Last: uint64(tasks), Step: 1}}
	} else if k.spec.Items, submit.Chunks = []*model.ChunkRef{items.Ref()}, []*model.Chunk{items}; w.chance(0.5) {
		w.makeMapReduce(k)
	}

	k.leavesFiles = k.spec.MapReduce == nil && w.chance(0.3)
	w.setPolicy(k)

	// Files are costly to digest at each step, so they come only where they fill the budget.
	if w.truth.View().Settings().StateMaxBytes > 1<<20 || w.chance(0.7) {
		w.sendSubmit(k, submit)
		return
	}
	files := &model.Chunk{Data: fmt.Appendf(nil, "%*d", 200<<10, w.random.IntN(8))}
	k.spec.Files = []*model.ChunkRef{files.Ref()}
	w.request(&model.Command{Kind: &model.Command_PutChunk{PutChunk: files}}, func(result fsm.Result) {
		if w.chance(0.1) {
			w.count(uploadAbandoned)
		} else if result.Err == nil {
			w.sendSubmit(k, submit)
		}
	})
}

func (w *world) sendSubmit(k *work, submit *model.SubmitJob) {
	w.request(&model.Command{Kind: &model.Command_SubmitJob{SubmitJob: submit}}, func(result fsm.Result) {
		if errors.Is(result.Err, fsm.ErrFull) || errors.Is(result.Err, fsm.ErrConflict) || errors.As(result.Err, new(*fsm.FormatError)) {
			w.count(submitRefused)
			return
		}
		// An outage may outlast the wait of a chunk in a crowded state, and a dependency may have been retired.
		w.require(result.Err == nil || errors.Is(result.Err, fsm.ErrNotFound) && (k.spec.Files != nil || k.spec.After != nil), "%s was refused: %v", k.key, result.Err)
		k.id = result.Job
		w.require(k.id == 0 || k.id == k.created, "%s was acknowledged as %s, but created as %s", k.key, k.id, k.created)
	})
}
