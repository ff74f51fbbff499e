// The filter of the conformance suite. The field `do` chooses what it does.
package main

import (
	"fmt"
	"strconv"
	"time"

	"weir"
	"weir/filter"
	"weir/state"
)

var (
	options struct {
		Label string `weir:",required"`
		Tick  time.Duration
	}
	seen  int64
	armed bool
)

func main() {
	weir.Configure(&options)
	filter.Register(obey, filter.Tick(options.Tick, tick))
}

func obey(e *weir.Event) error {
	seen++
	switch action, _ := e.Str("do"); action {
	case "drop":
		return filter.Drop
	case "reject":
		return filter.Reject("not wanted")
	case "label":
		e.Set("label", options.Label)
	case "edit":
		e.Delete("gone")
		e.Set("status", "changed")
	case "split":
		for _, item := range e.Get("items").Items() {
			part := e.Blank()
			part.Set("item", item)
			e.Emit(part)
		}
		return filter.Drop
	case "retag":
		e.SetTag("new." + e.Tag())
	case "time":
		e.Set("seconds", e.Time().Unix())
		e.Set("nanoseconds", e.Time().Nanosecond())
		e.SetTime(e.Time().Add(time.Second + time.Nanosecond))
	case "big":
		e.SetInt("next", e.MustInt("n")+1)
	case "state":
		text, _ := state.Get("total")
		total, _ := strconv.Atoi(string(text))
		e.Set("total", total+1)
		return state.Set("total", []byte(strconv.Itoa(total+1)))
	case "fail":
		if err := state.Set("total", []byte("999")); err != nil {
			return err
		}
		e.Set("label", "spoiled")
		panic("boom")
	case "global":
		e.SetInt("seen", seen)
	case "log":
		weir.Logf(weir.Warn, "logged")
		fmt.Println("printed")
		weir.Count("greetings", 2)
		weir.Gauge("level", 1.5)
	case "arm":
		armed = true
		return filter.Drop
	}
	return nil
}

func tick(out *weir.Emitter, last bool) error {
	if armed {
		armed = false
		e := weir.NewEvent("ticked", time.Now())
		e.Set("last", last)
		out.Emit(e)
	}
	return nil
}
