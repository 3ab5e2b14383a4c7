package workload

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/client"
	"github.com/drover/drover/test/chaos/evidence"
)

const (
	// timeout is shorter than some faults, so that some outcomes stay unknown.
	timeout = 2500 * time.Millisecond
	pause   = 25 * time.Millisecond
	users   = 10
	// register is a setting that takes any of many values to no effect.
	register = "jobs.max-unfinished"
)

// An act is one turn of a user's.
type act func(*user, context.Context) error

var cast = [users]act{
	(*user).runJob, (*user).runJob, (*user).runJob, (*user).runJob, (*user).countWords,
	(*user).meddle, (*user).meddle,
	(*user).administer, (*user).administer, (*user).administer,
}

// A user makes one call at a time.
type user struct {
	*Workload
	number, turn int
	random       *rand.Rand
	client       *client.Client
}

func (u *user) repeat(ctx, going context.Context, act act) error {
	for {
		if err := u.reconnect(); err != nil {
			return err
		}
		// Most runs are short, like the command line's, and some as long as a program's.
		for range 1 << u.random.IntN(6) {
			u.turn++
			err := act(u, ctx)
			select {
			case <-time.After(pause):
			case <-going.Done():
			}
			if err != nil || going.Err() != nil {
				u.client.Close()
				return err
			}
		}
		u.client.Close()
	}
}

// reconnect starts from any jobtracker.
func (u *user) reconnect() (err error) {
	addrs := slices.Clone(u.config.Addrs)
	u.random.Shuffle(len(addrs), func(i, j int) { addrs[i], addrs[j] = addrs[j], addrs[i] })
	u.client, err = client.New(client.Config{Addrs: addrs, Key: u.config.Key, Timeout: timeout})
	return err
}

// call records a call, which fills in its own answer, and reports whether it had one.
func (u *user) call(verb evidence.Verb, key string, do func(*evidence.Call) error) bool {
	call := evidence.Call{Client: u.number, Verb: verb, Key: key, Began: time.Now()}
	err := do(&call)
	call.Ended, call.Unknown = time.Now(), errors.Is(err, client.ErrNoAnswer)
	if err != nil && !call.Unknown {
		call.Err, call.NotFound = err.Error(), errors.Is(err, client.ErrNotFound)
	}
	u.record(call)
	return err == nil
}

func (u *user) key() string { return fmt.Sprint("u", u.number, "-", u.turn) }

// start submits a job. It leaves some submits with no answer unsettled.
func (u *user) start(ctx context.Context, j *job) (id string, ok bool) {
	u.order(j)
	for id, ok = u.submit(ctx, j); !ok; id, ok = u.submit(ctx, j) {
		if u.random.IntN(3) == 0 {
			return "", false
		}
	}
	u.accept(acceptedJob{j, id})
	return id, true
}

// countWords submits a MapReduce job and waits for it.
func (u *user) countWords(ctx context.Context) error {
	j, err := newWordCount(ctx, u.config.Dir, u.key(), u.random)
	if err != nil {
		return err
	}
	if id, ok := u.start(ctx, j); ok {
		u.call(evidence.Wait, j.key, func(call *evidence.Call) error {
			job, err := u.client.Wait(ctx, id, nil)
			call.Job = progressOf(job)
			return err
		})
	}
	return nil
}

// runJob submits a command job and follows its output.
func (u *user) runJob(ctx context.Context) error {
	j, err := newJob(u.config.Dir, u.key(), u.random)
	if err != nil {
		return err
	}
	id, ok := u.start(ctx, j)
	if !ok {
		return nil
	}
	u.call(evidence.Wait, j.key, func(call *evidence.Call) error {
		call.Printed = map[int]string{}
		job, err := u.client.Follow(ctx, id, func(_ *api.Job, tasks []*api.Task) error {
			for _, task := range tasks {
				if task.State == model.State_SUCCEEDED { // one given twice shows as wrong output
					call.Printed[int(task.Number)] += string(task.Attempts[len(task.Attempts)-1].Result.Stdout)
				}
			}
			return nil
		})
		call.Job = progressOf(job)
		return err
	})
	return nil
}

func (u *user) submit(ctx context.Context, j *job) (id string, ok bool) {
	ok = u.call(evidence.Submit, j.key, func(call *evidence.Call) error {
		res, err := u.client.Submit(ctx, j.spec, j.key)
		id, call.Job.ID, call.Created = res.GetJob(), res.GetJob(), err == nil && !res.Existed
		return err
	})
	return id, ok
}

// meddle reads another user's job, or now and then submits it again or kills it.
func (u *user) meddle(ctx context.Context) error {
	j, ok := u.recent(u.random)
	if !ok {
		return nil
	}
	verb, ask := evidence.Read, u.client.Job
	switch dice := u.random.IntN(30); {
	case dice < 3:
		u.submit(ctx, j.job)
		return nil
	case dice == 3:
		verb, ask = evidence.Kill, u.client.Kill
	}
	u.call(verb, j.key, func(call *evidence.Call) error {
		job, err := ask(ctx, j.id)
		call.Job = progressOf(job)
		return err
	})
	return nil
}

// administer reads a setting, or gives it a value that it has never had.
func (u *user) administer(ctx context.Context) error {
	if u.random.IntN(3) > 0 {
		u.call(evidence.Get, register, func(call *evidence.Call) error {
			setting, err := u.client.Setting(ctx, register)
			call.Value = setting.GetValue()
			return err
		})
		return nil
	}
	u.call(evidence.Set, register, func(call *evidence.Call) error {
		call.Value = strconv.Itoa(100_001 + (u.turn*users+u.number)%899_991)
		_, err := u.client.Set(ctx, register, call.Value)
		return err
	})
	return nil
}

func progressOf(job *api.Job) evidence.Progress {
	counts := job.GetCounts()
	if reduces := job.GetReduces(); reduces != nil {
		counts = reduces.Counts // a map that has ended may run again
	}
	p := evidence.Progress{ID: job.GetId(), Done: int(counts.GetSucceeded() + counts.GetFailed() + counts.GetKilled())}
	if job.GetState().Finished() {
		p.Final = job.State.String()
	}
	return p
}
