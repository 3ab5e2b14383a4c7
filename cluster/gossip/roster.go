package gossip

import (
	"encoding/json"
	"slices"
	"strings"
	"sync"

	"github.com/hashicorp/memberlist"
)

// meta is what a member tells of itself.
type meta struct {
	Jobtracker string `json:"jt,omitempty"` // its address, if it is one
	Leading    bool   `json:"leading,omitempty"`
	TCPOnly    bool   `json:"deaf,omitempty"` // no UDP reaches it
}

// A roster is our own copy of the member list. We need one because memberlist goes on changing the nodes
// that it hands out. Memberlist calls its methods under its own lock.
type roster struct {
	onLeader func(address string)

	mu      sync.Mutex
	self    meta
	members map[string]meta
}

func (r *roster) has(name string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, ok := r.members[name]
	return ok
}

func (r *roster) jobtrackers() (addresses []string, members int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, m := range r.members {
		if m.Jobtracker != "" && !slices.Contains(addresses, m.Jobtracker) {
			addresses = append(addresses, m.Jobtracker)
		}
	}
	return addresses, len(r.members)
}

func (r *roster) setLeading(leading bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.self.Leading = leading
}

func (r *roster) setDeaf(deaf bool) (changed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	changed, r.self.TCPOnly = r.self.TCPOnly != deaf, deaf
	return changed
}

func (r *roster) deaf() (names []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for member, m := range r.members {
		if name, _, _ := strings.Cut(member, "@"); m.TCPOnly {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (r *roster) NotifyJoin(node *memberlist.Node) { r.NotifyUpdate(node) }

func (r *roster) NotifyUpdate(node *memberlist.Node) {
	var m meta
	_ = json.Unmarshal(node.Meta, &m) // a member is alive whatever it says
	r.mu.Lock()
	r.members[node.Name] = m
	r.mu.Unlock()
	if m.Leading && r.onLeader != nil {
		r.onLeader(m.Jobtracker)
	}
}

func (r *roster) NotifyLeave(node *memberlist.Node) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.members, node.Name)
}

func (r *roster) NodeMeta(int) []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	data, _ := json.Marshal(r.self) // a string and flags
	return data
}

// We gossip nothing but membership.

func (*roster) NotifyMsg([]byte)                {}
func (*roster) GetBroadcasts(int, int) [][]byte { return nil }
func (*roster) LocalState(bool) []byte          { return nil }
func (*roster) MergeRemoteState([]byte, bool)   {}
