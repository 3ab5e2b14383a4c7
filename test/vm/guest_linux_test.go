package vm

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/drover/drover/test/harness"
)

// install is a script that writes a Debian system into the folder $1. That has Apptainer, which Debian 12
// lacks, and a container for it to run.
const install = `
unshare --mount mmdebstrap --quiet --variant=apt \
	--include=systemd,systemd-sysv,dbus,passwd,procps,jq,bubblewrap,busybox-static,tzdata,linux-image-cloud-amd64 bookworm "$1"
micromamba create --yes --quiet --always-copy --prefix "$1/opt/apptainer" --relocate-prefix /opt/apptainer \
	--override-channels --channel conda-forge apptainer
install -D "$1/bin/busybox" "$1/opt/container/bin/sh"
echo 127.0.0.1 localhost guest >"$1/etc/hosts"
cd "$1/opt/container"
mkdir -p dev etc home/ann proc sys tmp var/tmp
touch etc/group etc/hosts etc/localtime etc/passwd etc/resolv.conf
`

// bootTimeout allows for a guest that is emulated on a busy machine.
const bootTimeout = 15 * time.Minute

func run(ctx context.Context, t *testing.T, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("%s: %v\n%s", args[0], err, out)
	}
}

// system returns the folder of the guest's files. It is kept between runs, and must not be changed.
func system(t *testing.T) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	harness.Must(t, err)
	dir := filepath.Join(cache, "drover", "vm", fmt.Sprintf("%.6x", sha256.Sum256([]byte(install))))
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	harness.Must(t, os.MkdirAll(filepath.Dir(dir), 0o755))
	unfinished, err := os.MkdirTemp(filepath.Dir(dir), "new") //nolint:usetesting // it is renamed, so it must be on the same file system
	harness.Must(t, err)
	defer os.RemoveAll(unfinished)
	if run(t.Context(), t, "sh", "-ec", install, "sh", unfinished+"/root"); t.Failed() {
		t.FailNow()
	}
	harness.Must(t, os.Rename(unfinished+"/root", dir))
	return dir
}

// boot starts a guest that has the files in /srv. It runs /srv/guest.sh at each boot, and has no network.
// Once the guest has gone down twice, boot returns what that script has printed.
func boot(t *testing.T, files map[string]string) string {
	t.Helper()
	root, dir := system(t), t.TempDir()
	disk, console, transcript := dir+"/disk", dir+"/console", dir+"/transcript"
	kernels, err := filepath.Glob(root + "/boot/vmlinuz-*")
	if len(kernels) != 1 {
		t.Fatalf("the guest has the kernels %q (%v)", kernels, err)
	}

	ctx, cancel := context.WithTimeout(t.Context(), bootTimeout)
	defer cancel()
	run(ctx, t, "mke2fs", "-q", "-t", "ext4", "-d", root, disk, "2G")
	add := func(from, to string) { run(ctx, t, "debugfs", "-w", "-R", fmt.Sprintf("write %q %s", from, to), disk) }
	add("testdata/guest.service", "/etc/systemd/system/guest.service")
	for name, path := range files {
		add(path, "/srv/"+name)
	}
	// That kernel has NVMe and ext4 built in, so it needs no initrd. Each boot gets a new qemu, since after a
	// reset an emulated CPU can stall for minutes.
	for range 2 {
		run(ctx, t, "qemu-system-x86_64", "-accel", "tcg", "-smp", "2", "-m", "2G", "-nodefaults", "-display", "none", "-no-reboot",
			"-drive", "if=none,id=disk,format=raw,cache=unsafe,file="+disk, "-device", "nvme,serial=disk,drive=disk",
			"-chardev", "file,id=console,append=on,path="+console, "-serial", "chardev:console",
			"-chardev", "file,id=transcript,append=on,path="+transcript, "-serial", "chardev:transcript", "-kernel", kernels[0],
			"-append", "root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet mitigations=off systemd.hostname=guest systemd.wants=guest.service")
	}

	t.Cleanup(func() {
		if text, _ := os.ReadFile(console); t.Failed() {
			t.Logf("the guest's console:\n%s", text)
		}
	})
	text, err := os.ReadFile(transcript)
	harness.Must(t, err)
	return strings.TrimSpace(strings.ReplaceAll(string(text), "\r\n", "\n"))
}
