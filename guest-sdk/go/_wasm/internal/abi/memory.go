// Package abi is what the generated bindings are built on: memory for the host, and WIT's types.
//
// A build lays the files of _wasm over the SDK, next to the bindings that it generates. Go's tools
// pass over this folder, so they work on the SDK without those bindings.
package abi

import (
	"runtime"
	"sync"
	"unsafe"
)

// What the host hands over is put outside Go's heap. An allocation there could start the collector,
// which reads the clock, and a call to the host from cabi_realloc is a trap.
var (
	block      unsafe.Pointer
	size, used uintptr
	started    bool
	borrowing  sync.Mutex
)

func init() { started = true }

//go:linkname sbrk runtime.sbrk
func sbrk(size uintptr) unsafe.Pointer

//go:wasmexport cabi_realloc
func realloc(old unsafe.Pointer, oldSize, align, newSize uintptr) unsafe.Pointer {
	if !started {
		// The WASI adapter's own memory, which it asks for while the runtime starts.
		return sbrk(newSize)
	}
	at := (used + align - 1) &^ (align - 1)
	if block == nil || at+newSize > size {
		// The old block is left behind, so all of them add up to less than twice the last.
		size, at = max(2*size, newSize+newSize/4, 512<<10), 0
		if block = sbrk(size); block == nil {
			// Nothing can be printed here. The host refuses an address that is out of bounds.
			return unsafe.Add(nil, -8)
		}
	}
	used = at + newSize
	copy(unsafe.Slice((*byte)(unsafe.Add(block, at)), newSize), unsafe.Slice((*byte)(old), oldSize))
	return unsafe.Add(block, at)
}

// EndCall frees the arguments of an export. They are not overwritten until the next one.
func EndCall() { used = 0 }

// Borrow frees the strings and lists that imports return during a function, which must copy them.
func Borrow(use func()) {
	borrowing.Lock()
	defer borrowing.Unlock()
	before, mark := block, used
	use()
	if used = mark; block != before {
		used = 0
	}
}

// Bytes views a string as bytes, which must not be changed.
func Bytes(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

// Allocate returns memory for the bindings' own use.
func Allocate(pinner *runtime.Pinner, size, _ uintptr) unsafe.Pointer {
	memory := unsafe.Pointer(&make([]uint64, size/8+1)[0])
	pinner.Pin(memory)
	return memory
}

// Unpin is called once an export's arguments have arrived. They need no pin here.
func Unpin() {}
