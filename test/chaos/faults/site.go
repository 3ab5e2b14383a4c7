package faults

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/drover/drover/test/harness"
)

// isolatedMark is in the environment of a process that Isolate has started.
const isolatedMark = "CHAOS_ISOLATED"

// Isolate starts this program afresh with a network and mounts of its own, so that no
// fault reaches the machine and none needs undoing after a crash. It returns nil in
// that new run, or else why there can be none.
func Isolate() error {
	if os.Getenv(isolatedMark) != "" {
		if links, err := net.Interfaces(); err != nil || len(links) > 1 && links[1].Flags&net.FlagUp != 0 {
			return fmt.Errorf("%s is set outside a new network namespace", isolatedMark)
		}
		return nil
	}
	if os.Geteuid() != 0 {
		return errors.New("they need root")
	}
	if said, err := exec.Command("unshare", "--net", "--mount", "sh", "-c", "ip link set lo up && nft list ruleset").CombinedOutput(); err != nil {
		return fmt.Errorf("they need namespaces, iproute2 and nftables: %w: %s", err, strings.TrimSpace(string(said)))
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	unshare, err := exec.LookPath("unshare")
	if err != nil {
		return err
	}
	return syscall.Exec(unshare, append([]string{unshare, "--net", "--mount", self}, os.Args[1:]...), append(os.Environ(), isolatedMark+"=1"))
}

// A Site gives each daemon a network namespace and a small disk. This process is the
// clients' machine, and the router between all.
type Site struct {
	t       harness.T
	clients []string // the router's addresses
	tables  int
}

// NewSite moves the daemons of a cluster that has yet to start. It needs Isolate.
func NewSite(t harness.T, c *harness.Cluster) *Site {
	s := &Site{t: t}
	s.shell("mount -t tmpfs run /run; ip link set lo up; echo 1 >/proc/sys/net/ipv4/ip_forward")
	for i, n := range c.Nodes() {
		router, host := fmt.Sprintf("10.99.%d.1", i), fmt.Sprintf("10.99.%d.2", i)
		s.shell(`ip netns add "$1"
			ip link add "$1" type veth peer name eth0 netns "$1"
			ip address add "$2/24" dev "$1"
			ip link set "$1" up
			ip -n "$1" address add "$3/24" dev eth0
			ip -n "$1" link set eth0 up
			ip -n "$1" link set lo up
			ip -n "$1" route add default via "$2"
			mkdir "$4"
			mount -t tmpfs -o size=64m disk "$4"`, n.Name, router, host, n.Data)
		disk := n.Data
		t.Cleanup(func() {
			if t.Failed() {
				s.shell(`cp -a "$1/data" "$1.kept" || true`, disk) // the daemon may still be deleting files
			}
			s.shell(`umount --lazy "$1"; ip link delete "$2"; ip netns delete "$2"`, disk, n.Name)
		})
		n.Addr, n.Data = host+":7420", filepath.Join(disk, "data")
		n.Launcher = []string{"nsenter", "--net=/run/netns/" + n.Name}
		s.clients = append(s.clients, router)
	}
	c.PointAt(c.Jobtrackers...)
	return s
}

func (s *Site) shell(script string, args ...string) {
	if said, err := exec.Command("sh", append([]string{"-ec", script, "sh"}, args...)...).CombinedOutput(); err != nil {
		s.t.Fatalf("%s %q: %v\n%s", script, args, err, said)
	}
}

// drop has the router drop the packets that match any of some nftables expressions.
func (s *Site) drop(matches ...string) (heal func()) {
	s.tables++
	table := fmt.Sprint("table ip fault", s.tables)
	s.shell(`nft "$1"`, table+" { chain in { type filter hook prerouting priority 0; "+strings.Join(matches, " drop; ")+" drop; }; }")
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
	return func() { harness.Must(s.t, os.Remove(ballast)) }
}
