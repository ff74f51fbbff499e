// Package state has keys and values that are committed with the events that changed them.
//
// They survive traps, new versions and restarts, which the module's own memory does not. When a
// filter fails on an event, the changes that it made for that event are undone. State is read-only
// in main, at shutdown, and for a stateless filter.
package state

import (
	"iter"

	"weir/internal/host"
	"weir/internal/undo"
)

// Get returns a key's value, and whether it has one.
func Get(key string) ([]byte, bool) { return host.Get(key) }

// Set sets a key. It fails if the state would be larger than the sandbox's max-state.
func Set(key string, value []byte) error {
	undo.Remember(key)
	return host.Set(key, value)
}

// Delete removes a key.
func Delete(key string) {
	undo.Remember(key)
	host.Delete(key)
}

// Scan yields the keys from start on, with their values, in byte order.
func Scan(start string) iter.Seq2[string, []byte] {
	return func(yield func(string, []byte) bool) {
		for from, limit := start, 4; ; limit = min(limit*4, 1024) {
			keys, values := host.Scan(from, limit)
			if len(keys) == 0 {
				return
			}
			for i, key := range keys {
				if !yield(key, values[i]) {
					return
				}
			}
			from = keys[len(keys)-1] + "\x00"
		}
	}
}
