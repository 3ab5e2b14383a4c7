package faults

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/drover/drover/test/harness"
)

type nodes = []*harness.Node

// A kind is one row of the report.
type kind struct {
	name string
	// choose returns the victims, or none if those that it needs are taken.
	choose func(*stage) nodes
	inject func(*stage, nodes) injection
	needs  need
	// total means that it leaves no majority.
	total bool
	// erases means that trackers lose data.
	erases bool
	// breaksRelease means that the last release is known not to survive it. It is left
	// out for as long as a jobtracker runs that.
	breaksRelease bool
}

// An injection is a fault in force.
type injection struct {
	heal func()
	// finish, if set, runs after every heal, since it needs a leader.
	finish func()
	harm   harm
	// instant means that it is over at once.
	instant bool
	// shared means that its victims go on working, and may be the next fault's too.
	shared bool
}

// A harm says when a fault may cost its victims attempts. Beside another, it always may.
type harm int

const (
	always harm = iota
	ifLong      // only if it lasts half the grace, since a tracker is often silent for a third
	never
)

// Kinds is a choice among the faults.
type Kinds []kind

// Choose returns the faults with a text in their names, in any letter case.
func Choose(text string, m Machine) (Kinds, error) {
	possible := slices.DeleteFunc(append(allKinds(), upgradeKind), func(k kind) bool { return !m.has(k.needs) })
	var chosen Kinds
	var names []string
	for _, k := range possible {
		if names = append(names, k.name); strings.Contains(strings.ToLower(k.name), strings.ToLower(text)) {
			chosen = append(chosen, k)
		}
	}
	if len(chosen) == 0 {
		return nil, fmt.Errorf("no fault has %q in its name; this machine can inject:\n  %s", text, strings.Join(names, "\n  "))
	}
	return chosen, nil
}

func allKinds() []kind {
	var kinds []kind
	for _, s := range []struct {
		name   string
		signal syscall.Signal
		inject func(*stage, nodes) injection
	}{{"SIGKILL", syscall.SIGKILL, kill}, {"SIGTERM", syscall.SIGTERM, terminate}, {"SIGSTOP", syscall.SIGSTOP, freeze}} {
		kinds = append(kinds,
			kind{name: s.name + " the leader", choose: theLeader, inject: s.inject},
			kind{name: s.name + " a follower", choose: aFollower, inject: s.inject},
			kind{name: s.name + " a tracker", choose: aTracker, inject: s.inject},
			kind{name: s.name + " a runner", choose: aTrackerWithRunners, inject: signalRunner(s.signal)},
			kind{name: s.name + " everything", choose: (*stage).free, inject: s.inject, total: true},
		)
	}
	return append(kinds,
		kind{name: "restart a tracker: SIGUSR2", choose: anUpgradedTracker, inject: restart((*harness.Node).Restart), breaksRelease: true},
		kind{name: "restart a tracker: SIGKILL", choose: anUpgradedTracker, inject: restart(crashAndStart), breaksRelease: true},
		kind{name: "a tracker returns late", choose: aTrackerWithRunners, inject: returnLate},
		kind{name: "partition: leader alone", choose: theLeader, inject: cutOff, needs: namespaces},
		kind{name: "partition: tracker alone", choose: aTracker, inject: cutOff, needs: namespaces},
		kind{name: "partition: minority", choose: aMinority, inject: cutOff, needs: namespaces},
		kind{name: "partition: one-way", choose: theLeader, inject: cutOneWay, needs: namespaces},
		kind{name: "partition: bridge", choose: theLeader, inject: leaveBridge, needs: namespaces},
		kind{name: "partition: gossip only", choose: aTracker, inject: cutGossip, needs: namespaces},
		kind{name: "partition: UDP only", choose: anyDaemon, inject: cutUDP, needs: namespaces},
		kind{name: "partition: API only", choose: theLeader, inject: cutAPI, needs: namespaces},
		kind{name: "packet loss, 10%", choose: (*stage).free, inject: losePackets, needs: namespaces},
		kind{name: "link delay: all, 5-50 ms", choose: (*stage).free, inject: delayAll, needs: relays},
		kind{name: "link delay: leader, 50-800 ms", choose: theLeader, inject: delayRaft, needs: relays, breaksRelease: true},
		kind{name: "link delay: follower, 50-800 ms", choose: aFollower, inject: delayRaft, needs: relays, breaksRelease: true},
		kind{name: "slow disk: leader", choose: theLeader, inject: slowDisks, needs: syncs, breaksRelease: true},
		kind{name: "slow disk: follower", choose: aFollower, inject: slowDisks, needs: syncs, breaksRelease: true},
		kind{name: "slow disk: all", choose: allJobtrackers, inject: slowDisks, needs: syncs, breaksRelease: true},
		kind{name: "slow disk: all, SIGKILL the leader", choose: theLeader, inject: killOnSlowDisks, needs: syncs, breaksRelease: true},
		kind{name: "stalled disk: leader", choose: theLeader, inject: stallDisk, needs: syncs},
		kind{name: "stalled disk: follower", choose: aFollower, inject: stallDisk, needs: syncs},
		kind{name: "power cut: leader", choose: theLeader, inject: cutPower, needs: volumes},
		kind{name: "power cut: follower", choose: aFollower, inject: cutPower, needs: volumes},
		kind{name: "power cut: tracker", choose: aTracker, inject: cutPower, needs: volumes, erases: true},
		kind{name: "power cut: all jobtrackers", choose: allJobtrackers, inject: cutPower, needs: volumes, total: true},
		kind{name: "power cut: everything", choose: (*stage).free, inject: cutPower, needs: volumes, total: true, erases: true},
		kind{name: "full disk: leader", choose: theLeader, inject: fillDisk, needs: namespaces},
		kind{name: "full disk: follower", choose: aFollower, inject: fillDisk, needs: namespaces},
		kind{name: "full disk: tracker", choose: aTracker, inject: fillDisk, needs: namespaces},
		kind{name: "wiped disk: jobtracker", choose: aVoterToLose, inject: wipeJobtracker},
		kind{name: "wiped disk: tracker", choose: aTracker, inject: wipeTracker, erases: true},
		kind{name: "leadership transfer", choose: theLeader, inject: transfer},
		kind{name: "add a jobtracker, remove one", choose: theSpare, inject: rotate},
	)
}

func kill(_ *stage, victims nodes) injection {
	harness.Kill(victims...)
	return injection{heal: func() { each(victims, (*harness.Node).Start) }}
}

func terminate(_ *stage, victims nodes) injection {
	each(victims, (*harness.Node).Term)
	// Jobtrackers come first, and so are back to hear the trackers' goodbyes.
	return injection{heal: func() { each(victims, func(n *harness.Node) { n.ExpectExit(0); n.Start() }) }}
}

func freeze(_ *stage, victims nodes) injection {
	harness.Freeze(victims...)
	return injection{heal: func() { harness.Thaw(victims...) }, harm: ifLong}
}

func signalRunner(signal syscall.Signal) func(*stage, nodes) injection {
	return func(s *stage, tracker nodes) injection {
		runners := busyRunners(tracker[0])
		if len(runners) == 0 {
			return injection{}
		}
		// This holds on to the process, and not to an id that another may get.
		runner, err := os.FindProcess(runners[s.random.IntN(len(runners))])
		harness.Must(s.t, err)
		_ = runner.Signal(signal) // its tracker may end it at any time
		if signal != syscall.SIGSTOP {
			return injection{heal: func() {}, instant: true}
		}
		return injection{heal: func() { _ = runner.Signal(syscall.SIGCONT) }, harm: ifLong}
	}
}

// cutOff leaves the clients their way to both sides, so that the wrong one could answer.
func cutOff(s *stage, victims nodes) injection {
	return injection{heal: s.site.drop(between(hosts(victims), hosts(without(s.Nodes(), victims...)), "")...), harm: ifLong}
}

func cutOneWay(s *stage, leader nodes) injection {
	ways := between(hosts(leader), hosts(without(s.Nodes(), leader...)), "")
	return injection{heal: s.site.drop(ways[s.random.IntN(2)])}
}

// leaveBridge splits the jobtrackers into halves that have one follower in common.
func leaveBridge(s *stage, leader nodes) injection {
	others := s.shuffled(without(s.members, leader...))[1:]
	half := len(s.members) / 2
	return injection{heal: s.site.drop(between(hosts(slices.Concat(leader, others[half:])), hosts(others[:half]), "")...)}
}

func cutUDP(s *stage, victim nodes) injection {
	return injection{heal: s.site.drop(between(hosts(victim), hosts(s.Nodes()), "meta l4proto udp")...), harm: never}
}

// cutGossip also stops new connections, over which gossip would probe instead.
// Heartbeats have theirs already.
func cutGossip(s *stage, tracker nodes) injection {
	a, b := hosts(tracker), hosts(s.Nodes())
	return injection{heal: s.site.drop(slices.Concat(between(a, b, "meta l4proto udp"), between(a, b, "tcp flags == syn"))...), harm: never}
}

// cutAPI leaves the leader only its fellows' connections, and gossip.
func cutAPI(s *stage, leader nodes) injection {
	return injection{heal: s.site.drop(between(hosts(leader), slices.Concat(s.site.clients, hosts(s.Trackers)), "meta l4proto tcp")...)}
}

func losePackets(s *stage, _ nodes) injection {
	return injection{heal: s.site.drop("numgen random mod 10 0"), harm: ifLong}
}

// delayAll makes the links between all daemons those of a wide network.
func delayAll(s *stage, _ nodes) injection {
	all := hosts(s.Nodes())
	return injection{heal: s.site.delay(5*time.Millisecond, 50*time.Millisecond, packets(all, all)), harm: never, shared: true}
}

// delayRaft has some messages between one jobtracker and the others come after Raft has
// stopped waiting for them.
func delayRaft(s *stage, victim nodes) injection {
	ways := between(hosts(victim), hosts(s.Jobtrackers), "")
	return injection{heal: s.site.delay(50*time.Millisecond, 800*time.Millisecond, ways...), shared: true}
}

// wipeJobtracker starts it again at once. It must stay out until it has been removed.
func wipeJobtracker(s *stage, victim nodes) injection {
	s.reshaping = true
	harness.Kill(victim...)
	s.reinstall(victim[0])
	victim[0].Start()
	return injection{heal: func() {}, finish: func() { s.remove(victim[0]) }}
}

// transfer may find no fit successor beside another fault, but must not fail alone.
func transfer(s *stage, _ nodes) injection {
	if len(s.injections) == 0 {
		s.Run("cluster", "transfer")
	} else if s.Go("cluster", "transfer", "--timeout=2s").Wait().Code != 0 {
		return injection{}
	}
	return injection{heal: func() {}, instant: true}
}

// rotate takes in the spare, and then makes any member the next.
func rotate(s *stage, spare nodes) injection {
	s.reshaping = true
	spare[0].Start()
	return injection{heal: func() {}, finish: func() {
		s.members = append(s.members, spare[0])
		s.settle()
		s.spare = s.shuffled(s.members)[0]
		s.members = without(s.members, s.spare)
		s.remove(s.spare)
		s.spare.ExpectExit(2)
		s.reinstall(s.spare)
	}}
}

func each(of nodes, do func(*harness.Node)) {
	for _, n := range of {
		do(n)
	}
}

func without(all nodes, some ...*harness.Node) nodes {
	return slices.DeleteFunc(slices.Clone(all), func(n *harness.Node) bool { return slices.Contains(some, n) })
}
