// Package guest has the parts of the exports that all three worlds share.
package guest

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	_ "unsafe" // for linkname

	"weir"
	"weir/internal/abi"
	"weir/internal/module"
	types "weir/internal/wit/weir_plugin_types"
)

// The runtime does not call the main function of a library.
//
//go:linkname main main.main
func main()

// Configure runs main, which must register the module, and then returns what result gives.
func Configure[T any](options []byte, result func() (T, bool)) abi.Result[T, types.ConfigError] {
	defer abi.EndCall()
	err := start(options)
	value, registered := result()
	if err == nil && !registered {
		err = errors.New("the module's main function did not call Register")
	}
	if err == nil {
		return abi.Ok[T, types.ConfigError](value)
	}
	refusal := &module.KeyError{Message: err.Error()}
	errors.As(err, &refusal)
	return abi.Err[T](types.ConfigError{Key: refusal.Key, Message: module.Text(refusal.Message)})
}

func start(options []byte) error {
	module.Options = bytes.Clone(options)
	return module.Try(func() error {
		main()
		if !module.Configured {
			weir.Configure(&struct{}{})
		}
		return nil
	})
}

// Must ends the instance if a function fails, where the interface has no other way to say so.
func Must(call func() error) {
	if err := module.Try(call); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// Shutdown calls what was registered for a clean stop.
func Shutdown() {
	for _, stop := range module.OnShutdown {
		Must(func() error { stop(); return nil })
	}
}

// Lift copies the tag, which the module may keep.
func Lift(batch types.Batch) weir.Batch {
	return weir.Batch{Tag: strings.Clone(batch.Tag), Entries: batch.Entries}
}

// Lower takes an emitter's events.
func Lower(out *weir.Emitter) (batches []types.Batch) {
	for _, batch := range out.Take() {
		batches = append(batches, types.Batch(batch))
	}
	return batches
}
