package main

import (
	_ "embed"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/drover/drover/test/harness"
)

//go:embed peer_ray.py
var rayDriver string

// startRay runs Ray where the only network is loopback, since it listens on every address
// and probes for others. So the driver also starts the command, which has to be in there too.
func startRay(b *bench, in installation) peer {
	if check := b.Spawn(onLoopbackOnly("true")).Wait(); check.Code != 0 {
		b.t.Fatalf("Ray runs only in a network namespace; allow user namespaces, or leave it out with -only: %s", check)
	}
	harness.Must(b.t, os.WriteFile(filepath.Join(b.Dir, "driver.py"), []byte(rayDriver), 0o600))
	d := spawnDriver(b, onLoopbackOnly("env", "TMPDIR="+b.Dir, in.path(b, "ray/bin/python"), "-u", "driver.py"))
	return peer{d.name, d.array, func(program string) {
		if code := d.ask("command", program); code != "0" {
			b.t.Fatalf("one task on %s ended with exit code %s", d.name, code)
		}
	}}
}

// onLoopbackOnly returns a command with a network of its own. All that it starts ends with it.
func onLoopbackOnly(command ...string) *exec.Cmd {
	// The shell stays, as the first process, to collect orphans.
	const script = `PATH=$PATH:/usr/sbin ip link set lo up && "$@"; exit`
	return exec.Command("unshare", append([]string{"--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child", "sh", "-c", script, "sh"}, command...)...)
}
