package weir

import (
	"bytes"
	"encoding/binary"
	"iter"
	"math"
)

// Value is a view of one value in an event, which is decoded only when it is read. The zero Value
// is [Missing].
//
// A Value is valid until the function that was given its event returns; [Value.Clone] makes one
// that lasts. The strings and slices that its methods return are copies, and can be kept.
type Value struct{ raw []byte }

// Kind returns its type.
func (v Value) Kind() Kind {
	if len(v.raw) == 0 {
		return Missing
	}
	return formats[v.raw[0]].kind
}

// Exists reports whether there is a value, even a null.
func (v Value) Exists() bool { return len(v.raw) > 0 }

// Clone returns a copy that outlives the event.
func (v Value) Clone() Value { return Value{bytes.Clone(v.raw)} }

// content is that of text, binary or an extension.
func (v Value) content() []byte { return v.raw[formats[v.raw[0]].head:] }

// Is reports whether it is this text.
func (v Value) Is(text string) bool { return v.Kind() == String && string(v.content()) == text }

// Str returns it if it is text.
func (v Value) Str() (string, bool) {
	if v.Kind() != String {
		return "", false
	}
	return string(v.content()), true
}

// Bytes returns it if it is binary or text.
func (v Value) Bytes() ([]byte, bool) {
	if kind := v.Kind(); kind != Binary && kind != String {
		return nil, false
	}
	return bytes.Clone(v.content()), true
}

// Bool returns it if it is a boolean.
func (v Value) Bool() (truth, ok bool) {
	ok = v.Kind() == Bool
	return ok && v.raw[0] == 0xc3, ok
}

// Int returns it if it is an integer that fits.
func (v Value) Int() (int64, bool) {
	if v.Kind() != Int {
		return 0, false
	}
	switch marker, rest := v.raw[0], v.raw[1:]; marker {
	case 0xcc:
		return int64(rest[0]), true
	case 0xcd:
		return int64(binary.BigEndian.Uint16(rest)), true
	case 0xce:
		return int64(binary.BigEndian.Uint32(rest)), true
	case 0xd0:
		return int64(int8(rest[0])), true
	case 0xd1:
		return int64(int16(binary.BigEndian.Uint16(rest))), true
	case 0xd2:
		return int64(int32(binary.BigEndian.Uint32(rest))), true
	case 0xcf, 0xd3:
		if number := int64(binary.BigEndian.Uint64(rest)); number >= 0 || marker == 0xd3 {
			return number, true
		}
		return 0, false
	default:
		return int64(int8(marker)), true
	}
}

// Uint returns it if it is an integer that is not negative.
func (v Value) Uint() (uint64, bool) {
	if v.Exists() && v.raw[0] == 0xcf {
		return binary.BigEndian.Uint64(v.raw[1:]), true
	}
	number, ok := v.Int()
	return uint64(max(number, 0)), ok && number >= 0
}

// Float returns it if it is any number.
func (v Value) Float() (float64, bool) {
	if v.Kind() == Float {
		if v.raw[0] == 0xca {
			return float64(math.Float32frombits(binary.BigEndian.Uint32(v.raw[1:]))), true
		}
		return math.Float64frombits(binary.BigEndian.Uint64(v.raw[1:])), true
	}
	if number, ok := v.Int(); ok {
		return float64(number), true
	}
	number, ok := v.Uint()
	return float64(number), ok
}

// open returns where a container's content starts, and its length, which is 0 for another kind.
func (v Value) open(kind Kind) (at, length int) {
	if v.Kind() == kind {
		_, at, length = token(v.raw, 0)
	}
	return at, length
}

// next returns the value at an offset, and moves past it.
func (v Value) next(at *int) Value {
	start := *at
	*at = skip(v.raw, start)
	return Value{v.raw[start:*at]}
}

// Len returns the number of an array's items or a map's fields, and 0 for anything else.
func (v Value) Len() int {
	_, items := v.open(Array)
	_, fields := v.open(Map)
	return items + fields
}

// Get returns a field of a map. It is [Missing] if this is not a map, so calls can be chained.
func (v Value) Get(key string) Value {
	at, length := v.open(Map)
	for range length {
		if name, value := v.next(&at), v.next(&at); name.Is(key) {
			return value
		}
	}
	return Value{}
}

// Fields yields a map's keys and values in order, and nothing for anything else.
func (v Value) Fields() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		at, length := v.open(Map)
		for range length {
			if !yield(string(v.next(&at).content()), v.next(&at)) {
				return
			}
		}
	}
}

// Items yields an array's indexes and items, and nothing for anything else.
func (v Value) Items() iter.Seq2[int, Value] {
	return func(yield func(int, Value) bool) {
		at, length := v.open(Array)
		for index := range length {
			if !yield(index, v.next(&at)) {
				return
			}
		}
	}
}

// Any returns it as nil, bool, int64, uint64 (above the range of int64), float64, string, []byte,
// []any or map[string]any. An extension stays a Value.
func (v Value) Any() any {
	switch v.Kind() {
	case Bool:
		return first(v.Bool())
	case Int:
		if number, ok := v.Int(); ok {
			return number
		}
		return first(v.Uint())
	case Float:
		return first(v.Float())
	case String:
		return first(v.Str())
	case Binary:
		return first(v.Bytes())
	case Extension:
		return v.Clone()
	case Array:
		items := make([]any, v.Len())
		for index, item := range v.Items() {
			items[index] = item.Any()
		}
		return items
	case Map:
		fields := make(map[string]any, v.Len())
		for key, value := range v.Fields() {
			fields[key] = value.Any()
		}
		return fields
	}
	return nil
}

func first[T any](value T, _ bool) T { return value }
