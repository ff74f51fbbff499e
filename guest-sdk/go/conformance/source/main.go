// The source of the conformance suite.
package main

import (
	"strconv"
	"time"

	"weir"
	"weir/source"
)

var options struct {
	Limit int `weir:",required"`
}

func main() {
	weir.Configure(&options)
	source.Register(poll)
}

func poll(out *weir.Emitter) (time.Duration, error) {
	n, _ := strconv.Atoi(string(source.Position()))
	if n >= options.Limit {
		return 100 * time.Millisecond, nil
	}
	e := weir.NewEvent("counted", time.Now())
	e.Set("n", n+1)
	out.Emit(e)
	source.SetPosition([]byte(strconv.Itoa(n + 1)))
	return time.Millisecond, nil
}
