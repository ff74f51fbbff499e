// Sends numbered events with fluent-logger-golang: HOST PORT COUNT.
package main

import (
	"log"
	"os"
	"strconv"
	"time"

	"github.com/fluent/fluent-logger-golang/fluent"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	port, count := must(strconv.Atoi(os.Args[2])), must(strconv.Atoi(os.Args[3]))
	for name, config := range map[string]fluent.Config{
		"seconds":      {},
		"seconds-json": {MarshalAsJSON: true},
		"nanos":        {SubSecondPrecision: true, RequestAck: true},
		"nanos-async":  {SubSecondPrecision: true, RequestAck: true, Async: true},
	} {
		config.FluentHost, config.FluentPort, config.TagPrefix = os.Args[1], port, "app"
		logger := must(fluent.New(config))
		for n := range count {
			more := []any{1.5, nil, map[string]any{"ok": true}}
			record := map[string]any{"n": n, "text": "café", "more": more}
			must(n, logger.PostWithTime(name, time.Unix(1772600767, 5e8), record))
		}
		must(name, logger.Close())
	}
}
