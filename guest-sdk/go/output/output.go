// Package output makes a main package an output.
package output

import (
	"iter"
	"slices"
	"time"

	"weir"
)

// Func delivers a group of events. With nil, all that it has not refused are safe at their
// destination. After an error or a panic, weir offers the whole group again.
type Func func(events *Events) error

var registered Func

// Register sets the module's output. Call it from main.
func Register(deliver Func) { registered = deliver }

// Events is the group of events that one call delivers.
type Events struct {
	batches []weir.Batch
	// The index of the first event of each batch that All has reached, and how many it has yielded.
	firsts  []int
	seen    int
	refused map[int]string
}

// All yields each event with its index. The event is reused for the next one.
func (s *Events) All() iter.Seq2[int, *weir.Event] {
	return func(yield func(int, *weir.Event) bool) {
		var e weir.Event
		index := 0
		for number, batch := range s.batches {
			if number == len(s.firsts) {
				s.firsts = append(s.firsts, index)
			}
			for rest := batch.Entries; len(rest) > 0; index++ {
				rest = e.Load(batch.Tag, rest)
				s.seen = max(s.seen, index+1)
				if !yield(index, &e) {
					return
				}
			}
		}
	}
}

// Refuse makes the event that [Events.All] gave this index a dead letter: it will never be taken.
func (s *Events) Refuse(index int, reason string) {
	if index < 0 || index >= s.seen {
		panic("output: no event has had this index")
	}
	if s.refused == nil {
		s.refused = map[int]string{}
	}
	s.refused[index] = reason
}

// locate returns the batch of an index, and the index within that.
func (s *Events) locate(index int) (batch, event int) {
	after, _ := slices.BinarySearch(s.firsts, index+1)
	return after - 1, index - s.firsts[after-1]
}

type delayed struct {
	error
	delay time.Duration
}

func (d delayed) Unwrap() error { return d.error }

// RetryAfter returns an error that has weir wait this long, in place of its own back-off.
func RetryAfter(delay time.Duration, cause error) error { return delayed{cause, delay} }
