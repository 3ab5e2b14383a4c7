package transport

import "strings"

// RecoveredFrom reports whether the cluster with the id later was made by recovering the one with
// the id earlier. A recovery appends a dot and a nonce to the id.
func RecoveredFrom(later, earlier string) bool {
	return earlier != "" && strings.HasPrefix(later, earlier+".")
}
