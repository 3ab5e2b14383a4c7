// Package tree provides ordered maps that are copied in constant time.
//
// A copy shares its nodes with the original until either is written, so values
// must be replaced and never changed in place. Any number of goroutines may
// read a map that none writes. Copy counts as a write only against other calls
// of Copy. A map must not be written while it is being iterated.
package tree

import (
	"iter"

	"github.com/tidwall/btree"
)

// degree keeps nodes small, since each write after a copy duplicates a path of them.
const degree = 16

// A Map holds one value for each key, in key order.
type Map[K, V any] struct {
	tree *btree.BTreeG[entry[K, V]]
}

type entry[K, V any] struct {
	value V // first, since an empty last field would be padded
	key   K
}

// NewMap returns an empty map that orders its keys by compare.
func NewMap[K, V any](compare func(a, b K) int) Map[K, V] {
	less := func(a, b entry[K, V]) bool { return compare(a.key, b.key) < 0 }
	return Map[K, V]{btree.NewBTreeGOptions(less, btree.Options{Degree: degree, NoLocks: true})}
}

// Copy returns an independent map with the same contents.
func (m Map[K, V]) Copy() Map[K, V] { return Map[K, V]{m.tree.Copy()} }

// Len is the number of keys.
func (m Map[K, V]) Len() int { return m.tree.Len() }

// Get returns the value of key, and whether there is one.
func (m Map[K, V]) Get(key K) (V, bool) {
	e, ok := m.tree.Get(entry[K, V]{key: key})
	return e.value, ok
}

// At returns the value of key, or the zero value.
func (m Map[K, V]) At(key K) V {
	value, _ := m.Get(key)
	return value
}

// Has reports whether key has a value.
func (m Map[K, V]) Has(key K) bool {
	_, ok := m.Get(key)
	return ok
}

// Set gives key a value.
func (m Map[K, V]) Set(key K, value V) { m.tree.Set(entry[K, V]{key: key, value: value}) }

// Delete removes key, if it is there.
func (m Map[K, V]) Delete(key K) { m.tree.Delete(entry[K, V]{key: key}) }

// All yields every key and value, in rising order.
func (m Map[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		m.tree.Scan(func(e entry[K, V]) bool { return yield(e.key, e.value) })
	}
}

// From yields the keys at or above key, in rising order.
func (m Map[K, V]) From(key K) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		m.tree.Ascend(entry[K, V]{key: key}, func(e entry[K, V]) bool { return yield(e.key, e.value) })
	}
}

// DownFrom yields the keys at or below key, in falling order.
func (m Map[K, V]) DownFrom(key K) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		m.tree.Descend(entry[K, V]{key: key}, func(e entry[K, V]) bool { return yield(e.key, e.value) })
	}
}

// Floor returns the greatest key at or below key, if there is one.
func (m Map[K, V]) Floor(key K) (floor K, value V, ok bool) {
	for k, v := range m.DownFrom(key) {
		return k, v, true
	}
	return floor, value, false
}

// DeleteRange removes the keys from first to last, both included. It drops whole
// subtrees without visiting them.
func (m Map[K, V]) DeleteRange(first, last K) {
	m.tree.DeleteRange(entry[K, V]{key: first}, entry[K, V]{key: last}, &btree.DeleteRangeOptions{NoReturn: true, MaxInclusive: true})
}
