package hosts

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/drover/drover/test/harness"
)

// A bareMachine is not ready for its daemons yet. It has no interface but
// loopback, so that no query or packet can leave it, and its /etc/hosts names nobody.
type bareMachine struct {
	t       *testing.T
	cluster *harness.Cluster
	enter   []string // the command that runs another on the machine
}

func newBareMachine(t *testing.T) *bareMachine {
	if os.Getenv("DROVER_TEST_DIST") == "" {
		t.Skip("DROVER_TEST_DIST is unset; run `make test-services`")
	}
	t.Parallel()
	c := harness.New(t, harness.Config{Jobtrackers: 1, Trackers: 1})
	first := exec.Command("unshare", "--net", "--mount", "sh", "-ec",
		"ip link set lo up; touch hosts; mount --bind hosts /etc/hosts; echo; exec sleep infinity")
	console, screen, err := os.Pipe()
	harness.Must(t, err)
	defer console.Close()
	first.Stdout = screen
	process := c.Spawn(first)
	screen.Close()
	if !bufio.NewScanner(console).Scan() {
		t.Fatalf("this test needs root, namespaces and iproute2: %s", process.Wait())
	}
	return &bareMachine{t, c, []string{"nsenter", "--target", strconv.Itoa(first.Process.Pid), "--net", "--mount"}}
}

func (b *bareMachine) sh(format string, args ...any) {
	b.t.Helper()
	command := slices.Concat(b.enter, []string{"sh", "-ec", fmt.Sprintf(format, args...)})
	b.cluster.Spawn(exec.Command(command[0], command[1:]...)).Expect(0)
}

// start starts a daemon on the machine. If it gets as far as serving, start kills it
// and returns the address that it advertised. If not, it must have exited with code 1,
// after which systemd would try again, and start returns its last words as the error.
func (b *bareMachine) start(n *harness.Node) (advertised string, err error) {
	b.t.Helper()
	n.Launcher = b.enter
	before := len(n.Log())
	n.Start()
	var started bool
	harness.Eventually(b.t, func() error {
		if _, advertised, started = strings.Cut(n.Log()[before:], "tracker started: name="+n.Name+" address="); !started && !n.Exited() {
			return fmt.Errorf("%s has neither started nor exited", n.Name)
		}
		return nil
	})
	if !started {
		n.ExpectExit(1)
		return "", fmt.Errorf("%s", n.Log()[before:])
	}
	harness.Kill(n)
	return strings.Fields(advertised)[0], nil
}

func TestDaemonsStartOnceTheNetworkIsUp(t *testing.T) {
	const (
		addAddress = "ip address add 192.0.2.1/24 dev lo"
		// The first address is one that the other machines cannot reach, as a bridge for containers has.
		addBridge = "ip address add 198.51.100.1/32 dev lo"
		addNames  = "printf '192.0.2.1 node1\\n192.0.2.2 node2\\n' >>/etc/hosts"
	)
	for _, test := range []struct {
		name          string
		flags         []string
		before, after string
		says, want    string
	}{
		{"--listen is not on the machine", []string{"--listen", "192.0.2.1:7420"}, "", addAddress, "cannot listen", "192.0.2.1:7420"},
		{"--listen does not resolve", []string{"--listen", "node1:7420"}, addAddress, addNames, "lookup node1", "192.0.2.1:7420"},
		{"--advertise does not resolve", []string{"--listen", ":7420", "--advertise", "node1"}, addAddress, addNames, "lookup node1", "node1:7420"},
		{"--join has no route", []string{"--listen", ":7420", "--join", "192.0.2.2:7420"}, addBridge, addAddress, "unreachable", "192.0.2.1:7420"},
		{"--join does not resolve", []string{"--listen", ":7420", "--join", "node2:7420"}, addBridge + ";" + addAddress, addNames, "lookup node2", "192.0.2.1:7420"},
		{"--join is the machine's own name", []string{"--listen", ":7420", "--join", "me:7420"}, "echo 127.0.1.1 me >>/etc/hosts", addAddress, "no address but loopback", "192.0.2.1:7420"},
	} {
		t.Run(test.name, func(t *testing.T) {
			b := newBareMachine(t)
			b.sh("%s", test.before)
			for _, n := range b.cluster.Nodes() {
				n.Flags = append(n.Flags, test.flags...)
				if got, err := b.start(n); err == nil || !strings.Contains(err.Error(), test.says) {
					t.Fatalf("%s advertised %q (%v), want an exit that says %q", n.Name, got, err, test.says)
				}
			}
			b.sh("%s", test.after)
			for _, n := range b.cluster.Nodes() {
				if got, err := b.start(n); got != test.want {
					t.Errorf("%s advertised %q (%v), want %q", n.Name, got, err, test.want)
				}
			}
		})
	}
}

func TestDaemonsStartOnceTheDiskIsWritable(t *testing.T) {
	b := newBareMachine(t)
	disk := filepath.Join(b.cluster.Dir, "disk")
	b.sh("mkdir %s; mount -t tmpfs disk %[1]s", disk)
	for _, n := range b.cluster.Nodes() {
		n.Data = filepath.Join(disk, n.Name)
		// First with an empty data directory, and then with a used one.
		for range 2 {
			b.sh("mount -o remount,ro %s", disk)
			if _, err := b.start(n); err == nil || !strings.Contains(err.Error(), "read-only file system") {
				t.Fatalf("%s on a read-only disk: %v", n.Name, err)
			}
			b.sh("mount -o remount,rw %s", disk)
			_, err := b.start(n)
			harness.Must(t, err)
		}
	}
}

// However little of a first start fits on the disk, what it leaves must not stop the next.
func TestDaemonsStartOnceTheDiskHasRoom(t *testing.T) {
	b := newBareMachine(t)
	disk := filepath.Join(b.cluster.Dir, "disk")
	b.sh("mkdir %s; mount -t tmpfs disk %[1]s", disk)
	for _, n := range b.cluster.Nodes() {
		n.Data = filepath.Join(disk, n.Name)
		for pages := range 16 {
			// A size of 0 would mean no limit, so a file takes one page.
			b.sh("rm -rf %s/*; mount -o remount,nr_blocks=%d %[1]s; echo >%[1]s/filler", disk, pages+1)
			if _, err := b.start(n); err == nil || !strings.Contains(err.Error(), "no space left") {
				t.Errorf("with room for %d pages, %s does not blame the disk: %v", pages, n.Name, err)
			}
			b.sh("mount -o remount,size=64m %s", disk)
			if _, err := b.start(n); err != nil {
				t.Errorf("after a start with room for %d pages, %s cannot start: %v", pages, n.Name, err)
			}
		}
	}
}
