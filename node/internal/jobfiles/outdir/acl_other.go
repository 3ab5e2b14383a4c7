//go:build !linux

package outdir

import "errors"

func addToACLs(string, []uint32) error { return errors.ErrUnsupported }
