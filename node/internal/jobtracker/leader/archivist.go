package leader

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/jobtracker/chore"
	"github.com/drover/drover/node/internal/jobtracker/history"
)

const (
	archiveInterval = 250 * time.Millisecond
	// archiveRetry is how long a store that has failed is left alone.
	archiveRetry = time.Second
	pollTimeout  = time.Second
)

// History is what the CompletedJobStore sweeper works with.
type History struct {
	Store *history.Store
	// Peers returns the other jobtrackers.
	Peers func() []history.Peer
	// HandOver makes one of them the leader.
	HandOver func(ctx context.Context, to string) error
}

// An archivist is the CompletedJobStore sweeper of one leadership. It does I/O, so it
// runs beside the Loop, and hands it commands as a user would.
type archivist struct {
	History
	view        func() *fsm.View
	clusterTime func(time.Time) time.Duration
	propose     func(*model.Command)

	mu sync.Mutex
	// What keeps records from history.dir, and from a majority's catalogs.
	writeFault, quorumFault error
	// followerFaults holds what keeps each from following the history. It is replaced, never changed.
	followerFaults map[string]string
}

func (a *archivist) run(ctx context.Context) {
	var writing sync.WaitGroup
	defer writing.Wait()
	// On its own, so that a frozen history.dir does not hold up what is stored already.
	writing.Go(func() { chore.Repeat(ctx, func() chore.Rest { return a.archive(ctx) }) })
	chore.Repeat(ctx, func() chore.Rest {
		view := a.view()
		a.review(ctx, view)
		a.prune()
		return a.restAfter(view)
	})
}

// restAfter waits for the state to change, unless there is a store to wait for.
func (a *archivist) restAfter(view *fsm.View) chore.Rest {
	if marks := view.History(); marks.Stored < marks.Archived || a.fault() != nil {
		return chore.Rest{For: archiveInterval}
	}
	return chore.Rest{For: archiveInterval, Until: view.Outdated()}
}

// archive gives finished jobs their places, once history.dir has their records.
func (a *archivist) archive(ctx context.Context) chore.Rest {
	defer measureSweep(model.CompletedJobStoreSweeper, time.Now())
	view := a.view()
	jobs := view.Unarchived()
	command := &model.ArchiveJobs{Dir: view.Settings().HistoryDir}
	var err error
	if len(jobs) > 0 && command.Dir != "" {
		command.Writer = view.HistoryWriter()
		jobs, command.Bytes, err = a.Store.WriteRecords(ctx, command.Dir, view, jobs)
	}
	if ctx.Err() != nil {
		return chore.Rest{}
	}
	for _, job := range jobs {
		command.Jobs = append(command.Jobs, job.Id)
	}
	if len(jobs) > 0 {
		a.propose(&model.Command{Kind: &model.Command_ArchiveJobs{ArchiveJobs: command}})
		countArchived(len(jobs))
	}

	a.mu.Lock()
	a.writeFault = err
	a.mu.Unlock()
	a.announce(a.fault())
	switch {
	case err != nil:
		return chore.Rest{For: archiveRetry}
	case len(jobs) == fsm.MaxSweepJobs:
		return chore.Rest{}
	default:
		return a.restAfter(view)
	}
}

// announce tells of the start and the end of a fault.
func (a *archivist) announce(fault error) {
	news := &model.Announce{Kind: model.Notice_HISTORY_RECOVERED, By: model.CompletedJobStoreSweeper}
	if fault != nil {
		countHistoryFailure()
		news.Kind, news.Reason = model.Notice_HISTORY_FAILING, strings.ToValidUTF8(fmt.Sprintf("%.*s", model.MaxCauseBytes, fault), "?")
	}
	if a.view().HistoryFailing() != (fault != nil) {
		a.propose(&model.Command{Kind: &model.Command_Announce{Announce: news}})
	}
}

// review asks the others how far their catalogs go, and marks what a majority has.
func (a *archivist) review(ctx context.Context, view *fsm.View) {
	peers := a.Peers()
	catalogs := poll(ctx, peers)
	own, fault := a.Store.Totals()
	failing := cmp.Or(fault, a.Store.Fault()) != nil

	voters, sound, faults := []uint64{own.Through}, 1, map[string]string{}
	var cause error
	for i, peer := range peers {
		c := catalogs[i]
		if faults[peer.Name] = c.GetFault(); !peer.Voter {
			continue
		}
		if voters = append(voters, c.GetThrough()); c.GetFault() != "" {
			cause = fmt.Errorf("on jobtracker %s: %s", peer.Name, c.Fault)
		} else if c != nil {
			sound++
			// The leader answers for what is retired, so its own store must work.
			if failing && c.Through > own.Through && a.HandOver(ctx, peer.Name) == nil {
				return
			}
		}
	}
	if command := view.MarkStored(own.Through, voters); command != nil {
		a.propose(command)
	}
	if sound <= len(voters)/2 {
		fault = cmp.Or(fault, cause)
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	a.quorumFault, a.followerFaults = fault, faults
}

// poll gives nil for a peer that does not answer.
func poll(ctx context.Context, peers []history.Peer) []*api.ListCatalogResponse {
	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	catalogs := make([]*api.ListCatalogResponse, len(peers))
	var polls sync.WaitGroup
	for i, peer := range peers {
		if peer.Up {
			polls.Go(func() { catalogs[i], _ = peer.ListCatalog(ctx, new(api.ListCatalogRequest)) })
		}
	}
	polls.Wait()
	return catalogs
}

func (a *archivist) prune() {
	totals, err := a.Store.Totals()
	if err != nil {
		return // the store reports that itself
	}
	setHistoryGauges(totals)
	// What was read before an error is sound.
	if command := a.view().PruneHistory(a.clusterTime(time.Now()), a.Store.Oldest(&err), totals.Bytes); command != nil {
		a.propose(command)
	}
}

// fault returns why records cannot be stored at present, if they cannot.
func (a *archivist) fault() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return cmp.Or(a.writeFault, a.Store.Fault(), a.quorumFault)
}

// HistoryFault returns why records cannot be stored at present, if they cannot.
func (l *Leader) HistoryFault() error {
	if r := l.current(); r != nil {
		return r.archivist.fault()
	}
	return nil
}

// FollowerFaults returns, by name, what keeps other jobtrackers from following the history.
func (l *Leader) FollowerFaults() map[string]string {
	r := l.current()
	if r == nil {
		return nil
	}
	r.archivist.mu.Lock()
	defer r.archivist.mu.Unlock()
	return r.archivist.followerFaults
}
