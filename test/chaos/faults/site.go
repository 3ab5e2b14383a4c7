package faults

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/drover/drover/test/disk"
	"github.com/drover/drover/test/harness"
)

// A Site is the network and the disks of a cluster. As far as the machine allows, each
// daemon has a network namespace and a small disk, and each jobtracker's syncs are under
// our control. This process is the clients' machine, and the router between all.
type Site struct {
	t              harness.T
	clients        []string // the router's addresses
	tables, relays int      // how many have been made
	volumes        map[*harness.Node]*disk.Volume
	syncs          map[*harness.Node]*disk.Syncs
}

// NewSite moves the daemons of a cluster that has yet to start.
func NewSite(t harness.T, c *harness.Cluster, m Machine) *Site {
	s := &Site{t: t, volumes: map[*harness.Node]*disk.Volume{}, syncs: map[*harness.Node]*disk.Syncs{}}
	if m.has(namespaces) {
		// A packet that comes back from a relay would fail the reverse path filter.
		s.shell(`mount -t tmpfs run /run; ip link set lo up; cd /proc/sys/net/ipv4
			echo 1 >ip_forward; echo 0 >conf/all/rp_filter; echo 0 >conf/default/rp_filter`)
		for i, n := range c.Nodes() {
			s.connect(n, fmt.Sprint("10.99.", i))
			s.giveDisk(n, m)
		}
		c.PointAt(c.Jobtrackers...)
	}
	if m.has(syncs) {
		for _, n := range c.Jobtrackers {
			s.syncs[n] = disk.NewSyncs(t)
			n.Launcher = slices.Concat(n.Launcher, s.syncs[n].Launcher)
		}
	}
	return s
}

// connect gives a daemon a network namespace, and a link to the router.
func (s *Site) connect(n *harness.Node, subnet string) {
	router, host := subnet+".1", subnet+".2"
	s.shell(`ip netns add "$1"
		ip link add "$1" type veth peer name eth0 netns "$1"
		ip address add "$2/24" dev "$1"
		ip link set "$1" up
		ip -n "$1" address add "$3/24" dev eth0
		ip -n "$1" link set eth0 up
		ip -n "$1" link set lo up
		ip -n "$1" route add default via "$2"`, n.Name, router, host)
	s.t.Cleanup(func() { s.shell(`ip link delete "$1"; ip netns delete "$1"`, n.Name) })
	n.Addr, n.Launcher = host+":7420", []string{"nsenter", "--net=/run/netns/" + n.Name}
	s.clients = append(s.clients, router)
}

// giveDisk puts a daemon's data on a small disk in memory.
func (s *Site) giveDisk(n *harness.Node, m Machine) {
	dir := n.Data
	if m.has(volumes) {
		s.volumes[n] = disk.NewVolume(s.t, dir)
	} else {
		s.shell(`mkdir "$1"; mount -t tmpfs -o size=64m disk "$1"`, dir)
		s.t.Cleanup(func() { s.shell(`umount --lazy "$1"`, dir) })
	}
	s.t.Cleanup(func() {
		if s.t.Failed() {
			s.shell(`cp -a "$1/data" "$1.kept" || true`, dir) // the daemon may still be deleting files
		}
	})
	n.Data = filepath.Join(dir, "data")
}

func (s *Site) shell(script string, args ...string) {
	if said, err := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...).CombinedOutput(); err != nil {
		s.t.Fatalf("%s %q: %v\n%s", script, args, err, said)
	}
}

// drop has the router drop the packets that match any of some nftables expressions.
func (s *Site) drop(matches ...string) (heal func()) { return s.filter("drop", matches) }

// filter has the router apply an nftables statement to the packets that match.
func (s *Site) filter(statement string, matches []string) (remove func()) {
	s.tables++
	table := fmt.Sprint("table ip fault", s.tables)
	rules := strings.Join(matches, " "+statement+"; ") + " " + statement
	s.shell(`nft "$1"`, table+" { chain in { type filter hook prerouting priority 0; "+rules+"; }; }")
	return func() { s.shell(`nft "$1"`, "delete "+table) }
}

// packets matches those that go one way, and between matches both ways.
func packets(from, to []string) string {
	return fmt.Sprintf("ip saddr { %s } ip daddr { %s }", strings.Join(from, ", "), strings.Join(to, ", "))
}

func between(a, b []string, more string) []string {
	return []string{packets(a, b) + " " + more, packets(b, a) + " " + more}
}

func hosts(nodes []*harness.Node) (addresses []string) {
	for _, n := range nodes {
		host, _, _ := strings.Cut(n.Addr, ":")
		addresses = append(addresses, host)
	}
	return addresses
}

// fill takes all the room on a daemon's disk, and what it frees meanwhile is its own.
func (s *Site) fill(n *harness.Node) (heal func()) {
	ballast := filepath.Join(filepath.Dir(n.Data), "ballast")
	s.shell(`! cat /dev/zero >"$1"`, ballast)
	// Without the sync, a power cut could bring it back.
	return func() { s.shell(`rm "$1"; sync "${1%/*}"`, ballast) }
}
