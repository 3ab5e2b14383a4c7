package slurm

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/drover/drover/cmd/drover/internal/slurm/queue"
	"github.com/drover/drover/cmd/drover/internal/slurm/syntax"
	"github.com/drover/drover/cmd/drover/internal/slurm/table"
	"github.com/drover/drover/fsm/model"
)

const sinfoOptions = `p/partition|partitions= n/nodes= t/states= N/Node s/summarize l/long R/list-reasons h/noheader o/format= O/Format=
	e/exact a/all M/clusters= noconvert local hide v/verbose`

// A nodeGroup is a row of sinfo: nodes that agree in all that is shown of each. There is at least one.
type nodeGroup []*queue.Node

// summedLetters are the fields that describe a group as a whole.
const summedLetters = "ACDFN"

func (in *invocation) sinfo(ctx context.Context, s syntax.Settings, operands []string) error {
	s = append(fromVariables("SINFO_", s, map[string]string{"PARTITION": "partition"}), s...)
	picks, err := nodeFilter(s)
	if err := cmp.Or(noOperands(operands), err); err != nil {
		return err
	}
	c, err := in.connect(ctx)
	if err != nil {
		return err
	}
	trackers, err := c.Trackers(ctx)
	if err != nil {
		return err
	}
	_, longest, err := timeLimits(ctx, c)
	if err != nil {
		return err
	}
	nodes := slices.DeleteFunc(queue.Nodes(trackers), func(n *queue.Node) bool { return !picks(n) })

	var columns []table.Column[nodeGroup]
	if fields := sinfoFields(longest); s.Has("Format") {
		columns, err = table.ParseNames(fields, s.Get("Format"))
	} else {
		columns, err = table.ParseLetters(fields, sinfoFormat(s, nodes))
	}
	if err != nil {
		return err
	}
	if !s.Has("Node") {
		rank := func(n *queue.Node) string {
			return strings.TrimPrefix(" "+n.Partition+" ", " "+model.DefaultPartition+" ")
		}
		slices.SortStableFunc(nodes, func(a, b *queue.Node) int {
			return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.State, b.State))
		})
	}
	if s.Has("long") && !s.Has("noheader") {
		in.printf("%s\n", time.Now().Format(time.ANSIC))
	}
	table.Print(in.out, columns, groupNodes(nodes, columns, s.Has("Node")), !s.Has("noheader"))
	return nil
}

func nodeFilter(s syntax.Settings) (func(*queue.Node) bool, error) {
	hosts, err := syntax.ExpandHosts(s.Get("nodes"))
	if err != nil {
		return nil, err
	}
	var states []queue.NodeState
	for _, name := range s.List("states") {
		before := len(states)
		for state := range queue.Idle + 1 {
			switch name := strings.ToLower(name); {
			case name == "all", name == state.Code(), name == state.String(), name == "drain" && state == queue.Draining, name == "alloc" && state == queue.Mixed:
				states = append(states, state)
			}
		}
		if len(states) == before {
			return nil, fmt.Errorf("the node state %.40q is not supported: give idle, mix, alloc, drain, drng, down or all", name)
		}
	}
	partitions := s.List("partition")
	return func(n *queue.Node) bool {
		return (len(hosts) == 0 || slices.Contains(hosts, n.Name)) && (len(partitions) == 0 || slices.Contains(partitions, n.Partition)) &&
			(len(states) == 0 || slices.Contains(states, n.State)) && (!s.Has("list-reasons") || n.Reason != "")
	}, nil
}

func sinfoFormat(s syntax.Settings, nodes []*queue.Node) string {
	partition, name := len("PARTITION"), len("NODELIST")
	for _, n := range nodes {
		partition, name = max(partition, len(n.Partition)+1), max(name, len(n.Name))
	}
	switch {
	case s.Has("format"):
		return s.Get("format")
	case s.Has("list-reasons"):
		return "%20E %N"
	case s.Has("Node") && s.Has("long"):
		return fmt.Sprintf("%%%dN  %%.6D %%.%dP %%.11T %%4c %%.6m %%.8f %%20E", name, partition)
	case s.Has("Node"):
		return fmt.Sprintf("%%%dN  %%.6D %%.%dP %%6t", name, partition)
	case s.Has("summarize"):
		return fmt.Sprintf("%%%dP %%.5a %%.10l %%.16F %%N", partition)
	case s.Has("long"):
		return fmt.Sprintf("%%%dP %%.5a %%.10l %%.6D %%.11T %%N", partition)
	default:
		return fmt.Sprintf("%%%dP %%.5a %%.10l %%.6D %%.6t %%N", partition)
	}
}

func groupNodes(nodes []*queue.Node, columns []table.Column[nodeGroup], eachAlone bool) (groups []nodeGroup) {
	places := map[string]int{}
	for _, n := range nodes {
		var cells []string
		for _, c := range columns {
			if strings.IndexByte(summedLetters, c.Letter) < 0 {
				cells = append(cells, c.Value(nodeGroup{n}))
			}
		}
		key := strings.Join(cells, "\x00")
		if at, seen := places[key]; !seen || eachAlone {
			places[key], groups = len(groups), append(groups, nodeGroup{n})
		} else if !slices.ContainsFunc(groups[at], func(other *queue.Node) bool { return other.Name == n.Name }) {
			groups[at] = append(groups[at], n)
		}
	}
	return groups
}

// tally returns how many nodes, or CPUs, are allocated, idle, neither, and there in all.
func (g nodeGroup) tally(cpus bool) string {
	var allocated, idle, total int
	for _, n := range g {
		used, size := min(n.Used.Slots, 1), 1
		if cpus {
			used, size = n.Used.Slots, n.Has.Slots
		}
		if allocated, total = allocated+used, total+size; n.Reason == "" {
			idle += size - used
		}
	}
	return fmt.Sprintf("%d/%d/%d/%d", allocated, idle, total-allocated-idle, total)
}

func sinfoFields(longest time.Duration) []table.Field[nodeGroup] {
	whole := func(letter byte, name, title string, value func(nodeGroup) string) table.Field[nodeGroup] {
		return table.Field[nodeGroup]{Letter: letter, Name: name, Title: title, Value: value}
	}
	each := func(letter byte, name, title string, value func(*queue.Node) string) table.Field[nodeGroup] {
		return whole(letter, name, title, func(g nodeGroup) string { return value(g[0]) })
	}
	gpus := func(n int) string { return fmt.Sprint("gpu:", n) }
	features := func(n *queue.Node) string { return orNull(strings.Join(n.Features, ",")) }
	limit := "infinite"
	if longest > 0 {
		limit = syntax.ShortClock(longest)
	}
	return []table.Field[nodeGroup]{
		each('P', "Partition", "PARTITION", func(n *queue.Node) string {
			if n.Partition == model.DefaultPartition {
				return n.Partition + "*"
			}
			return n.Partition
		}),
		each('R', "PartitionName", "PARTITION", func(n *queue.Node) string { return n.Partition }),
		whole('a', "Available", "AVAIL", constant[nodeGroup]("up")),
		whole('l', "Time", "TIMELIMIT", constant[nodeGroup](limit)),
		whole('V', "Cluster", "CLUSTER", constant[nodeGroup](syntax.Cluster)),
		whole('D', "Nodes", "NODES", func(g nodeGroup) string { return strconv.Itoa(len(g)) }),
		whole('N', "NodeList", "NODELIST", func(g nodeGroup) string {
			var names []string
			for _, n := range g {
				names = append(names, n.Name)
			}
			slices.SortFunc(names, syntax.CompareHosts)
			return syntax.CompressHosts(names)
		}),
		whole('A', "NodeAI", "NODES(A/I)", func(g nodeGroup) string { return strings.Join(strings.Split(g.tally(false), "/")[:2], "/") }),
		whole('F', "NodeAIOT", "NODES(A/I/O/T)", func(g nodeGroup) string { return g.tally(false) }),
		whole('C', "CPUsState", "CPUS(A/I/O/T)", func(g nodeGroup) string { return g.tally(true) }),
		each('n', "NodeHost", "HOSTNAMES", func(n *queue.Node) string { return n.Name }),
		each('t', "StateCompact", "STATE", func(n *queue.Node) string { return n.State.Code() }),
		each('T', "StateLong", "STATE", func(n *queue.Node) string { return n.State.String() }),
		each('E', "Reason", "REASON", func(n *queue.Node) string { return cmp.Or(n.Reason, "none") }),
		each('c', "CPUs", "CPUS", func(n *queue.Node) string { return strconv.Itoa(n.Has.Slots) }),
		each('m', "Memory", "MEMORY", func(n *queue.Node) string { return fmt.Sprint(n.Has.Memory / syntax.MiB) }),
		each(0, "AllocMem", "ALLOCMEM", func(n *queue.Node) string { return fmt.Sprint(n.Used.Memory / syntax.MiB) }),
		each('G', "Gres", "GRES", func(n *queue.Node) string {
			if n.Has.GPUs == 0 {
				return orNull("")
			}
			return gpus(n.Has.GPUs)
		}),
		each(0, "GresUsed", "GRES_USED", func(n *queue.Node) string { return gpus(n.Used.GPUs) }),
		each('f', "Features", "AVAIL_FEATURES", features),
		each('b', "Features_act", "ACTIVE_FEATURES", features),
	}
}
