package queue

import (
	"cmp"
	"slices"

	"github.com/drover/drover/cmd/drover/internal/slurm/batch"
	"github.com/drover/drover/cmd/drover/internal/slurm/syntax"
	"github.com/drover/drover/fsm/model"
	"github.com/drover/drover/node/api"
)

// A NodeState is one of Slurm's node states. Their order is that of sinfo's rows.
type NodeState int

// The states that a node can have on Drover.
const (
	Down NodeState = iota
	Draining
	Drained
	Mixed
	Allocated
	Idle
)

var nodeStateNames = [...][2]string{{"down", "down"}, {"draining", "drng"}, {"drained", "drain"}, {"mixed", "mix"}, {"allocated", "alloc"}, {"idle", "idle"}}

func (s NodeState) String() string { return nodeStateNames[s][0] }

// Code is the state's short name, such as mix.
func (s NodeState) Code() string { return nodeStateNames[s][1] }

// A Node is the trackers that one host has in one partition.
type Node struct {
	Name, Partition string
	State           NodeState
	Has, Used       model.Amount
	Features        []string
	// Reason says why it takes no work, if it does not.
	Reason string
}

// Nodes returns the nodes of some trackers, by name and then by partition.
func Nodes(trackers []*api.Tracker) (nodes []*Node) {
	byName := map[[2]string]*Node{}
	for _, t := range trackers {
		for _, partition := range batch.PartitionsIn(t.Labels) {
			n := byName[[2]string{t.Host, partition}]
			if n == nil {
				n = &Node{Name: t.Host, Partition: partition}
				byName[[2]string{t.Host, partition}], nodes = n, append(nodes, n)
			}
			n.add(t)
		}
	}
	slices.SortFunc(nodes, func(a, b *Node) int {
		return cmp.Or(syntax.CompareHosts(a.Name, b.Name), cmp.Compare(a.Partition, b.Partition))
	})
	return nodes
}

// add counts a tracker in. The node takes work if any of its trackers does.
func (n *Node) add(t *api.Tracker) {
	used := t.Used.Amount()
	used.Slots = min(used.Slots, int(t.Slots)) // very short tasks are queued beyond the slots
	n.Has, n.Used = n.Has.Plus(t.Record().Capacity()), n.Used.Plus(used)
	for _, label := range t.Labels {
		if feature := batch.Feature(label); feature != "" && !slices.Contains(n.Features, feature) {
			n.Features = append(n.Features, feature)
		}
	}
	switch takesWork := t.State == "active" || n.State >= Mixed; {
	case takesWork && n.Used.Slots == 0:
		n.State, n.Reason = Idle, ""
	case takesWork && n.Used.Slots < n.Has.Slots:
		n.State, n.Reason = Mixed, ""
	case takesWork:
		n.State, n.Reason = Allocated, ""
	case t.State == "silent", t.Lost():
		n.State, n.Reason = Down, "Not responding"
	case n.Used.Slots > 0:
		n.State, n.Reason = Draining, cmp.Or(t.Fault, t.State)
	default:
		n.State, n.Reason = Drained, cmp.Or(t.Fault, t.State)
	}
}
