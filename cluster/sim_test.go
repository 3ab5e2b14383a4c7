package cluster

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/drover/drover/cluster/identity"
	"github.com/drover/drover/cluster/internal/simulated"
)

// The simulation runs real Raft under random faults. A seed fixes the cluster and the kinds
// and lengths of its faults. Raft's own timers and Go's scheduler add chance of their own, so a
// seed that has failed may take several runs to fail again.

var (
	soakFor = flag.Duration("for", 0, "run random seeds for this long")
	replay  = flag.Uint64("seed", 0, "run this seed until it fails, and print that run's logs")
)

const roundsPerSeed = 8

// The faults of whole nodes.
const (
	nodeIsolated  = "node: cut off from all"
	routeCut      = "node: cut off from one other, in one direction"
	dialsRefused  = "node: refuses new connections from one other"
	powerCut      = "node: power cut"
	diskStalled   = "disk: stalled"
	diskSlow      = "disk: slow"
	diskFull      = "disk: full"
	transfers     = "admin: leadership transfers"
	minorityLost  = "work: progress while a minority stays away"
	diskStuck     = "work: an election while one disk stays stuck"
	diskStaysFull = "work: progress while one disk stays full"
)

var happenings = []string{
	simulated.MessageDelayed, simulated.MessageDropped, simulated.MessageRepeated, simulated.StreamStalled, simulated.ConnectionReset,
	nodeIsolated, routeCut, dialsRefused, powerCut, simulated.WriteLost, diskStalled, diskSlow, diskFull, transfers,
	leaderElected, snapshotInstalled, writeAcknowledged, readVerified, minorityLost, diskStuck, diskStaysFull,
}

// A faultSchedule injects one seed's faults.
type faultSchedule struct {
	*simCluster
	// plan is apart from the cluster's source of choices, which goroutines draw on in any order.
	plan     *simulated.Random
	slowSync time.Duration
	// lastIsolated is the node that was cut off last, while it still is.
	lastIsolated *simNode
}

func runSeed(t *testing.T, key *identity.Key, seed uint64, log io.Writer) (violations []string, counts map[string]int) {
	plan := simulated.NewRandom(seed, 1)
	config := simConfig{
		seed: seed, key: key, log: log, nodes: simulated.Pick(plan, 3, 3, 3, 5),
		timeout: simulated.Pick(plan, 300, 300, 200, time.Duration(100)) * time.Millisecond,
	}
	return simulate(t, config, func(c *simCluster) {
		s := &faultSchedule{simCluster: c, plan: plan}
		for range roundsPerSeed {
			if s.injectFaults(); !s.requireProgress() {
				return
			}
		}
		s.setSlowDisks(0)
		s.reviveAll()
		c.awaitAgreement("all faults have ended")
	})
}

// injectFaults runs one round of faults of single messages, among faults of whole nodes.
func (s *faultSchedule) injectFaults() {
	often := func() float64 { return simulated.Pick(s.plan, 0, 0, 0.01, 0.05) }
	faults := simulated.MessageFaults{
		Delay: simulated.Pick(s.plan, 0, 0.1, 0.3, 0.5), Drop: often() / 2, Repeat: 4 * often(), Stall: 4 * often(), Reset: often(),
		LongestDelay: simulated.Pick(s.plan, s.timeout/2, s.timeout, 2*s.timeout, 4*s.timeout, 8*time.Second),
	}
	s.log.Info("FAULT", "messages", fmt.Sprintf("%+v", faults))
	s.network.SetFaults(faults)
	s.setSlowDisks(simulated.Pick(s.plan, 0, 0, 0, 0, 10*time.Millisecond, 50*time.Millisecond, 100*time.Millisecond, time.Second))
	for range 2 + s.plan.Below(12) {
		time.Sleep(s.plan.UpTo(simulated.Pick(s.plan, 100*time.Millisecond, time.Second, 3*time.Second)))
		s.injectNodeFault()
	}
	time.Sleep(s.plan.UpTo(300 * time.Millisecond))
	s.network.SetFaults(simulated.MessageFaults{})
}

func (s *faultSchedule) setSlowDisks(sync time.Duration) {
	s.slowSync = sync
	all := s.plan.Chance(0.5)
	for _, n := range s.nodes {
		if n.disk.SetSyncTime(100 * time.Microsecond); sync > 0 && (all || s.plan.Chance(0.5)) {
			s.log.Info("FAULT "+diskSlow, "node", n.name, "sync", sync)
			s.random.Count(diskSlow)
			n.disk.SetSyncTime(sync)
		}
	}
}

// victim picks the leader as often as all the others together.
func (s *faultSchedule) victim() *simNode {
	other := simulated.Pick(s.plan, s.nodes...)
	if leader := s.leader(); s.plan.Chance(0.5) && leader != nil {
		return leader
	}
	return other
}

func (s *faultSchedule) injectNodeFault() {
	const revival = "all nodes and routes come back"
	n, other := s.victim(), simulated.Pick(s.plan, s.nodes...)
	fault := simulated.Pick(s.plan, nodeIsolated, routeCut, dialsRefused, powerCut, diskStalled, diskFull, transfers, revival, revival, revival)
	s.log.Info("FAULT "+fault, "node", n.name, "other", other.name)
	switch fault {
	case nodeIsolated:
		s.isolate(n)
	case routeCut:
		s.network.SetCut(n.name, other.name, true)
	case dialsRefused:
		s.network.SetRefusing(other.name, n.name, true)
	case powerCut:
		s.cutPower(n)
	case diskStalled:
		n.disk.Stall(s.plan.UpTo(simulated.Pick(s.plan, time.Second, 12*time.Second)))
	case diskFull:
		n.disk.SetFull(true)
	case transfers:
		s.transferRepeatedly(other, s.plan.Chance(0.5))
	case revival:
		s.reviveAll()
		return
	}
	s.random.Count(fault)
}

func (s *faultSchedule) isolate(n *simNode) {
	s.setIsolated(n, true)
	s.lastIsolated = n
}

// transferRepeatedly is an admin who tries three times, perhaps just as the target drops out.
func (s *faultSchedule) transferRepeatedly(to *simNode, dropsOut bool) {
	leader := s.leader()
	if leader == nil {
		return
	}
	if dropsOut {
		s.isolate(to)
	}
	go func(node *Node) {
		for range 3 {
			ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
			_ = node.Transfer(ctx, to.name) // it may fail, and the cluster must go on
			cancel()
		}
	}(leader.Node)
}

func (s *faultSchedule) reviveAll() { s.reviveAllBut(nil) }

func (s *faultSchedule) reviveAllBut(absent *simNode) {
	for _, n := range s.nodes {
		if n.disk.SetFull(false); n != absent {
			s.start(n)
		}
		for _, other := range s.nodes {
			s.network.SetCut(n.name, other.name, n == absent || other == absent)
			s.network.SetRefusing(n.name, other.name, false)
		}
	}
	s.lastIsolated = absent
}

// requireProgress ends all faults but slow disks, and perhaps the absence of one node, and
// then requires a write to succeed. The time allows for calls that the faults have left
// hanging to time out.
func (s *faultSchedule) requireProgress() bool {
	for _, n := range s.nodes {
		n.disk.Stall(0)
	}
	if s.lastIsolated != nil && s.plan.Chance(0.5) {
		s.reviveAllBut(s.lastIsolated) // it stays away
	} else if s.reviveAll(); s.plan.Chance(0.7) {
		time.Sleep(s.plan.UpTo(simulated.Pick(s.plan, 0, 200*time.Millisecond, time.Second)))
		s.reviveAllBut(s.victim()) // another goes, while the rest catch up
	}
	if s.lastIsolated != nil {
		s.log.Info("FAULTS END but one", "absent", s.lastIsolated.name)
		s.random.Count(minorityLost)
	} else {
		s.log.Info("FAULTS END")
	}
	defer s.reviveAll()
	time.Sleep(s.plan.UpTo(2 * time.Second)) // for an admin's last tries
	if !s.awaitWrite(s.progressLimit(), "a majority was left in peace") {
		return false
	}
	return s.lastIsolated != nil || s.requireProgressBesideAFullDisk() && s.requireElectionBesideAStuckDisk()
}

func (s *faultSchedule) requireProgressBesideAFullDisk() bool {
	full := s.victim()
	s.log.Info("FAULT "+diskStaysFull, "node", full.name)
	s.random.Count(diskStaysFull)
	full.disk.SetFull(true)
	defer s.reviveAll()
	return s.awaitWrite(s.progressLimit(), "only one disk was full")
}

func (s *faultSchedule) progressLimit() time.Duration { return 30*time.Second + 60*s.slowSync }

// requireElectionBesideAStuckDisk restarts the leader while the disk of some node is stuck for good.
func (s *faultSchedule) requireElectionBesideAStuckDisk() bool {
	stuck, leader := simulated.Pick(s.plan, s.nodes...), s.leader()
	if leader == nil {
		return true
	}
	s.log.Info("FAULT "+diskStuck, "node", stuck.name)
	s.random.Count(diskStuck)
	s.stopWriting()
	stuck.disk.Stall(time.Hour)
	defer stuck.disk.Stall(0)
	defer s.cutPower(stuck)
	if leader != stuck {
		s.cutPower(leader)
		time.Sleep(s.plan.UpTo(3 * time.Second))
		s.start(leader)
	}
	s.resumeWriting()
	return s.awaitWrite(s.progressLimit(), "only one disk was stuck")
}

// runSeeds takes seeds on every core until there are no more, or one fails.
func runSeeds(t *testing.T, next func() (uint64, bool)) (seeds int, totals map[string]int) {
	key, totals := newKey(t), map[string]int{}
	var mu sync.Mutex
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for seed, ok := next(); ok && !t.Failed(); seed, ok = next() {
				violations, counts := runSeed(t, key, seed, nil)
				if len(violations) > 0 {
					t.Errorf("seed %d, %s\nrun it again with: make sim-raft SEED=%[1]d", seed, violations[0])
				}
				mu.Lock()
				seeds++
				for happening, n := range counts {
					totals[happening] += n
				}
				mu.Unlock()
			}
		})
	}
	workers.Wait()
	for _, happening := range happenings {
		if totals[happening] == 0 && !t.Failed() {
			t.Errorf("in %d seeds, never: %s", seeds, happening)
		}
	}
	return seeds, totals
}

func TestSimulation(t *testing.T) {
	var last atomic.Uint64
	runSeeds(t, func() (uint64, bool) {
		seed := last.Add(1)
		return seed, seed <= 12
	})
}

// TestSoak is what `make sim-raft` runs.
func TestSoak(t *testing.T) {
	if *soakFor == 0 {
		t.Skip("give -for, as `make sim-raft` does")
	}
	deadline := time.Now().Add(*soakFor)
	if *replay == 0 {
		began := time.Now()
		seeds, totals := runSeeds(t, func() (uint64, bool) { return rand.Uint64() | 1, time.Now().Before(deadline) })
		fmt.Printf("%d seeds in %s, each of %d rounds of faults\n", seeds, time.Since(began).Round(time.Second), roundsPerSeed)
		for _, happening := range happenings {
			fmt.Printf("%12d  %s\n", totals[happening], happening)
		}
		return
	}
	for key := newKey(t); time.Now().Before(deadline); {
		var log strings.Builder
		if violations, _ := runSeed(t, key, *replay, &log); len(violations) > 0 {
			fmt.Print(log.String())
			t.Fatal(violations[0])
		}
	}
}
