// Package weir is the Go SDK for weir's modules: events, options, the log and counters.
//
// A module is a main package. Its main function runs once for each instance: it reads any options
// with [Configure], calls Register of weir/filter, weir/output or weir/source, and returns.
// Standard output and error go to the module's log.
//
// The SDK also builds for the machine that you work on, so `go vet` and `go test` need no setup.
// There, state is kept in memory, the log is standard error, and there is no network.
package weir

import (
	"fmt"

	"weir/internal/host"
	"weir/internal/module"
)

// Level is how much a line of the log matters.
type Level uint8

// The levels of the log.
const (
	Debug Level = iota
	Info
	Warn
	Error
)

// Logf adds a line to the module's log, which is limited in rate and size.
func Logf(level Level, format string, arguments ...any) {
	host.Log(uint8(min(level, Error)), module.Text(fmt.Sprintf(format, arguments...)))
}

// Count adds to a counter. A name is up to 64 letters, digits and underscores.
func Count(name string, amount uint64) { host.Count(module.Text(name), amount) }

// Gauge sets a gauge, which is named as a counter is.
func Gauge(name string, value float64) { host.Gauge(module.Text(name), value) }

// NodeInfo describes the machine that the module runs on.
type NodeInfo struct {
	Name     string
	Address  string // its first IP address other than loopback
	TimeZone string // an IANA name, or else an offset such as +09:00
}

// Node describes the machine that the module runs on.
func Node() NodeInfo {
	name, address, zone := host.Node()
	return NodeInfo{name, address, zone}
}

// OnShutdown has a function called at a clean stop. State is read-only by then.
func OnShutdown(stop func()) { module.OnShutdown = append(module.OnShutdown, stop) }
