//go:build !linux

package disk

import (
	"errors"

	"github.com/drover/drover/test/harness"
)

// CheckSyncs returns why this machine cannot have [Syncs].
func CheckSyncs() error { return errors.New("it needs Linux") }

// NewSyncs fails t.
func NewSyncs(t harness.T) *Syncs {
	t.Fatalf("cannot slow down syncs: %v", CheckSyncs())
	return nil
}
