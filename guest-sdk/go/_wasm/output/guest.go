package output

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"weir/internal/abi"
	"weir/internal/guest"
	"weir/internal/module"
	wit "weir/internal/wit/weir_plugin_delivering"
)

// exports is what the generated bindings call.
var exports world

type world struct{}

func (world) Configure(options []byte) abi.Result[abi.Unit, wit.ConfigError] {
	return guest.Configure(options, func() (abi.Unit, bool) { return abi.Unit{}, registered != nil })
}

func (world) Deliver(batches []wit.Batch) wit.Outcome {
	defer abi.EndCall()
	var events Events
	for _, batch := range batches {
		events.batches = append(events.batches, guest.Lift(batch))
	}
	if err := module.Try(func() error { return registered(&events) }); err != nil {
		retry := wit.Retry{Reason: module.Text(fmt.Sprint(err))}
		if wait := (delayed{}); errors.As(err, &wait) {
			retry.AfterMilliseconds = abi.Some(module.Milliseconds(wait.delay))
		}
		return wit.MakeOutcomeRetry(retry)
	} else if len(events.refused) == 0 {
		return wit.MakeOutcomeDelivered()
	}
	var refused []wit.Refusal
	for _, index := range slices.Sorted(maps.Keys(events.refused)) {
		batch, event := events.locate(index)
		reason := module.Text(events.refused[index])
		refused = append(refused, wit.Refusal{Batch: uint32(batch), Event: uint32(event), Reason: reason})
	}
	return wit.MakeOutcomeRefused(refused)
}

func (world) Shutdown() { guest.Shutdown() }
