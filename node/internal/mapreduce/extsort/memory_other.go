//go:build !linux

package extsort

func preferHugePages([]byte) {}
