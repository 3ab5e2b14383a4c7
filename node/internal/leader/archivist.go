package leader

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/drover/drover/fsm"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
	"github.com/drover/drover/node/internal/history"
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
}

func (a *archivist) run(ctx context.Context) {
	var writing sync.WaitGroup
	defer writing.Wait()
	// On its own, so that a frozen history.dir does not hold up what is stored already.
	writing.Go(func() { every(ctx, func() time.Duration { return a.archive(ctx) }) })
	every(ctx, func() time.Duration {
		a.markStored(ctx)
		a.prune()
		return archiveInterval
	})
}

// every calls step until ctx ends, and pauses for as long as it says.
func every(ctx context.Context, step func() time.Duration) {
	for {
		select {
		case <-time.After(step()):
		case <-ctx.Done():
			return
		}
	}
}

// archive gives finished jobs their places, once history.dir has their records.
func (a *archivist) archive(ctx context.Context) (pause time.Duration) {
	defer measureSweep(model.CompletedJobStoreSweeper, time.Now())
	view := a.view()
	jobs := view.Unarchived()
	command := &model.ArchiveJobs{Dir: view.Settings().HistoryDir}
	var err error
	if len(jobs) > 0 && command.Dir != "" {
		command.Bytes, err = a.Store.WriteRecords(ctx, command.Dir, view, jobs)
	}
	if ctx.Err() != nil {
		return 0
	}
	a.setWriteFault(err, view)
	if err != nil {
		countHistoryFailure()
		return archiveRetry
	}

	for _, job := range jobs {
		command.Jobs = append(command.Jobs, job.Id)
	}
	if len(jobs) > 0 {
		a.propose(&model.Command{Kind: &model.Command_ArchiveJobs{ArchiveJobs: command}})
		countArchived(len(jobs))
	}
	if len(jobs) == fsm.MaxSweepJobs {
		return 0
	}
	return archiveInterval
}

// setWriteFault records how writing went, and announces a change.
func (a *archivist) setWriteFault(err error, view *fsm.View) {
	a.mu.Lock()
	a.writeFault = err
	a.mu.Unlock()
	if view.HistoryFailing() == (err != nil) {
		return
	}
	news := &model.Announce{Kind: model.Notice_HISTORY_RECOVERED, By: model.CompletedJobStoreSweeper}
	if err != nil {
		news.Kind, news.Reason = model.Notice_HISTORY_FAILING, strings.ToValidUTF8(fmt.Sprintf("%.*s", model.MaxCauseBytes, err), "?")
	}
	a.propose(&model.Command{Kind: &model.Command_Announce{Announce: news}})
}

// markStored asks the voters how far their catalogs go.
func (a *archivist) markStored(ctx context.Context) {
	var fault error
	defer func() {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.quorumFault = fault
	}()
	view := a.view()
	if marks := view.History(); marks.Stored == marks.Archived {
		return
	}
	own, fault := a.Store.Totals()
	if fault != nil {
		return
	}

	ctx, cancel := context.WithTimeout(ctx, pollTimeout)
	defer cancel()
	peers := slices.DeleteFunc(a.Peers(), func(p history.Peer) bool { return !p.Voter })
	catalogs := make([]*api.ListCatalogResponse, len(peers))
	var polls sync.WaitGroup
	for i, peer := range peers {
		if peer.Up {
			// One that does not answer counts as having nothing.
			polls.Go(func() { catalogs[i], _ = peer.ListCatalog(ctx, new(api.ListCatalogRequest)) })
		}
	}
	polls.Wait()

	voters := []uint64{own.Through}
	for _, catalog := range catalogs {
		voters = append(voters, catalog.GetThrough())
	}
	if command := view.MarkStored(own.Through, voters); command != nil {
		a.propose(command)
	} else if i := slices.IndexFunc(catalogs, func(c *api.ListCatalogResponse) bool { return c.GetFault() != "" }); i >= 0 {
		fault = fmt.Errorf("on jobtracker %s: %s", peers[i].Name, catalogs[i].Fault)
	}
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
