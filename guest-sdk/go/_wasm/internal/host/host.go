// Package host calls weir's imports.
package host

import (
	"bytes"
	"errors"
	"strings"

	"weir/internal/abi"
	host "weir/internal/wit/weir_plugin_host"
	state "weir/internal/wit/weir_plugin_state"
)

func Node() (name, address, zone string) {
	abi.Borrow(func() {
		node := host.Node()
		name, address, zone = strings.Clone(node.Name), strings.Clone(node.Address), strings.Clone(node.TimeZone)
	})
	return name, address, zone
}

func Log(level uint8, message string)  { host.Log(level, message) }
func Count(name string, amount uint64) { host.Count(name, amount) }
func Gauge(name string, value float64) { host.Gauge(name, value) }
func Delete(key string)                { state.Delete(abi.Bytes(key)) }

func Get(key string) (value []byte, found bool) {
	abi.Borrow(func() {
		got := state.Get(abi.Bytes(key))
		value, found = bytes.Clone(got.Value), got.Case == abi.OptionSome
	})
	return value, found
}

func Set(key string, value []byte) (err error) {
	abi.Borrow(func() {
		if result := state.Set(abi.Bytes(key), value); result.Failed {
			err = errors.New(strings.Clone(result.Failure))
		}
	})
	return err
}

func Scan(start string, limit int) (keys []string, values [][]byte) {
	abi.Borrow(func() {
		for _, pair := range state.Scan(abi.Bytes(start), uint32(limit)) {
			keys, values = append(keys, string(pair.F0)), append(values, bytes.Clone(pair.F1))
		}
	})
	return keys, values
}
