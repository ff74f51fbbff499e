// A filter that uses what the conformance suite does not.
package main

import (
	"os"
	"time"

	"weir"
	"weir/filter"
	"weir/state"
)

var (
	options struct {
		Words   []string
		MaxSize weir.Size
		Wait    time.Duration
	}
	seen int
)

func main() {
	weir.Configure(&options)
	filter.Register(obey)
}

func obey(e *weir.Event) error {
	seen++
	switch action, _ := e.Delete("do").Str(); action {
	case "options":
		e.Set("words", options.Words)
		e.Set("size", options.MaxSize)
		e.Set("wait", options.Wait.Milliseconds())
	case "nest":
		e.SetAt([]string{"a", "b", "c"}, e.DeleteAt([]string{"a", "old"}))
	case "twin":
		twin := e.Clone()
		twin.SetTag("twin")
		e.Emit(twin)
		e.SetInt("n", e.MustInt("n")+1)
	case "cut":
		e.SetStr("cut", "é"[:1])
	case "store":
		return state.Set(e.MustStr("key"), []byte("v"))
	case "scan":
		count := 0
		for range state.Scan("k") {
			count++
		}
		e.Set("count", count)
		e.Set("zone", weir.Node().TimeZone)
	case "outside":
		// That is a turn of Go's scheduler in the middle of a call.
		time.Sleep(time.Millisecond)
		word, err := os.ReadFile("data/word")
		e.SetStr("file", string(word))
		e.SetStr("site", os.Getenv("SITE"))
		return err
	case "seen":
		e.Set("seen", seen)
	case "crash":
		crash(nil)
	}
	return nil
}

func crash(number *int) { *number = 1 }
