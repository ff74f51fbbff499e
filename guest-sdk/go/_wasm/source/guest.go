package source

import (
	"weir"
	"weir/internal/abi"
	"weir/internal/guest"
	"weir/internal/module"
	wit "weir/internal/wit/weir_plugin_polling"
)

// exports is what the generated bindings call.
var exports world

type world struct{ out weir.Emitter }

func (*world) Configure(options []byte, last abi.Option[[]byte]) abi.Result[abi.Unit, wit.ConfigError] {
	if last.Case == abi.OptionSome {
		position = append([]byte{}, last.Value...)
	}
	return guest.Configure(options, func() (abi.Unit, bool) { return abi.Unit{}, registered != nil })
}

func (w *world) Poll() abi.Result[wit.Polled, string] {
	w.out.Reset()
	var polled wit.Polled
	err := module.Try(func() error {
		delay, err := registered(&w.out)
		polled.DelayMilliseconds = module.Milliseconds(delay)
		return err
	})
	if err != nil {
		return abi.Err[wit.Polled](module.Text(err.Error()))
	}
	if moved {
		polled.Position, moved = abi.Some(position), false
	}
	polled.Batches = guest.Lower(&w.out)
	return abi.Ok[wit.Polled, string](polled)
}

func (*world) Shutdown() { guest.Shutdown() }
