//go:build !linux

package cgroup

import "errors"

func hideGPUs(string, []uint32) error { return errors.ErrUnsupported }
