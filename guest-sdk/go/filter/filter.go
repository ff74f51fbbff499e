// Package filter makes a main package a filter.
//
//	func main() { filter.Register(classify, filter.Stateless) }
//
//	func classify(e *weir.Event) error {
//		if e.Get("path").Is("/healthz") {
//			return filter.Drop
//		}
//		e.Set("failed", e.MustInt("status") >= 500)
//		return nil
//	}
package filter

import (
	"errors"
	"time"

	"weir"
	"weir/internal/module"
	"weir/internal/undo"
)

// Func filters one event. With nil the event goes on, with its changes. With [Drop] or [Reject] it
// does not. Any other error, or a panic, makes it a dead letter and undoes its changes to state.
type Func func(e *weir.Event) error

// Drop is what a filter returns to drop an event on purpose.
var Drop = errors.New("the event is dropped")

type rejection string

func (r rejection) Error() string { return string(r) }

// Reject returns an error that makes an event a dead letter on purpose, as it was before the filter.
func Reject(reason string) error { return rejection(reason) }

// Option is something more that a filter does or promises.
type Option func(*driver)

// Stateless promises that no event depends on an earlier one, so weir may run several instances.
var Stateless Option = func(d *driver) { d.stateless = true }

// Tick has a function called at an interval, of 10 ms at least, to emit events as time passes; an
// interval of 0 is never. With last, no more input will come, and it is called until it emits
// nothing. After an error its events and changes to state are discarded, and so is the instance.
func Tick(every time.Duration, tick func(out *weir.Emitter, last bool) error) Option {
	return func(d *driver) { d.every, d.tick = every, tick }
}

// Prepare has a function called before each group of events, for work that they can share.
func Prepare(prepare func()) Option { return func(d *driver) { d.prepare = prepare } }

// Finish has a function called after each group of events, to save in one go what they have
// changed. After an error, the group is run again one event at a time.
func Finish(finish func() error) Option { return func(d *driver) { d.finish = finish } }

// Register sets the module's filter. Call it from main.
func Register(filter Func, options ...Option) {
	registered = &driver{filter: filter, prepare: func() {}, finish: func() error { return nil }}
	for _, option := range options {
		option(registered)
	}
}

var registered *driver

type driver struct {
	filter    Func
	stateless bool
	every     time.Duration
	tick      func(*weir.Emitter, bool) error
	prepare   func()
	finish    func() error

	event weir.Event
	out   weir.Emitter
	// The entries that are still to come, and the index of the current one.
	rest  []byte
	index uint32
}

type refusal struct {
	event    uint32
	rejected bool
	reason   string
}

// process filters one batch. What is passed on is valid until out is reset.
func (d *driver) process(batch weir.Batch) (passed []weir.Batch, refused []refusal) {
	undo.Recording = true
	for d.rest, d.index = batch.Entries, 0; len(d.rest) > 0; d.index++ {
		err := module.Try(func() error { return d.run(batch.Tag) })
		if err == nil {
			break
		}
		rejected := errors.As(err, new(rejection))
		if rejected {
			undo.Keep()
		} else {
			undo.Revert()
		}
		refused = append(refused, refusal{d.index, rejected, module.Text(err.Error())})
	}
	undo.Recording = false
	return d.out.Take(), refused
}

// run goes on until an event is refused, so that those which pass share one deferred recover.
func (d *driver) run(tag string) error {
	e := &d.event
	for ; len(d.rest) > 0; d.index++ {
		d.rest = e.Load(tag, d.rest)
		if err := d.filter(e); err == nil {
			d.out.Emit(e)
		} else if err == Drop || errors.Is(err, Drop) {
			d.out.EmitFollowers(e)
		} else {
			return err
		}
		undo.Keep()
	}
	return nil
}
