package weir

import (
	"encoding/binary"
)

// Batch is events that share a tag, as the module interface carries them.
type Batch struct {
	Tag     string
	Entries []byte
}

// Emitter gathers the events that a module passes on. The zero Emitter is ready for use.
type Emitter struct {
	data []byte
	// Where each batch that has not been taken starts in data.
	runs []run
}

type run struct {
	tag   string
	start int
}

// Emit passes on an event as it is now, and then those that were given to its [Event.Emit].
func (o *Emitter) Emit(e *Event) {
	o.add(e)
	if len(e.followers.runs) > 0 {
		o.EmitFollowers(e)
	}
}

// EmitFollowers passes on only the events that were given to an event's [Event.Emit].
func (o *Emitter) EmitFollowers(e *Event) {
	for i := range e.followers.runs {
		batch := e.followers.batch(i)
		o.open(batch.Tag)
		o.data = append(o.data, batch.Entries...)
	}
}

func (o *Emitter) open(tag string) {
	if len(o.runs) == 0 || o.runs[len(o.runs)-1].tag != tag {
		o.runs = append(o.runs, run{tag, len(o.data)})
	}
}

func (o *Emitter) add(e *Event) {
	o.open(e.tag)
	out := append(o.data, 0x92, 0xd7, 0, 0, 0, 0, 0, 0, 0, 0, 0)
	binary.LittleEndian.PutUint64(out[len(out)-8:], binary.LittleEndian.Uint64(e.time[:]))
	o.data = e.appendRecord(out)
}

func (o *Emitter) batch(index int) Batch {
	end := len(o.data)
	if index+1 < len(o.runs) {
		end = o.runs[index+1].start
	}
	return Batch{o.runs[index].tag, o.data[o.runs[index].start:end]}
}

// Take returns what was emitted since the last Take. It is valid until [Emitter.Reset].
func (o *Emitter) Take() []Batch {
	batches := make([]Batch, len(o.runs))
	for i := range batches {
		batches[i] = o.batch(i)
	}
	o.runs = o.runs[:0]
	return batches
}

// Reset forgets all events, and keeps the memory for the next ones.
func (o *Emitter) Reset() { o.data, o.runs = o.data[:0], o.runs[:0] }
