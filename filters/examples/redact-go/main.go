// Drops health checks, hides the last octet of the client's address, and adds a status class.
package main

import (
	"strconv"
	"strings"

	"weir"
	"weir/filter"
)

func main() { filter.Register(redact, filter.Stateless) }

func redact(e *weir.Event) error {
	if e.Get("path").Is("/healthz") {
		return filter.Drop
	}
	address := e.MustStr("remote_addr")
	dot := strings.LastIndexByte(address, '.')
	if dot < 0 {
		return filter.Reject("remote_addr is not an IPv4 address")
	}
	e.SetStr("remote_addr", address[:dot]+".0")
	e.SetStr("status_class", strconv.FormatInt(e.MustInt("status")/100, 10)+"xx")
	return nil
}
