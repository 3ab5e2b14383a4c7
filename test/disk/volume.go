package disk

import (
	"fmt"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/drover/drover/test/harness"
)

// The scripts get the volume's folder as $1. The image is in a tmpfs beside it. The
// mount options keep ext4 from saving, of its own accord, what nobody has synced: it
// would do so every five seconds, and whenever a file is renamed over another.
const (
	formatScript = `mkdir "$1" "$1.image"
		mount -t tmpfs image "$1.image"
		mkfs.ext4 -q -m 0 -b 4096 -N 16384 -E lazy_itable_init=0 "$1.image/ext4" 80m
		`
	mountScript = `mount -o loop,commit=3600,noauto_da_alloc "$1.image/ext4" "$1"`
)

// A Volume is a small ext4 file system, on a loop device in memory. It needs root. The
// caller must have a mount namespace of its own, with whose end the volume vanishes.
type Volume struct {
	t   harness.T
	dir string
}

// CheckVolumes returns why this machine cannot have a [Volume], or nil.
func CheckVolumes() error {
	dir, err := os.MkdirTemp("", "drover-volume-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := run("unshare", "--mount", "sh", "-ec", formatScript+mountScript, "sh", dir+"/volume"); err != nil {
		return fmt.Errorf("it needs root, loop devices and e2fsprogs: %w", err)
	}
	return nil
}

// NewVolume makes the folder dir, and mounts an empty volume there until t ends.
func NewVolume(t harness.T, dir string) *Volume {
	t.Helper()
	v := &Volume{t, dir}
	harness.Must(t, v.shell(formatScript+mountScript))
	t.Cleanup(func() { harness.Must(t, v.shell(`umount --lazy "$1" "$1.image"`)) })
	return v
}

// CutPower discards all that the kernel has yet to write to the volume, and mounts it
// again, which replays its journal as a boot would. The processes that use the volume
// must have been killed; it waits for them to end.
func (v *Volume) CutPower() {
	v.t.Helper()
	const (
		shutdown   = 0x8004587d // EXT4_IOC_SHUTDOWN
		noLogFlush = 2          // EXT4_GOING_FLAGS_NOLOGFLUSH
	)
	root, err := os.Open(v.dir)
	harness.Must(v.t, err)
	err = unix.IoctlSetPointerInt(int(root.Fd()), shutdown, noLogFlush)
	root.Close()
	harness.Must(v.t, os.NewSyscallError("shut down "+v.dir, err))
	harness.Eventually(v.t, func() error { return run("umount", v.dir) })
	harness.Must(v.t, v.shell(mountScript))
}

func (v *Volume) shell(script string) error { return run("sh", "-ec", script, "sh", v.dir) }

func run(program string, args ...string) error {
	if said, err := exec.Command(program, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, strings.TrimSpace(string(said)))
	}
	return nil
}
