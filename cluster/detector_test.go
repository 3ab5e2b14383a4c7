package cluster

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/raft"
)

func TestCrashedLeaderIsReplacedAtOnce(t *testing.T) {
	script(t, 20, func(c *simCluster, leader *simNode, _ []*simNode) {
		time.Sleep(c.random.UpTo(time.Second))
		term := leader.Term()
		c.cutPower(leader)
		if c.awaitSuccessor(c.timeout/3, leader) {
			c.require(c.leader().Term() == term+1, "it took %d elections", c.leader().Term()-term)
		}
	})
}

func TestSilentLeaderIsReplacedLongBeforeItsLeaseEnds(t *testing.T) {
	script(t, 20, func(c *simCluster, leader *simNode, _ []*simNode) {
		time.Sleep(c.random.UpTo(time.Second))
		term := leader.Term()
		c.setIsolated(leader, true)
		if c.awaitSuccessor(silenceFactor*c.timeout+c.timeout/3, leader) {
			c.require(c.leader().Term() == term+1, "it took %d elections", c.leader().Term()-term)
		}
	})
}

func TestSlackKeepsABusyLeaderButNotACrashedOne(t *testing.T) {
	script(t, 5, func(c *simCluster, leader *simNode, _ []*simNode) {
		c.slack.Store(int64(time.Second))
		term := leader.Term()
		for range 10 {
			c.setIsolated(leader, true)
			time.Sleep(time.Second)
			c.setIsolated(leader, false)
			c.awaitWrite(time.Second, "a pause")
			time.Sleep(c.random.UpTo(time.Second))
		}
		c.require(leader.leads(term), "the leader was deposed")
		c.cutPower(leader)
		c.awaitSuccessor(c.timeout/3, leader)
	})
}

func TestFollowerThatWasCutOffForLongDeposesNobody(t *testing.T) {
	script(t, 3, func(c *simCluster, leader *simNode, followers []*simNode) {
		term := leader.Term()
		c.setIsolated(followers[0], true)
		time.Sleep(20 * time.Second)
		c.require(followers[0].Leader().Name == "", "it still names a leader")
		c.setIsolated(followers[0], false)
		c.within(time.Second, "it to follow", func() bool { return followers[0].Leader().Name == leader.name })
		c.awaitWrite(time.Second, "its return")
		c.require(leader.leads(term), "the leader was deposed")
	})
}

func TestBrokenConnectionsAndOneRefusedFollowerDeposeNobody(t *testing.T) {
	script(t, 3, func(c *simCluster, leader *simNode, followers []*simNode) {
		term := leader.Term()
		c.network.SetRefusing(followers[0].name, leader.name, true)
		for range 100 {
			for _, follower := range followers {
				conn, err := leader.stream.Dial(follower.address(), 0)
				c.require(err == nil && conn.Close() == nil, "cannot dial %s: %v", follower.name, err)
			}
			time.Sleep(c.random.UpTo(50 * time.Millisecond))
		}
		c.awaitWrite(time.Second, "connections broke")
		c.require(leader.leads(term), "the leader was deposed")
	})
}

func TestCandidateThatReturnsFromAFailedElectionDeposesNobody(t *testing.T) {
	scriptOn(t, 5, 5, func(c *simCluster, leader *simNode, followers []*simNode) {
		c.stopWriting()
		var first atomic.Pointer[simNode]
		for _, n := range followers {
			n.raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
				if o.Data == raft.Candidate && first.CompareAndSwap(nil, n) {
					c.setIsolated(n, true)
				}
				return false
			}))
		}
		c.cutPower(leader)
		if !c.awaitSuccessor(2*time.Second, leader) {
			return
		}
		c.resumeWriting()
		time.Sleep(20 * time.Second)
		successor := c.leader()
		term := successor.Term()
		c.setIsolated(first.Load(), false)
		time.Sleep(10 * time.Second)
		c.require(successor.leads(term), "the leader was deposed")
	})
}

func TestRivalThatCannotWinDelaysAnElectionByOneRound(t *testing.T) {
	scriptOn(t, 5, 10, func(c *simCluster, leader *simNode, followers []*simNode) {
		// The lowest id reaches only the next, which alone has both a majority and the newest entries.
		slices.SortFunc(followers, func(a, b *simNode) int { return strings.Compare(a.name, b.name) })
		for _, near := range []*simNode{leader, followers[0]} {
			for _, far := range followers[2:] {
				c.network.SetCut(near.name, far.name, true)
				c.network.SetCut(far.name, near.name, true)
			}
		}
		c.awaitWrite(time.Second, "the partition")
		c.stopWriting()
		c.cutPower(leader)
		c.awaitSuccessor(3*c.timeout, leader)
	})
}

func TestNobodyStandsWhileAnotherElectionIsBeingWritten(t *testing.T) {
	scriptOn(t, 5, 10, func(c *simCluster, leader *simNode, followers []*simNode) {
		c.stopWriting()
		for _, n := range followers {
			n.disk.SetSyncTime(time.Second)
		}
		c.cutPower(leader)
		time.Sleep(c.timeout / 2)
		others := slices.DeleteFunc(followers, func(n *simNode) bool { return n.detector.isStanding() })
		c.require(len(others) < 4, "nobody stands")
		for range 50 {
			time.Sleep(100 * time.Millisecond)
			c.require(!slices.ContainsFunc(others, func(n *simNode) bool { return n.detector.isStanding() }), "another stands too")
		}
	})
}

// termsLed counts the elections that a node has won.
func (c *simCluster) termsLed(n *simNode) (terms int) {
	c.locked(func() {
		for _, name := range c.leaders {
			if name == n.name {
				terms++
			}
		}
	})
	return terms
}

func TestLeaderWithAFullDiskIsNotElectedAgain(t *testing.T) {
	script(t, 10, func(c *simCluster, leader *simNode, _ []*simNode) {
		time.Sleep(5 * time.Second)
		before := c.termsLed(leader)
		leader.disk.SetFull(true)
		c.awaitWrite(2*time.Second, "the disk filled")
		c.require(c.termsLed(leader) == before, "it was elected %d more times", c.termsLed(leader)-before)
	})
}

func TestFollowerWithAFullDiskIsElectedAtMostOnce(t *testing.T) {
	scriptOn(t, 5, 10, func(c *simCluster, leader *simNode, followers []*simNode) {
		c.stopWriting()
		full := followers[0] // It has the lowest id, and so goes first.
		before := c.termsLed(full)
		full.disk.SetFull(true)
		c.cutPower(leader)
		c.resumeWriting()
		c.awaitWrite(3*time.Second, "the leader died")
		c.require(c.termsLed(full) <= before+1, "it was elected %d times", c.termsLed(full)-before)
	})
}

func TestCandidateThatHasJustLostTakesATransfer(t *testing.T) {
	script(t, 5, func(c *simCluster, leader *simNode, followers []*simNode) {
		// Both followers stand in one term, and the leader's vote goes to the one with the faster disk.
		c.stopWriting()
		winner, loser := followers[0], followers[1]
		loser.disk.SetSyncTime(10 * time.Millisecond)
		for _, n := range followers {
			go n.standUnasked()
		}
		if !c.awaitSuccessor(time.Second, leader) {
			return
		}
		c.within(time.Second, "the loser to hear of the winner", func() bool { return loser.Leader().Name == winner.name })
		c.require(loser.raft.State() == raft.Candidate, "the loser is a %s", loser.raft.State())
		err := winner.Transfer(context.Background(), loser.name)
		c.require(err == nil && c.leader() == loser, "the transfer gave %v", err)
	})
}

func TestLeaderWhoseFollowersHaveDiedStepsDownAtOnce(t *testing.T) {
	script(t, 3, func(c *simCluster, leader *simNode, followers []*simNode) {
		for _, n := range followers {
			c.cutPower(n)
		}
		began := time.Now()
		err := leader.StepDown(context.Background())
		c.require(err == nil && time.Since(began) < c.timeout, "it took %s, and gave %v", time.Since(began), err)
	})
}
