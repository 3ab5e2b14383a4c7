//go:build !linux

package node

import (
	"runtime"

	"golang.org/x/sys/unix"
)

func detectCores(string) int { return runtime.NumCPU() }

func detectMemory(string) (uint64, error) { return unix.SysctlUint64("hw.memsize") }
