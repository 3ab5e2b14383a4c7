package ui

import "sync"

// cacheSize is more than the number of pages that one person keeps open.
const cacheSize = 16

// A cache keeps a few values that would be costly to find again at each refresh. It
// may forget them at any time.
type cache[K comparable, V any] struct {
	mu     sync.Mutex
	values map[K]V
}

func (c *cache[K, V]) get(key K) V {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.values[key]
}

func (c *cache[K, V]) put(key K, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, known := c.values[key]; c.values == nil || !known && len(c.values) == cacheSize {
		c.values = map[K]V{}
	}
	c.values[key] = value
}
