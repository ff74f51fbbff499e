package filter

import (
	"weir/internal/abi"
	"weir/internal/guest"
	"weir/internal/module"
	wit "weir/internal/wit/weir_plugin_filtering"
)

// exports is what the generated bindings call.
var exports world

type world struct{}

func (world) Configure(options []byte) abi.Result[wit.Traits, wit.ConfigError] {
	return guest.Configure(options, func() (traits wit.Traits, ok bool) {
		if registered == nil {
			return traits, false
		}
		if registered.every > 0 {
			traits.TickMilliseconds = abi.Some(module.Milliseconds(registered.every))
		}
		traits.Stateless = registered.stateless
		return traits, true
	})
}

func (world) Process(batches []wit.Batch) (reply wit.Reply) {
	defer abi.EndCall()
	d := registered
	d.out.Reset()
	guest.Must(func() error { d.prepare(); return nil })
	for index, batch := range batches {
		passed, refused := d.process(guest.Lift(batch))
		for _, out := range passed {
			var tag abi.Option[string]
			if out.Tag != batch.Tag {
				tag = abi.Some(out.Tag)
			}
			reply.Passed = append(reply.Passed, wit.Passed{Batch: uint32(index), Tag: tag, Entries: out.Entries})
		}
		for _, r := range refused {
			list := &reply.Failed
			if r.rejected {
				list = &reply.Rejected
			}
			*list = append(*list, wit.Refusal{Batch: uint32(index), Event: r.event, Reason: r.reason})
		}
	}
	guest.Must(d.finish)
	return reply
}

func (world) Tick(last bool) []wit.Batch {
	d := registered
	d.out.Reset()
	if d.tick != nil {
		guest.Must(func() error { return d.tick(&d.out, last) })
	}
	return guest.Lower(&d.out)
}

func (world) Shutdown() { guest.Shutdown() }
