// A weir source, which counts. It goes on from its position after a restart.
package main

import (
	"strconv"
	"time"

	"weir"
	"weir/source"
)

func main() { source.Register(poll) }

func poll(out *weir.Emitter) (time.Duration, error) {
	count, _ := strconv.Atoi(string(source.Position()))
	e := weir.NewEvent("example.count", time.Now())
	e.Set("count", count+1)
	out.Emit(e)
	source.SetPosition([]byte(strconv.Itoa(count + 1)))
	return time.Second, nil
}
