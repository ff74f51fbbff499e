// The output of the conformance suite.
package main

import (
	"errors"
	"fmt"

	"weir"
	"weir/output"
)

var (
	options struct {
		Label string `weir:",required"`
	}
	retried bool
)

func main() {
	weir.Configure(&options)
	output.Register(deliver)
}

func deliver(events *output.Events) error {
	for index, e := range events.All() {
		if action := e.Get("do"); action.Is("refuse") {
			events.Refuse(index, "not wanted")
		} else if action.Is("retry") && !retried {
			retried = true
			return errors.New("not yet")
		} else {
			fmt.Println(options.Label, e.Tag(), e.MustStr("message"))
		}
	}
	return nil
}
