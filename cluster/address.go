package cluster

import (
	"cmp"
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

// An addressBook holds what each node last said of itself, and when. That
// overrides the address in Raft's configuration, which takes a quorum to change.
type addressBook struct {
	mu    sync.Mutex
	peers map[raft.ServerID]peer
}

type peer struct {
	greeting
	heard time.Time
}

func newAddressBook() *addressBook { return &addressBook{peers: map[raft.ServerID]peer{}} }

func (b *addressBook) note(g greeting) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.peers[g.ID] = peer{g, time.Now()}
}

func (b *addressBook) get(id raft.ServerID) peer {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.peers[id]
}

// locate returns the best HOST:PORT for an address of Raft's.
func (b *addressBook) locate(address raft.ServerAddress) string {
	id, hostPort := splitAddress(address)
	return cmp.Or(b.get(id).Address, hostPort)
}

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
