//go:build !linux

package harness

import "syscall"

// Alive reports whether a process exists.
func Alive(pid int) bool { return syscall.Kill(pid, 0) == nil }

// These checks take Linux's /proc, and are left out elsewhere.

func checkStopped(int) error                      { return nil }
func checkNoStrays(map[string]bool, string) error { return nil }

// Children finds none without Linux's /proc.
func Children(int) []int { return nil }

// TaskProcesses finds none without Linux's /proc.
func TaskProcesses(string) []int { return nil }

// WatchTaskMemory sees nothing here.
func WatchTaskMemory(string) (stop func() uint64) { return func() uint64 { return 0 } }

func runnersIn(string) []int { return nil }
