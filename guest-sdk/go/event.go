package weir

import (
	"encoding/binary"
	"iter"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
	"unsafe"

	"weir/internal/module"
)

// Event is a tag, a time and a record. It is a lazy view: a field is decoded when it is read, and
// those that are left alone are copied as bytes.
//
// The Event that a module is given is reused for the next one; [Event.Clone] makes one that lasts.
// A method that is given something that no event can hold panics, which fails that event alone.
type Event struct {
	tag string
	// Seconds and nanoseconds, as they are encoded.
	time [8]byte
	// A field is a span of one of these: the entries that the event came in, or what edits wrote.
	data   [2][]byte
	fields []field
	// For each hash of a key, one more than an index that no such field comes before; 0 if none.
	hints     [64]uint8
	followers Emitter
	// The unused end of a block that short strings are cut from.
	spare []byte
}

// A field is a key's header, its text and the value, side by side.
type field struct{ start, key, value, end, side uint32 }

const (
	original = 0
	edited   = 1
	// An entry starts with three fixed bytes, and then the time.
	entryHeader = 11
)

// NewEvent returns an event with no fields.
func NewEvent(tag string, at time.Time) *Event {
	e := new(Event)
	e.SetTag(tag)
	e.SetTime(at)
	return e
}

// Blank returns an event with this one's tag and time, and no fields.
func (e *Event) Blank() *Event { return &Event{tag: e.tag, time: e.time} }

// Clone returns an event with this one's tag, time and fields, which can be kept.
func (e *Event) Clone() *Event {
	clone := e.Blank()
	clone.index(e.appendRecord(nil), 0)
	return clone
}

// Load makes it a view of the first of a [Batch]'s entries, and returns the others.
func (e *Event) Load(tag string, entries []byte) []byte {
	e.tag = tag
	binary.LittleEndian.PutUint64(e.time[:], binary.LittleEndian.Uint64(entries[3:]))
	e.data[edited] = e.data[edited][:0]
	e.followers.Reset()
	return entries[e.index(entries, entryHeader):]
}

func hash(length int, last byte) uint8 { return uint8(length*11+int(last)) & 63 }

func hashOf(key string) uint8 {
	if key == "" {
		return 0
	}
	return hash(len(key), key[len(key)-1])
}

// index takes its fields from the map at an offset, and returns the offset after that.
func (e *Event) index(data []byte, at int) int {
	_, at, count := token(data, at)
	if cap(e.fields) < count {
		e.fields = make([]field, count, count+count/4+4)
	}
	fields := e.fields[:count]
	e.data[original], e.fields, e.hints = data, fields, [64]uint8{}
	for i := range fields {
		key, length := at+1, int(data[at])-0xa0
		if length >= 32 {
			_, key, length = token(data, at)
		}
		value := key + length
		marker := data[value]
		end := value + int(sizes[marker])
		if marker == 0xd9 {
			end += 2 + int(data[value+1])
		} else if end == value {
			end = skip(data, value)
		}
		f := &fields[i]
		f.start, f.key, f.value, f.end, f.side = uint32(at), uint32(key), uint32(value), uint32(end), original
		var slot uint8
		if length > 0 {
			slot = hash(length, data[value-1])
		}
		e.hint(slot, i)
		at = end
	}
	return at
}

func (e *Event) hint(slot uint8, index int) {
	if e.hints[slot&63] == 0 {
		e.hints[slot&63] = uint8(min(index+1, math.MaxUint8))
	}
}

func (e *Event) key(f *field) []byte  { return e.data[f.side&1][f.key:f.value] }
func (e *Event) value(f *field) Value { return Value{e.data[f.side&1][f.value:f.end]} }

// find returns a field's index, or -1.
func (e *Event) find(key string) int {
	if hint := int(e.hints[hashOf(key)]); hint > 0 {
		for i := hint - 1; i < len(e.fields); i++ {
			if f := &e.fields[i]; int(f.value-f.key) == len(key) && string(e.key(f)) == key {
				return i
			}
		}
	}
	return -1
}

// Tag returns what it is routed by.
func (e *Event) Tag() string { return e.tag }

// SetTag gives it another tag: at most 1,024 bytes, with no control characters.
func (e *Event) SetTag(tag string) {
	if len(tag) > 1024 || !utf8.ValidString(tag) || strings.ContainsFunc(tag, unicode.IsControl) {
		module.Fault("a tag is at most 1,024 bytes of UTF-8, with no control characters")
	}
	e.tag = tag
}

// Time returns when it happened, in UTC.
func (e *Event) Time() time.Time {
	seconds, nanos := binary.BigEndian.Uint32(e.time[:]), binary.BigEndian.Uint32(e.time[4:])
	return time.Unix(int64(seconds), int64(nanos)).UTC()
}

// SetTime changes its time, to one from 1970 to 2106. No field changes with it.
func (e *Event) SetTime(at time.Time) {
	if at.Unix() < 0 || at.Unix() > math.MaxUint32 {
		module.Fault("an event's time is from 1970 to 2106, not %v", at)
	}
	binary.BigEndian.PutUint32(e.time[:], uint32(at.Unix()))
	binary.BigEndian.PutUint32(e.time[4:], uint32(at.Nanosecond()))
}

// Len returns the number of its fields.
func (e *Event) Len() int { return len(e.fields) }

// Fields yields the keys and values that it has now, in order. The loop may change the event.
func (e *Event) Fields() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		for _, f := range slices.Clone(e.fields) {
			if !yield(e.keep(e.key(&f)), e.value(&f)) {
				return
			}
		}
	}
}

// Record returns all the fields that it has now, as a map.
func (e *Event) Record() Value { return Value{e.appendRecord(nil)} }

// Get returns a field's value, which is [Missing] if there is no such field.
func (e *Event) Get(key string) Value {
	if at := e.find(key); at >= 0 {
		return e.value(&e.fields[at])
	}
	return Value{}
}

// Has reports whether it has this field.
func (e *Event) Has(key string) bool { return e.find(key) >= 0 }

// keep copies text out of the event. Short strings share a block, so few of them cost an
// allocation, and one that the module holds on to pins little.
func (e *Event) keep(text []byte) string {
	if len(text) == 0 || len(text) > 128 {
		return string(text)
	}
	if len(e.spare) < len(text) {
		e.spare = make([]byte, 512)
	}
	kept := unsafe.String(&e.spare[0], copy(e.spare, text))
	e.spare = e.spare[len(text):]
	return kept
}

// Str returns a field if it is text.
func (e *Event) Str(key string) (string, bool) {
	if value := e.Get(key); value.Kind() == String {
		return e.keep(value.content()), true
	}
	return "", false
}

// Int returns a field if it is an integer that fits.
func (e *Event) Int(key string) (int64, bool) { return e.Get(key).Int() }

// Float returns a field if it is any number.
func (e *Event) Float(key string) (float64, bool) { return e.Get(key).Float() }

// Bool returns a field if it is a boolean.
func (e *Event) Bool(key string) (truth, ok bool) { return e.Get(key).Bool() }

// MustStr returns a field's text, or fails the event with a reason that says what is there instead.
func (e *Event) MustStr(key string) string {
	value := e.Get(key)
	if value.Kind() != String {
		lacks(key, value, "text")
	}
	return e.keep(value.content())
}

// MustInt is [Event.MustStr] for an integer.
func (e *Event) MustInt(key string) int64 {
	value := e.Get(key)
	number, ok := value.Int()
	if !ok {
		lacks(key, value, "an integer")
	}
	return number
}

// MustFloat is [Event.MustStr] for any number.
func (e *Event) MustFloat(key string) float64 {
	value := e.Get(key)
	number, ok := value.Float()
	if !ok {
		lacks(key, value, "a number")
	}
	return number
}

func lacks(key string, value Value, wanted string) {
	// The copy keeps the callers' keys off the heap.
	switch key := strings.Clone(key); {
	case !value.Exists():
		module.Fault("the event has no field `%s`", key)
	case value.Kind().String() == wanted:
		module.Fault("`%s` is too large for an int64", key)
	default:
		module.Fault("`%s` is %v, not %s", key, value.Kind(), wanted)
	}
}

func checkText(text string) {
	if !utf8.ValidString(text) {
		module.Fault("a string is not UTF-8: cut it between characters, or set it as []byte")
	}
}

// begin returns the edits so far, followed by a key.
func (e *Event) begin(key string) []byte { return appendString(e.data[edited], key) }

// finish takes what begin returned, now followed by a value, as that key's field.
func (e *Event) finish(key string, data []byte) {
	start := len(e.data[edited])
	text := uint32(start) + uint32(formats[data[start]].head)
	e.data[edited] = data
	at := e.find(key)
	if at < 0 {
		at = len(e.fields)
		e.hint(hashOf(key), at)
		e.fields = append(e.fields, field{})
	}
	f := &e.fields[at]
	f.start, f.key, f.value, f.end, f.side = uint32(start), text, text+uint32(len(key)), uint32(len(data)), edited
}

// Set sets a field. One that exists keeps its place, and a new one comes last.
//
// The value may be nil, a boolean, a number, a string, []byte, a [Value] (copied as it is), an
// *Event (as a map, in its order), an encoding.TextMarshaler such as time.Time, or a pointer,
// slice, string-keyed map or struct of those. A map's keys are sorted. See [Value.Decode] for the
// keys of a struct.
func (e *Event) Set(key string, value any) { e.finish(key, appendAny(e.begin(key), value, 0)) }

// SetStr is [Event.Set] for text, and allocates nothing.
func (e *Event) SetStr(key, text string) { e.finish(key, appendString(e.begin(key), text)) }

// SetInt is [Event.Set] for an integer, and allocates nothing.
func (e *Event) SetInt(key string, number int64) { e.finish(key, appendInt(e.begin(key), number)) }

// SetFloat is [Event.Set] for a float, and allocates nothing.
func (e *Event) SetFloat(key string, number float64) {
	e.finish(key, appendFloat(e.begin(key), number))
}

// Merge sets each field of a struct or a map, and leaves the others alone.
func (e *Event) Merge(fields any) {
	record := Value{appendAny(nil, fields, 0)}
	if record.Kind() != Map {
		module.Fault("cannot merge %v into an event", record.Kind())
	}
	for key, value := range record.Fields() {
		e.Set(key, value)
	}
}

// Delete removes a field, and returns its value.
func (e *Event) Delete(key string) Value {
	at := e.find(key)
	if at < 0 {
		return Value{}
	}
	value := e.value(&e.fields[at])
	e.fields = slices.Delete(e.fields, at, at+1)
	for slot, hint := range e.hints {
		if int(hint) > at+1 {
			e.hints[slot]--
		}
	}
	return value
}

// inner returns a map's fields as an event that can be edited.
func inner(value Value) *Event {
	e := new(Event)
	if value.Exists() {
		e.index(value.raw, 0)
	}
	return e
}

// SetAt sets a nested field, and makes the maps on the way to it.
func (e *Event) SetAt(path []string, value any) {
	if len(path) > 1 {
		parent := e.Get(path[0])
		if parent.Exists() && parent.Kind() != Map {
			lacks(path[0], parent, "a map")
		}
		fields := inner(parent)
		fields.SetAt(path[1:], value)
		value = fields
	}
	e.Set(path[0], value)
}

// DeleteAt removes a nested field, and returns its value.
func (e *Event) DeleteAt(path []string) Value {
	if len(path) == 1 {
		return e.Delete(path[0])
	}
	parent := e.Get(path[0])
	if parent.Kind() != Map {
		return Value{}
	}
	fields := inner(parent)
	value := fields.DeleteAt(path[1:])
	if value.Exists() {
		e.Set(path[0], fields)
	}
	return value
}

// Emit passes on another event, as it is now, after this one, also if this one is dropped. Nothing
// is passed on if this one fails or is rejected.
func (e *Event) Emit(other *Event) {
	if other == e {
		e.followers.add(e)
	} else {
		e.followers.Emit(other)
	}
}

// appendRecord copies fields that are still neighbours in one go.
func (e *Event) appendRecord(out []byte) []byte {
	fields := e.fields
	out = appendMapHeader(out, len(fields))
	var side, start, end uint32
	for i := range fields {
		f := &fields[i]
		if f.start != end || f.side != side {
			if start < end {
				out = append(out, e.data[side&1][start:end]...)
			}
			side, start = f.side, f.start
		}
		end = f.end
	}
	return append(out, e.data[side&1][start:end]...)
}
