// Package host stands in for weir outside the sandbox. A build replaces this file with the one in
// _wasm.
package host

import (
	"bytes"
	"log"
	"maps"
	"slices"
	"sync"
)

var (
	lock  sync.Mutex
	state = map[string][]byte{}
)

func Node() (name, address, zone string) { return "localhost", "127.0.0.1", "UTC" }
func Log(_ uint8, message string)        { log.Print(message) }
func Count(string, uint64)               {}
func Gauge(string, float64)              {}

func Get(key string) ([]byte, bool) {
	lock.Lock()
	defer lock.Unlock()
	value, found := state[key]
	return bytes.Clone(value), found
}

func Set(key string, value []byte) error {
	lock.Lock()
	defer lock.Unlock()
	state[key] = bytes.Clone(value)
	return nil
}

func Delete(key string) {
	lock.Lock()
	defer lock.Unlock()
	delete(state, key)
}

func Scan(start string, limit int) (keys []string, values [][]byte) {
	lock.Lock()
	defer lock.Unlock()
	for _, key := range slices.Sorted(maps.Keys(state)) {
		if key >= start && len(keys) < limit {
			keys, values = append(keys, key), append(values, bytes.Clone(state[key]))
		}
	}
	return keys, values
}
