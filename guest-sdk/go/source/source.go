// Package source makes a main package a source.
package source

import (
	"bytes"
	"time"

	"weir"
)

// Func emits the events that are there now, and returns how long to wait before the next poll.
// After an error or a panic its events are discarded, and a new instance starts from the last
// position.
type Func func(out *weir.Emitter) (delay time.Duration, err error)

var (
	registered Func
	position   []byte
	moved      bool
)

// Register sets the module's source. Call it from main.
func Register(poll Func) { registered = poll }

// Position returns the last one that was set, also before a restart. It is nil at the first start.
func Position() []byte { return bytes.Clone(position) }

// SetPosition sets what weir commits with the events of this poll: up to 64 KiB.
func SetPosition(to []byte) { position, moved = append([]byte{}, to...), true }
