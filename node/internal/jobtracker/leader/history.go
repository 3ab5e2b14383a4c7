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
	"github.com/drover/drover/node/internal/jobtracker/history"
	"github.com/drover/drover/node/internal/jobtracker/periodic"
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

// A historySweeper adds finished jobs to the history and prunes it, during one leadership. Hadoop calls it
// CompletedJobStore. It does I/O, so it runs beside the Loop, and proposes its commands as a user would.
type historySweeper struct {
	History
	view        func() *fsm.View
	clusterTime func(time.Time) time.Duration
	propose     func(*model.Command)

	mu sync.Mutex
	// writeFault is why history.dir cannot be written, and quorumFault why no majority can store records.
	writeFault, quorumFault error
	// followerFaults holds, by name, why each follower cannot store records. The map is replaced, and
	// never changed.
	followerFaults map[string]string
}

func (a *historySweeper) run(ctx context.Context) {
	var writing sync.WaitGroup
	defer writing.Wait()
	// Writing has a goroutine of its own, so that a frozen history.dir does not hold up the records that
	// are written already.
	writing.Go(func() { periodic.Repeat(ctx, func() periodic.Delay { return a.archive(ctx) }) })
	periodic.Repeat(ctx, func() periodic.Delay {
		view := a.view()
		a.markStored(ctx, view)
		a.prune()
		return a.delayAfter(view)
	})
}

// delayAfter says how long to wait before the next step: until the state changes, unless some store has yet
// to catch up or to recover.
func (a *historySweeper) delayAfter(view *fsm.View) periodic.Delay {
	if marks := view.History(); marks.Stored < marks.Archived || a.fault() != nil {
		return periodic.Delay{For: archiveInterval}
	}
	return periodic.Delay{For: archiveInterval, Until: view.Outdated()}
}

// archive gives the next finished jobs their sequence numbers in the history. If there is a history.dir,
// it first writes their records there.
func (a *historySweeper) archive(ctx context.Context) periodic.Delay {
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
		return periodic.Delay{}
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
		return periodic.Delay{For: archiveRetry}
	case len(jobs) == fsm.MaxSweepJobs:
		return periodic.Delay{}
	default:
		return a.delayAfter(view)
	}
}

// announce adds an event to the cluster when the history starts to fail, and when it recovers.
func (a *historySweeper) announce(fault error) {
	event := &model.Announce{Kind: model.Notice_HISTORY_RECOVERED, By: model.CompletedJobStoreSweeper}
	if fault != nil {
		countHistoryFailure()
		event.Kind, event.Reason = model.Notice_HISTORY_FAILING, strings.ToValidUTF8(fmt.Sprintf("%.*s", model.MaxCauseBytes, fault), "?")
	}
	if a.view().HistoryFailing() != (fault != nil) {
		a.propose(&model.Command{Kind: &model.Command_Announce{Announce: event}})
	}
}

// markStored asks each jobtracker up to which sequence number it has every record, and proposes the number
// that a majority has reached.
func (a *historySweeper) markStored(ctx context.Context, view *fsm.View) {
	peers := a.Peers()
	catalogs := poll(ctx, peers)
	own, fault := a.Store.Totals()
	failing := cmp.Or(fault, a.Store.Fault()) != nil

	voters, working, faults := []uint64{own.Through}, 1, map[string]string{}
	var cause error
	for i, peer := range peers {
		c := catalogs[i]
		if faults[peer.Name] = c.GetFault(); !peer.Voter {
			continue
		}
		if voters = append(voters, c.GetThrough()); c.GetFault() != "" {
			cause = fmt.Errorf("on jobtracker %s: %s", peer.Name, c.Fault)
		} else if c != nil {
			working++
			// The leader answers the questions about retired jobs. If its own store is failing, a follower
			// that is further ahead should lead.
			if failing && c.Through > own.Through && a.HandOver(ctx, peer.Name) == nil {
				return
			}
		}
	}
	if command := view.MarkStored(own.Through, voters); command != nil {
		a.propose(command)
	}
	if working <= len(voters)/2 {
		fault = cmp.Or(fault, cause)
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	a.quorumFault, a.followerFaults = fault, faults
}

// poll asks each peer for the state of its catalog. The answer is nil for one that is silent.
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

func (a *historySweeper) prune() {
	totals, err := a.Store.Totals()
	if err != nil {
		return // the store reports that itself
	}
	setHistoryGauges(totals)
	// If reading the catalog fails partway, the records that were read can still be pruned.
	if command := a.view().PruneHistory(a.clusterTime(time.Now()), a.Store.Oldest(&err), totals.Bytes); command != nil {
		a.propose(command)
	}
}

// fault returns why records cannot be stored at present, if they cannot.
func (a *historySweeper) fault() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	return cmp.Or(a.writeFault, a.Store.Fault(), a.quorumFault)
}

// HistoryFault returns why records cannot be stored at present, if they cannot.
func (l *Leader) HistoryFault() error {
	if r := l.current(); r != nil {
		return r.historySweeper.fault()
	}
	return nil
}

// FollowerFaults returns, by name, why other jobtrackers cannot store the history.
func (l *Leader) FollowerFaults() map[string]string {
	r := l.current()
	if r == nil {
		return nil
	}
	r.historySweeper.mu.Lock()
	defer r.historySweeper.mu.Unlock()
	return r.historySweeper.followerFaults
}
