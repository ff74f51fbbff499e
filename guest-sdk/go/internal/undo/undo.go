// Package undo takes back the changes to state of an event that fails. weir itself discards only
// those of a whole call.
package undo

import (
	"slices"

	"weir/internal/host"
)

type earlier struct {
	key     string
	value   []byte
	existed bool
}

var (
	// Recording is set while a filter has an event.
	Recording bool
	changes   []earlier
)

// Remember notes the value of a key that is about to change.
func Remember(key string) {
	if Recording {
		value, existed := host.Get(key)
		changes = append(changes, earlier{key, value, existed})
	}
}

// Keep lets the changes so far stand.
func Keep() {
	if len(changes) > 0 {
		changes = nil
	}
}

// Revert takes back the changes since the last Keep.
func Revert() {
	for _, change := range slices.Backward(changes) {
		if change.existed {
			// It fitted before. It is refused only where the change was refused too.
			_ = host.Set(change.key, change.value)
		} else {
			host.Delete(change.key)
		}
	}
	Keep()
}
