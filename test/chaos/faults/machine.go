package faults

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"

	"github.com/drover/drover/test/disk"
	"github.com/drover/drover/test/harness"
)

// A need is something that not every machine has. Its value names the faults that need it.
type need string

const (
	namespaces need = "Partitions, packet loss and full disks"
	relays     need = "Delay on links"
	volumes    need = "Power cuts"
	syncs      need = "Slow and stalled disks"
	release    need = "The upgrade"
)

// A Machine says which faults can be injected here.
type Machine struct {
	// Release is the path of the last release's binary, if there is one.
	Release string

	lacks map[need]error
}

// Survey finds out what this machine can do. If it can, it first starts this program
// afresh with a network and mounts of its own, so that no fault reaches the machine and
// none needs undoing after a crash. Survey then returns only in that new run.
func Survey() Machine {
	// This comes first, since a build may need the machine's network.
	path, noRelease := findRelease()
	noIsolation := isolate()
	m := Machine{path, map[need]error{
		release: noRelease, syncs: disk.CheckSyncs(), namespaces: noIsolation, relays: noIsolation, volumes: noIsolation,
	}}
	if noIsolation == nil {
		m.lacks[relays], m.lacks[volumes] = checkRelays(), disk.CheckVolumes()
	}
	return m
}

func findRelease() (path string, err error) {
	harness.Main(func(t harness.T) { path = harness.Release(errorCatcher{t, &err}) })
	return path, err
}

// An errorCatcher is a T whose Fatalf sets an error, and reports nothing.
type errorCatcher struct {
	harness.T
	err *error
}

func (c errorCatcher) Fatalf(format string, args ...any) {
	*c.err = fmt.Errorf("it cannot "+format, args...)
	runtime.Goexit()
}

func (m Machine) has(n need) bool { return m.lacks[n] == nil }

// LeftOut says which faults cannot be injected and why, in a line for each cause. It is
// empty if all can.
func (m Machine) LeftOut() string {
	var lines []string
	for _, n := range []need{namespaces, relays, volumes, syncs, release} {
		if !m.has(n) {
			lines = append(lines, fmt.Sprintf("%s: left out, since %v.", n, m.lacks[n]))
		}
	}
	return strings.Join(lines, "\n")
}

// isolatedMark is in the environment of a process that isolate has started.
const isolatedMark = "CHAOS_ISOLATED"

// isolate runs this program again in new namespaces. It returns nil in that new run, or
// else why there can be none.
func isolate() error {
	if os.Getenv(isolatedMark) != "" {
		if links, err := net.Interfaces(); err != nil || len(links) > 1 && links[1].Flags&net.FlagUp != 0 {
			return fmt.Errorf("%s is set outside a new network namespace", isolatedMark)
		}
		return nil
	}
	if os.Geteuid() != 0 {
		return errors.New("it needs root")
	}
	if said, err := exec.Command("unshare", "--net", "--mount", "sh", "-c", "ip link set lo up && nft list ruleset").CombinedOutput(); err != nil {
		return fmt.Errorf("it needs namespaces, iproute2 and nftables: %w: %s", err, strings.TrimSpace(string(said)))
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
