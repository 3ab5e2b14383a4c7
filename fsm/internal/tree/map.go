// Package tree provides ordered maps that are copied in constant time.
//
// A copy shares its nodes with the original until either is written, so values
// must be replaced and never changed in place. Any number of goroutines may
// read a map that none writes. Copy counts as a write only against other calls
// of Copy. A map must not be written while it is being iterated.
package tree

import "iter"

// A Map holds one value for each key, in key order.
//
// It is an interface to keep the build short: every package that can reach a generic
// struct through a field compiles all of its methods afresh.
type Map[K, V any] interface {
	// Copy returns an independent map with the same contents.
	Copy() Map[K, V]
	// Len is the number of keys.
	Len() int
	// Get returns the value of key, and whether there is one.
	Get(key K) (V, bool)
	// At returns the value of key, or the zero value.
	At(key K) V
	// Has reports whether key has a value.
	Has(key K) bool
	// Floor returns the greatest key at or below key, if there is one.
	Floor(key K) (floor K, value V, ok bool)

	// Set gives key a value.
	Set(key K, value V)
	// Delete removes key, if it is there.
	Delete(key K)
	// DeleteRange removes the keys from first to last, both included. It drops whole
	// subtrees without visiting them.
	DeleteRange(first, last K)

	// All yields every key and value, in rising order.
	All() iter.Seq2[K, V]
	// From yields the keys at or above key, in rising order.
	From(key K) iter.Seq2[K, V]
	// DownFrom yields the keys at or below key, in falling order.
	DownFrom(key K) iter.Seq2[K, V]
}
