// Package module holds what the three kinds of module share: their start, and their failures.
package module

import (
	"fmt"
	"runtime"
	"strings"
	"time"
	"unicode/utf8"
)

var (
	// Options is the msgpack map that the module is configured with.
	Options = []byte{0x80}
	// Configured is whether main has read the options.
	Configured bool
	// OnShutdown lists what to call at a clean stop.
	OnShutdown []func()
)

// KeyError is a fault in the value that Key leads to.
type KeyError struct {
	Key     []string
	Message string
}

func (e *KeyError) Error() string {
	return fmt.Sprintf("`%s`: %s", strings.Join(e.Key, "."), e.Message)
}

type fault string

func (f fault) Error() string { return string(f) }

// Fault panics with a message that explains itself.
func Fault(format string, arguments ...any) { panic(fault(fmt.Sprintf(format, arguments...))) }

// Text makes a string fit for the module interface, where anything but UTF-8 is a trap.
func Text(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}

// Milliseconds rounds up, to what the interface can carry.
func Milliseconds(span time.Duration) uint32 {
	return uint32((min(max(span, 0), (1<<32-1)*time.Millisecond) + time.Millisecond - 1) / time.Millisecond)
}

// Describe turns what recover returned into an error with the traceback. It must be called by the
// deferred function, while the frames are still there.
func Describe(recovered any) error {
	var text strings.Builder
	switch recovered := recovered.(type) {
	case *KeyError:
		return recovered
	case fault:
		text.WriteString(string(recovered))
	default:
		fmt.Fprintf(&text, "panic: %v", recovered)
	}
	var callers [32]uintptr
	frames := runtime.CallersFrames(callers[:runtime.Callers(1, callers[:])])
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		// The SDK's frames and the runtime's say nothing about the module.
		owner, _, _ := strings.Cut(strings.Replace(frame.Function, "/", ".", 1), ".")
		if owner != "weir" && owner != "runtime" && !strings.HasPrefix(frame.File, "<") && frame.File != "" {
			fmt.Fprintf(&text, "\n  at %s (%s:%d)", frame.Function, frame.File, frame.Line)
		}
	}
	return fault(text.String())
}

// Try calls a function, and returns its error or its panic.
func Try(call func() error) (err error) {
	defer func() {
		if recovered := recover(); recovered != nil {
			err = Describe(recovered)
		}
	}()
	return call()
}
