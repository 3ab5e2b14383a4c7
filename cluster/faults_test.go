package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/drover/drover/cluster/internal/simulated"
)

// Each of these scripts one fault that bare hashicorp/raft does not survive. They run on the
// simulation's clock, so their time limits do not depend on the machine.

// script runs a scenario on three nodes with the default timeout, once for each of some seeds.
func script(t *testing.T, seeds uint64, scenario func(c *simCluster, leader *simNode, followers []*simNode)) {
	scriptOn(t, 3, seeds, scenario)
}

func scriptOn(t *testing.T, nodes int, seeds uint64, scenario func(c *simCluster, leader *simNode, followers []*simNode)) {
	key := newKey(t)
	for seed := range seeds {
		var log strings.Builder
		violations, _ := simulate(t, simConfig{seed: seed, nodes: nodes, timeout: 300 * time.Millisecond, key: key, log: &log}, func(c *simCluster) {
			scenario(c, c.leader(), c.followers())
		})
		if len(violations) > 0 {
			t.Fatalf("%s\n%s", &log, strings.Join(violations, "\n"))
		}
	}
}

// awaitSuccessor waits until another node than the old leader leads.
func (c *simCluster) awaitSuccessor(limit time.Duration, old *simNode) bool {
	return c.within(limit, "a new leader", func() bool { return c.leader() != nil && c.leader() != old })
}

// stopWriting returns once the last write has reached every node that is connected.
func (c *simCluster) stopWriting() {
	c.locked(func() { c.idle = true })
	time.Sleep(time.Second)
}

func (c *simCluster) resumeWriting() { c.locked(func() { c.idle = false }) }

func (n *simNode) address() raft.ServerAddress { return serverAddress(n.id, n.name) }

// standUnasked starts an election without pre-votes.
func (n *simNode) standUnasked() {
	n.inbox.inTurn(func() raft.RPCResponse { return n.detector.stand(func(raft.ServerID) bool { return true }) })
}

// sendEntries sends an RPC in a node's name, past its link's checks.
func (n *simNode) sendEntries(to *simNode, req *raft.AppendEntriesRequest) (res raft.AppendEntriesResponse) {
	req.RPCHeader = n.rpcHeader()
	_ = n.link.NetworkTransport.AppendEntries(to.id, to.address(), req, &res) // a failure leaves Success false
	return res
}

func (n *simNode) snapshotRequest(term uint64, meta raft.SnapshotMeta, data []byte) *raft.InstallSnapshotRequest {
	return &raft.InstallSnapshotRequest{
		RPCHeader: n.rpcHeader(), SnapshotVersion: meta.Version, Term: term, LastLogIndex: meta.Index, LastLogTerm: meta.Term,
		Configuration: raft.EncodeConfiguration(meta.Configuration), ConfigurationIndex: meta.ConfigurationIndex, Size: int64(len(data)),
	}
}

func (n *simNode) sendSnapshot(to *simNode, term uint64, meta raft.SnapshotMeta, data []byte) (res raft.InstallSnapshotResponse) {
	_ = n.link.NetworkTransport.InstallSnapshot(to.id, to.address(), n.snapshotRequest(term, meta, data), &res, bytes.NewReader(data))
	return res
}

// awaitSnapshot returns the node's next snapshot.
func (c *simCluster) awaitSnapshot(n *simNode) (meta raft.SnapshotMeta, data []byte) {
	after := n.raft.LastIndex()
	c.within(time.Minute, "a snapshot", func() bool { return n.lastSnapshot().Index > after })
	meta = n.lastSnapshot()
	if _, file, err := n.store.Open(meta.ID); c.require(err == nil, "%v", err) {
		data, _ = io.ReadAll(file)
	}
	return meta, data
}

func TestLateVoteDoesNotWinANewerTerm(t *testing.T) {
	script(t, 3, func(c *simCluster, rival *simNode, followers []*simNode) {
		c.stopWriting()
		for _, n := range followers {
			n.disk.SetSyncTime(20 * time.Millisecond)
		}
		term := rival.Term() + 1
		c.setIsolated(rival, true)

		// One of the two stands, and the other's vote for it is held up on the way back.
		var candidate, voter *simNode
		c.within(time.Minute, "a vote", func() bool {
			for i, n := range followers {
				if n.Term() == term && n.raft.State() == raft.Follower {
					voter, candidate = n, followers[1-i]
				}
			}
			return voter != nil
		})
		c.network.SetCut(voter.name, candidate.name, true)
		time.Sleep(200 * time.Millisecond)

		// The rival wins the next term, and its heartbeat comes first. The candidate's own link
		// carries that, since opening the rival's route would let older messages through too.
		heartbeat := &raft.AppendEntriesRequest{RPCHeader: rival.rpcHeader(), Term: term + 1}
		err := candidate.link.NetworkTransport.AppendEntries(candidate.id, candidate.address(), heartbeat, new(raft.AppendEntriesResponse))
		c.require(err == nil, "the heartbeat did not arrive: %v", err)
		c.elected(rival.name, term+1)
		time.Sleep(100 * time.Millisecond)
		c.network.SetCut(voter.name, candidate.name, false)
		time.Sleep(100 * time.Millisecond)
	})
}

func TestHeartbeatIsRefusedOnceANewerTermHasBegun(t *testing.T) {
	script(t, 1, func(c *simCluster, leader *simNode, followers []*simNode) {
		follower, term := followers[0], leader.Term()
		follower.disk.Stall(2 * time.Second)
		c.within(time.Second, "a write to hang", func() bool { _, writing := follower.Node.disk.writes.waiting(); return writing })
		asked := time.Now()
		res := leader.sendEntries(follower, &raft.AppendEntriesRequest{Term: term})
		c.require(res.Success && time.Since(asked) < c.timeout/10, "behind a write, a heartbeat got %+v after %s", res, time.Since(asked))

		c.stopWriting()
		time.Sleep(2 * time.Second)
		follower.disk.Stall(2 * time.Second)
		go followers[1].sendEntries(follower, &raft.AppendEntriesRequest{Term: term + 1})
		time.Sleep(100 * time.Millisecond)
		res = leader.sendEntries(follower, &raft.AppendEntriesRequest{Term: term})
		c.require(!res.Success && res.Term > term && follower.Term() == term, "while a newer term was being stored, a heartbeat got %+v", res)
	})
}

func TestLeaderIsElectedOnSlowDisks(t *testing.T) {
	for sync, limit := range map[time.Duration]time.Duration{
		100 * time.Microsecond: 1500 * time.Millisecond,
		50 * time.Millisecond:  5 * time.Second,
		100 * time.Millisecond: 5 * time.Second,
		time.Second:            30 * time.Second,
	} {
		t.Run(fmt.Sprint(sync, " a sync"), func(t *testing.T) {
			script(t, 6, func(c *simCluster, leader *simNode, _ []*simNode) {
				for _, n := range c.nodes {
					n.disk.SetSyncTime(sync)
				}
				c.cutPower(leader)
				if !c.awaitWrite(limit, "the leader's death") {
					return
				}
				successor := c.leader()
				term := successor.Term()
				time.Sleep(30*sync + 2*settledInterval)
				c.require(successor.leads(term), "the new leader did not last")
				for _, m := range successor.Members() {
					c.require(!m.Up || m.CaughtUp && m.WriteLatency >= 2*sync && m.WriteLatency < 3*sync, "%s is seen as %+v", m.Name, m)
				}
				err := successor.Transfer(context.Background(), "")
				c.require(err == nil && c.leader() != nil && c.leader().Term() == term+1, "a transfer gave %v, or took more than one election", err)
			})
		})
	}
}

func TestLeaderWithAStuckDiskIsReplaced(t *testing.T) {
	script(t, 3, func(c *simCluster, leader *simNode, _ []*simNode) {
		leader.disk.Stall(20 * time.Second)
		if c.awaitSuccessor(5*time.Second, leader) && c.awaitWrite(time.Second, "the election") {
			c.awaitAgreement("the disk came back")
		}
	})
}

func TestVoterWithAStuckDiskHoldsUpNoElection(t *testing.T) {
	script(t, 6, func(c *simCluster, leader *simNode, followers []*simNode) {
		c.stopWriting()
		followers[0].disk.Stall(time.Hour) // it still grants pre-votes, which are not stored
		c.cutPower(leader)
		time.Sleep(2 * time.Second)
		c.start(leader)
		c.resumeWriting()
		c.awaitWrite(5*time.Second, "two of the three were sound again")
	})
}

func TestLoneLeaderTakesInOthersAfterItsDiskWasStuck(t *testing.T) {
	var log strings.Builder
	violations, _ := simulate(t, simConfig{nodes: 1, timeout: 300 * time.Millisecond, key: newKey(t), log: &log}, func(c *simCluster) {
		lone := c.leader()
		lone.disk.Stall(2 * stuckDiskTimeout)
		time.Sleep(2 * stuckDiskTimeout)
		c.awaitWrite(time.Second, "the disk came back")
		c.require(lone.link.maySend(lone.Term()), "it would send nothing to a newcomer")
	})
	if len(violations) > 0 || strings.Count(log.String(), "giving up leadership") != 1 {
		t.Fatalf("%s\n%s", &log, strings.Join(violations, "\n"))
	}
}

func TestLeaderThatFallsSilentInMidSnapshotIsReplaced(t *testing.T) {
	script(t, 3, func(c *simCluster, leader *simNode, followers []*simNode) {
		late := followers[0]
		c.cutPower(late)
		time.Sleep(30 * time.Second)
		c.start(late)
		c.within(10*time.Second, "a snapshot to be under way", func() bool {
			busy := len(late.inbox.turn) > 0
			time.Sleep(50 * time.Millisecond)
			return busy && len(late.inbox.turn) > 0
		})
		c.setIsolated(leader, true)
		if c.awaitSuccessor(5*time.Second, leader) && c.awaitWrite(5*time.Second, "the election") {
			c.setIsolated(leader, false)
			c.awaitAgreement("the old leader came back")
		}
	})
}

func TestCandidateThatWasSentASnapshotStillVotes(t *testing.T) {
	script(t, 3, func(c *simCluster, leader *simNode, followers []*simNode) {
		behind := followers[0]
		c.setIsolated(behind, true)
		behind.inbox.handle(raft.RPC{Command: &raft.TimeoutNowRequest{RPCHeader: leader.rpcHeader()}})
		c.require(behind.raft.State() == raft.Candidate, "it does not stand")
		meta, data := c.awaitSnapshot(leader)
		req := leader.snapshotRequest(leader.Term(), meta, data)
		c.awaitWrite(time.Second, "the snapshot") // so that only the other follower can win
		c.cutPower(leader)
		c.require(behind.inbox.receiveSnapshot(req, bytes.NewReader(data)).Error == nil, "the snapshot was not installed")
		c.network.SetCut(behind.name, followers[1].name, false) // but no late heartbeat arrives
		c.network.SetCut(followers[1].name, behind.name, false)
		c.awaitWrite(5*time.Second, "the sender died")
	})
}

func TestRepeatedTransferToAFrozenFollowerHoldsUpNoWrite(t *testing.T) {
	script(t, 3, func(c *simCluster, leader *simNode, followers []*simNode) {
		term := leader.Term()
		c.setIsolated(followers[0], true)
		for range 3 {
			go func() {
				err := leader.Transfer(context.Background(), followers[0].name)
				c.require(errors.Is(err, ErrNoSuccessor), "the transfer gave %v", err)
			}()
			c.awaitWrite(c.timeout, "a transfer began")
		}
		time.Sleep(10 * time.Second)
		c.awaitWrite(c.timeout, "the transfers")
		c.require(leader.leads(term), "the leader was deposed")
	})
}

func TestNewLeaderHandsOverToASlowFollowerThatItHasYetToHearFrom(t *testing.T) {
	script(t, 3, func(c *simCluster, leader *simNode, followers []*simNode) {
		c.stopWriting()
		followers[1].disk.SetSyncTime(100 * time.Millisecond)
		err := leader.Transfer(context.Background(), followers[0].name)
		c.require(err == nil, "the first transfer gave %v", err)
		err = followers[0].Transfer(context.Background(), followers[1].name)
		c.require(err == nil && followers[0].Leader().Name == followers[1].name, "the second transfer gave %v", err)
	})
}

func TestLateTransferDeposesNobody(t *testing.T) {
	script(t, 1, func(c *simCluster, leader *simNode, followers []*simNode) {
		term := leader.Term()
		for _, to := range []*simNode{leader, followers[0]} {
			err := followers[1].link.TimeoutNow(to.id, to.address(), &raft.TimeoutNowRequest{RPCHeader: followers[1].rpcHeader()}, new(raft.TimeoutNowResponse))
			time.Sleep(time.Second)
			c.require(err != nil && leader.leads(term), "a node that does not lead had %s stand for election", to.name)
		}
	})
}

func TestLateSnapshotDropsNoAcknowledgedEntry(t *testing.T) {
	script(t, 1, func(c *simCluster, leader *simNode, followers []*simNode) {
		c.cutPower(followers[1]) // so that every commit rests on the other
		meta, data := c.awaitSnapshot(leader)
		c.awaitWrite(time.Second, "the snapshot")
		c.stopWriting()
		follower := followers[0]
		before, _ := follower.journal.read()
		res := leader.sendSnapshot(follower, leader.Term(), meta, data)
		after, _ := follower.journal.read()
		last, _ := follower.store.LastIndex()
		c.require(res.Success && slices.Equal(before, after) && last == leader.raft.LastIndex(),
			"the answer was %+v, and the follower has %d of its %d entries, and a log to %d", res, len(after), len(before), last)
	})
}

// appendStrays gives a follower entries that will never be committed, as a deposed leader would.
func (c *simCluster) appendStrays(from, to *simNode, count uint64) {
	var last raft.Log
	c.require(to.store.GetLog(to.raft.LastIndex(), &last) == nil, "%s has no log", to.name)
	req := &raft.AppendEntriesRequest{Term: from.Term(), PrevLogEntry: last.Index, PrevLogTerm: last.Term}
	for i := range count {
		req.Entries = append(req.Entries, &raft.Log{Index: last.Index + 1 + i, Term: from.Term(), Data: []byte("stray")})
	}
	c.require(from.sendEntries(to, req).Success, "%s refused the stray entries", to.name)
}

func TestFollowerCommitsOnlyWhatMatchesTheLeader(t *testing.T) {
	script(t, 1, func(c *simCluster, leader *simNode, followers []*simNode) {
		c.stopWriting()
		follower, last := followers[0], leader.raft.LastIndex()
		c.appendStrays(leader, follower, 2)
		// The next leader has committed other entries there, and begins further back.
		followers[1].sendEntries(follower, &raft.AppendEntriesRequest{Term: leader.Term() + 1, PrevLogEntry: last, PrevLogTerm: leader.Term(), LeaderCommitIndex: last + 2})
		c.require(follower.raft.CommitIndex() == last, "the follower has committed its stray entries")
	})
}

func TestSnapshotReplacesALongerStrayLog(t *testing.T) {
	script(t, 3, func(c *simCluster, leader *simNode, followers []*simNode) {
		c.stopWriting()
		stray := followers[0]
		c.appendStrays(leader, stray, 1000)
		c.setIsolated(stray, true)
		c.require(leader.Transfer(context.Background(), followers[1].name) == nil, "no transfer")
		c.resumeWriting()
		time.Sleep(20 * time.Second)
		c.setIsolated(stray, false)
		c.awaitAgreement("the follower with the stray entries came back")
	})
}

func TestVoteThatACrashCutsShortIsForNobodyElse(t *testing.T) {
	log := simulated.NewDisk(simulated.NewRandom(0, 0), "a").Open()
	vote := func(to logStore, term uint64, candidate string) error {
		d := newDisk(to, "", nil, nil)
		return errors.Join(d.SetUint64([]byte(voteTermKey), term), d.Set([]byte(voteCandidateKey), []byte(candidate)))
	}
	if err := vote(log, 1, "old"); err != nil {
		t.Fatal(err)
	}
	for writes, complete := 0, false; !complete; writes++ {
		complete = vote(&crashingStore{log, writes}, 2, "new") == nil
		term, _ := log.GetUint64([]byte(voteTermKey))
		candidate, _ := log.Get([]byte(voteCandidateKey))
		if term == 2 && string(candidate) != "new" || complete != (term == 2) {
			t.Errorf("after %d writes the vote in term %d is for %s", writes, term, candidate)
		}
	}
}

// A crashingStore takes only so many writes to its stable store.
type crashingStore struct {
	logStore
	writes int
}

func (s *crashingStore) allow(write func() error) error {
	if s.writes--; s.writes < 0 {
		return errors.New("crashed")
	}
	return write()
}

func (s *crashingStore) Set(key, value []byte) error {
	return s.allow(func() error { return s.logStore.Set(key, value) })
}

func (s *crashingStore) SetUint64(key []byte, value uint64) error {
	return s.allow(func() error { return s.logStore.SetUint64(key, value) })
}

func TestEntriesThatASnapshotSupersedesGoAtTheStart(t *testing.T) {
	for name, c := range map[string]struct{ index, term, wantFirst uint64 }{
		"a snapshot of our own log":       {3, 1, 1},
		"one that conflicts with the log": {3, 2, 4},
		"one beyond the log":              {9, 1, 0},
	} {
		d := newDisk(simulated.NewDisk(simulated.NewRandom(0, 0), "a").Open(), "", nil, nil)
		for index := range uint64(5) {
			if err := d.StoreLog(&raft.Log{Index: index + 1, Term: 1}); err != nil {
				t.Fatal(err)
			}
		}
		err := d.dropSupersededEntries(raft.SnapshotMeta{Index: c.index, Term: c.term})
		if first, _ := d.FirstIndex(); err != nil || first != c.wantFirst {
			t.Errorf("with %s the log starts at %d: %v", name, first, err)
		}
	}
}

func TestFollowerThatCannotReplaceAConflictingEntryDoesNotGoOnWithoutIt(t *testing.T) {
	script(t, 3, func(c *simCluster, old *simNode, followers []*simNode) {
		// The old leader alone gets an entry. Its successor's first entry reaches no disk but its own.
		c.stopWriting()
		c.setIsolated(old, true)
		old.raft.Barrier(0)
		conflict := old.raft.LastIndex() + 1
		successor, other := followers[0], followers[1]
		other.disk.SetFull(true)
		if !c.within(5*time.Second, "a successor", func() bool { return c.leader() == successor }) {
			return
		}
		old.disk.SetFull(true)
		c.setIsolated(old, false)
		c.within(10*time.Second, "the entry to be deleted", func() bool { return old.store.GetLog(conflict, new(raft.Log)) != nil })

		c.cutPower(successor)
		for _, n := range []*simNode{old, other} {
			n.disk.SetFull(false)
			c.start(n)
		}
		c.resumeWriting()
		c.awaitWrite(10*time.Second, "the disks had room again")
	})
}

func TestEarlierStallDoesNotExcuseACandidateWhoseDiskIsStuck(t *testing.T) {
	script(t, 3, func(c *simCluster, leader *simNode, followers []*simNode) {
		stuck := followers[0]
		c.stopWriting()
		stuck.disk.Stall(20 * time.Second)
		leader.raft.Barrier(0)
		time.Sleep(21 * time.Second)

		stuck.disk.Stall(time.Hour)
		stuck.standUnasked()
		c.cutPower(leader)
		time.Sleep(time.Second)
		c.require(stuck.detector.isStanding(), "%s does not stand", stuck.name)
		c.start(leader)
		c.resumeWriting()
		c.awaitWrite(15*time.Second, "the disk stuck again")
	})
}
