package cgroup

import (
	"fmt"
	"os"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"
)

// NVIDIA's GPUs are the character devices of one major number. Its last two minors are for the driver
// as a whole, and every task that has a GPU needs them.
const nvidiaMajor, firstDriverMinor = 195, 254

// hideGPUs denies a cgroup all GPUs but some. Under cgroup v2 that takes an eBPF program, which the
// kernel asks about each use of a device.
func hideGPUs(dir string, except []uint32) error {
	// The offsets of the fields in struct bpf_cgroup_dev_ctx. Its first word has the kind of device in the
	// low half, and the kind of access in the high half.
	const kinds, major, minor = 0, 4, 8
	const allow = "allow"
	code := asm.Instructions{
		asm.LoadMem(asm.R2, asm.R1, kinds, asm.Word),
		// The driver's helper makes the nodes of all GPUs, which does no harm.
		asm.JEq.Imm(asm.R2, unix.BPF_DEVCG_ACC_MKNOD<<16|unix.BPF_DEVCG_DEV_CHAR, allow),
		asm.And.Imm(asm.R2, 0xffff),
		asm.JNE.Imm(asm.R2, unix.BPF_DEVCG_DEV_CHAR, allow),
		asm.LoadMem(asm.R2, asm.R1, major, asm.Word),
		asm.JNE.Imm(asm.R2, nvidiaMajor, allow),
		asm.LoadMem(asm.R2, asm.R1, minor, asm.Word),
		asm.JGE.Imm(asm.R2, firstDriverMinor, allow),
	}
	for _, own := range except {
		code = append(code, asm.JEq.Imm(asm.R2, int32(own), allow))
	}
	code = append(code, asm.Mov.Imm(asm.R0, 0), asm.Return(), asm.Mov.Imm(asm.R0, 1).WithSymbol(allow), asm.Return())

	program, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.CGroupDevice, Instructions: code})
	if err != nil {
		return fmt.Errorf("cannot load a device filter: %w", err)
	}
	defer program.Close()
	cgroup, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer cgroup.Close()
	// Attached this way, and not as a link, it stays for as long as the cgroup does, even if we exit.
	return link.RawAttachProgram(link.RawAttachProgramOptions{
		Target: int(cgroup.Fd()), Program: program, Attach: ebpf.AttachCGroupDevice, Flags: unix.BPF_F_ALLOW_MULTI,
	})
}
