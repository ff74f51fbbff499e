// A weir output. Package weir/network reaches an HTTP origin or a socket that the sandbox grants.
package main

import (
	"bufio"
	"fmt"
	"os"

	"weir/output"
)

func main() { output.Register(deliver) }

func deliver(events *output.Events) error {
	out := bufio.NewWriter(os.Stdout)
	for index, e := range events.All() {
		if message, ok := e.Str("message"); ok {
			fmt.Fprintln(out, e.Tag(), message)
		} else {
			events.Refuse(index, "the event has no message")
		}
	}
	// After an error, weir offers the events again.
	return out.Flush()
}
