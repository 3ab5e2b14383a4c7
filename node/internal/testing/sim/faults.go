package sim

import "time"

// What a Report counts.
const (
	messageDropped    = "fault: message dropped"
	messageRepeated   = "fault: message repeated"
	messageDelayed    = "fault: message delayed"
	leaderChanged     = "fault: leader changed"
	proposalLost      = "fault: proposal in flight lost with its leader"
	proposalOrphaned  = "fault: proposal in flight committed, its callers never told"
	proposalStale     = "fault: proposal of a deposed leader committed in a later term"
	replicaRestarted  = "fault: jobtracker restarted from its snapshot"
	snapshotInstalled = "fault: jobtracker restored from another's snapshot"
	storeDown         = "fault: history.dir down"
	trackerKilled     = "fault: tracker killed, with its machine"
	trackerCrashed    = "fault: tracker's process killed, and restarted"
	diskWiped         = "fault: tracker killed, and its disk wiped"
	trackerStopped    = "fault: tracker stopped"
	trackerFrozen     = "fault: tracker frozen"
	trackerCutOff     = "fault: tracker cut off"
	trackersCutOff    = "fault: all trackers cut off"
	trackerSick       = "fault: tracker's disk full"
	trackerDoubled    = "fault: second tracker under one name"
	gossipWrong       = "fault: gossip loses a healthy tracker"
	launchIgnored     = "fault: launch ignored"
	runnerKilled      = "fault: runner killed"
	uploadAbandoned   = "fault: upload abandoned"

	expiredByGossip   = "ExpireTrackers: gone from gossip"
	expiredByBackstop = "ExpireTrackers: backstop"
	launchExpired     = "ExpireLaunchingTasks: expired"
	retiredByAge      = "RetireJobs: by age"
	retiredByUser     = "RetireJobs: by the user's cap"
	retiredByBudget   = "RetireJobs: by the byte budget"
	recordStored      = "CompletedJobStore: stored"
	prunedByAge       = "CompletedJobStore: pruned by age"
	prunedByBudget    = "CompletedJobStore: pruned by the byte budget"

	attemptAdopted   = "restarts: attempt adopted"
	attemptOrphaned  = "restarts: attempt ended by its runner, for want of a tracker"
	attemptAwaited   = "restarts: long attempt given up, after more than the grace"
	attemptReclaimed = "restarts: lost attempt reclaimed"

	resultCopied   = "copies: result counted with a second copy"
	copyRemade     = "copies: volume sent on by a tracker that holds a copy"
	surplusDropped = "copies: surplus copy deleted"

	trackerForgotten = "admin: tracker declared dead"
	trackerDrained   = "admin: tracker drained"
	hostExcluded     = "admin: tracker put out by hosts.exclude"
	safeModeEntered  = "admin: safe mode entered"
	taskKilled       = "admin: task killed"
	attemptKilled    = "admin: attempt killed"
	formatRaised     = "admin: jobtrackers upgraded to a new format"

	jobEnded      = "work: job ended"
	jobKilled     = "work: job killed"
	submitRefused = "work: submit refused, for a budget or safe mode"
	taskStarted   = "work: attempt started"
	taskReturned  = "work: attempt handed back"

	wideLaunched  = "policy: attempt given more than a slot"
	twinLaunched  = "policy: straggler given a second attempt"
	blacklistKept = "policy: attempt assigned by a job with a blacklist"
	neverStarts   = "policy: job killed, since it can never start"
	gaveUp        = "policy: job stopped by its failures"
	floodOutlived = "policy: all jobs ended under another user's flood"

	signalSent       = "long runs: signal sent"
	attemptRequeued  = "long runs: attempt requeued"
	taskFollowed     = "pipelines: task started after its predecessor"
	taskSkipped      = "pipelines: task skipped"
	attemptPreempted = "sharing: attempt preempted"
	capReached       = "sharing: user at their cap"
	trackerTaken     = "sharing: attempt given a whole tracker"

	tickFired   = "FireSchedules: job made"
	tickSkipped = "FireSchedules: tick skipped"
	ticksMerged = "FireSchedules: one tick for those of an outage"

	mapOutputLost   = "MapReduce: map runs again, its tracker lost"
	mapUnfetched    = "MapReduce: map runs again, its output unfetched"
	reduceRevoked   = "MapReduce: reduce runs again, after a map gave other output"
	outputPublished = "MapReduce: output published, and right"
)

// Happenings lists all that a Report counts.
func Happenings() []string {
	return []string{
		messageDropped, messageRepeated, messageDelayed, leaderChanged, proposalLost, proposalOrphaned, proposalStale,
		replicaRestarted, snapshotInstalled, storeDown, trackerKilled, trackerStopped, trackerFrozen, trackerCutOff,
		trackersCutOff, trackerSick, trackerDoubled, gossipWrong, launchIgnored, runnerKilled, uploadAbandoned,
		expiredByGossip, expiredByBackstop, launchExpired, retiredByAge, retiredByUser, retiredByBudget,
		recordStored, prunedByAge, prunedByBudget, jobEnded, jobKilled, submitRefused, taskStarted, taskReturned,
		trackerDrained, hostExcluded, safeModeEntered, taskKilled, attemptKilled, formatRaised, mapOutputLost, mapUnfetched, reduceRevoked, outputPublished,
		wideLaunched, twinLaunched, blacklistKept, neverStarts, gaveUp, floodOutlived,
		trackerCrashed, attemptAdopted, attemptOrphaned, attemptAwaited, attemptReclaimed, trackerForgotten,
		diskWiped, resultCopied, copyRemade, surplusDropped,
		signalSent, attemptRequeued, taskFollowed, taskSkipped, attemptPreempted, capReached, trackerTaken, tickFired, tickSkipped, ticksMerged,
	}
}

func (w *world) count(happening string) {
	w.counts[happening]++
	w.say("%s", happening)
}

// injectFault starts a fault. Each ends by itself.
func (w *world) injectFault() {
	if w.healed || w.isCalm() {
		return
	}
	h, lasting := pick(w, w.hosts...), w.upTo(pick(w, time.Second, 4*time.Second, 12*time.Second))
	until := w.now.Add(lasting)
	if h.process == nil {
		return
	}
	w.say("a fault of %s, with %s", lasting, h.name)
	fault := pick(w, leaderChanged, leaderChanged, leaderChanged, replicaRestarted, snapshotInstalled, storeDown, trackerKilled, diskWiped,
		trackerCrashed, trackerCrashed, trackerStopped, trackerFrozen, trackerFrozen, trackerCutOff, trackersCutOff, trackerSick, trackerDoubled, gossipWrong)
	switch fault {
	case leaderChanged:
		w.deposeSoon()
		return // it counts itself
	case replicaRestarted, snapshotInstalled:
		w.restart(pick(w, w.replicas...), fault == snapshotInstalled, until)
	case storeDown:
		w.storeDownUntil = until
	case trackerKilled:
		h.process.exit(lasting)
	case diskWiped:
		if !h.wipe(lasting) {
			return
		}
	case trackerCrashed:
		h.process.crash(lasting)
	case trackerStopped:
		h.process.stop(w.upTo(2 * time.Second))
	case trackerFrozen:
		if !h.process.down.covers(w.now) {
			h.process.frozenUntil = until.Add(pick(w, 0, w.truth.View().Settings().TrackerExpiry))
		}
	case trackerCutOff:
		h.cutOff(until)
	case trackersCutOff:
		for _, h := range w.hosts {
			h.cutOff(until)
		}
	case trackerSick:
		h.sickUntil = until
	case trackerDoubled:
		h.boot()
	case gossipWrong:
		h.outOfGossip = span{w.now, until}
	}
	w.count(fault)
}

func (w *world) heal() {
	w.say("healing")
	w.healed, w.roughness = true, 0
	w.setAll("retire.after", "2s", "history.retain", "5s", "state.max-bytes", "2GiB", "jobs.max-unfinished", "1000", "users.max-slots", "")
}

// A span is a stretch of time.
type span struct{ from, until time.Time }

func (s span) covers(t time.Time) bool { return !t.Before(s.from) && t.Before(s.until) }
