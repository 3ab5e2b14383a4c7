package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// Raft knows a node by the id "name/nonce", and at the address "id@host:port".
// With the id inside, a dial knows whom it is meant for, and two nodes that have
// had the same host and port do not clash.

func serverID(name, nonce string) raft.ServerID { return raft.ServerID(name + "/" + nonce) }

func nameOf(id raft.ServerID) string {
	name, _, _ := strings.Cut(string(id), "/")
	return name
}

func serverAddress(id raft.ServerID, hostPort string) raft.ServerAddress {
	return raft.ServerAddress(string(id) + "@" + hostPort)
}

func splitAddress(address raft.ServerAddress) (id raft.ServerID, hostPort string) {
	before, hostPort, _ := strings.Cut(string(address), "@")
	return raft.ServerID(before), hostPort
}

// An addressBook holds each node's latest greeting, and when it came. The address in a greeting overrides
// the one in Raft's configuration, which we never change: that would take a quorum, and raft 1.7.3 does it
// in a data race with its own replication.
type addressBook struct {
	disk raft.StableStore
	// newcomers holds a token once a node that has yet to be a member has greeted us.
	newcomers chan struct{}

	mu    sync.Mutex
	peers map[raft.ServerID]peer
}

type peer struct {
	greeting
	heard time.Time
}

func newAddressBook(disk raft.StableStore) *addressBook {
	return &addressBook{disk: disk, newcomers: make(chan struct{}, 1), peers: map[raft.ServerID]peer{}}
}

func (b *addressBook) note(g greeting) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if latest := b.peers[g.ID].greeting; g.precedes(latest) {
		g = latest
	}
	b.peers[g.ID] = peer{g, time.Now()}
	if !g.Member {
		select {
		case b.newcomers <- struct{}{}:
		default:
		}
	}
}

func (b *addressBook) get(id raft.ServerID) peer {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.peers[id]
}

// locate returns the HOST:PORT at which to dial a node: the one in its latest greeting, or else the one on
// disk.
func (b *addressBook) locate(address raft.ServerAddress) string {
	id, _ := splitAddress(address)
	if heard := b.get(id).Address; heard != "" {
		return heard
	}
	return b.recorded(address)
}

// recorded returns a node's HOST:PORT as our disk has it, from recordMoves or else from Raft's
// configuration.
func (b *addressBook) recorded(address raft.ServerAddress) string {
	id, hostPort := splitAddress(address)
	moved, _ := b.disk.Get(addressKey(id)) // most nodes have never moved
	return cmp.Or(string(moved), hostPort)
}

// recordMoves keeps the addresses of members that have moved, for our next run.
func (b *addressBook) recordMoves(members []raft.Server) error {
	for _, m := range members {
		if heard := b.get(m.ID).Address; heard != "" && heard != b.recorded(m.Address) {
			if err := b.disk.Set(addressKey(m.ID), []byte(heard)); err != nil {
				return fmt.Errorf("cannot record that jobtracker %s has moved: %w", nameOf(m.ID), err)
			}
		}
	}
	return nil
}

func addressKey(id raft.ServerID) []byte { return []byte("Address/" + id) }

// since returns the nodes heard from after a time, by id.
func (b *addressBook) since(t time.Time) []peer {
	b.mu.Lock()
	defer b.mu.Unlock()
	peers := slices.SortedFunc(maps.Values(b.peers), func(p, q peer) int { return cmp.Compare(p.ID, q.ID) })
	return slices.DeleteFunc(peers, func(p peer) bool { return p.heard.Before(t) })
}

func (b *addressBook) forget(id raft.ServerID) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.peers, id)
}

// prune forgets the nodes that are no members and have been silent since t.
func (b *addressBook) prune(members []raft.Server, t time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	maps.DeleteFunc(b.peers, func(id raft.ServerID, p peer) bool { return p.heard.Before(t) && !includes(members, id) })
}

func includes(servers []raft.Server, id raft.ServerID) bool {
	return slices.ContainsFunc(servers, func(s raft.Server) bool { return s.ID == id })
}
