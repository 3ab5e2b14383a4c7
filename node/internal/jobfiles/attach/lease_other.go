//go:build !linux

package attach

// Only Linux has leases, so elsewhere no file is shared.
type lease struct{}

func maxLeases() int                 { return 0 }
func takeLease(string) (lease, bool) { return lease{}, false }
func (lease) isBroken() bool         { return true }
func (lease) release()               {}
