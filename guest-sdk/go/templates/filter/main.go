// A weir filter. `weir test .` runs it on the events in samples.
package main

import (
	"strconv"

	"weir"
	"weir/filter"
)

func main() { filter.Register(classify, filter.Stateless) }

func classify(e *weir.Event) error {
	if e.Get("path").Is("/healthz") {
		return filter.Drop
	}
	e.SetStr("status_class", strconv.FormatInt(e.MustInt("status")/100, 10)+"xx")
	return nil
}
