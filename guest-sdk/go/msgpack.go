package weir

import (
	"encoding/binary"
	"math"
)

// Only weir and this package's encoder make the msgpack that is read here, so it is known to be
// well formed.

// Kind is the type of a [Value].
type Kind uint8

// The kinds of value. Missing is that of a field which is not there.
const (
	Missing Kind = iota
	Nil
	Bool
	Int
	Float
	String
	Binary
	Extension
	Array
	Map
)

// String names the kind as a message would: "an integer".
func (k Kind) String() string {
	return [...]string{"missing", "null", "a boolean", "an integer", "a float", "text", "binary",
		"an extension", "an array", "a map"}[k]
}

// A format is what a token's first byte says.
type format struct {
	kind Kind
	// The bytes up to the content of a string or a container, or those of a whole scalar.
	head uint8
	// How many bytes after the first hold a length. With none, it is in length.
	width  uint8
	length uint8
}

var formats [256]format

// sizes has the size of each whole value that its first byte gives away, and 0 for the others.
var sizes [256]uint8

func init() {
	for n := range uint8(128) {
		formats[n] = format{kind: Int, head: 1}
	}
	for n := range uint8(32) {
		formats[0xe0+n] = format{kind: Int, head: 1}
		formats[0xa0+n] = format{kind: String, head: 1, length: n}
	}
	for n := range uint8(16) {
		formats[0x80+n] = format{kind: Map, head: 1, length: n}
		formats[0x90+n] = format{kind: Array, head: 1, length: n}
	}
	for n := range uint8(5) {
		formats[0xd4+n] = format{kind: Extension, head: 2, length: 1 << n}
	}
	for n := range uint8(4) {
		formats[0xcc+n] = format{kind: Int, head: 1 + 1<<n}
		formats[0xd0+n] = formats[0xcc+n]
	}
	for n := range uint8(3) {
		formats[0xc4+n] = format{kind: Binary, head: 1 + 1<<n, width: 1 << n}
		formats[0xc7+n] = format{kind: Extension, head: 2 + 1<<n, width: 1 << n}
		formats[0xd9+n] = format{kind: String, head: 1 + 1<<n, width: 1 << n}
	}
	for n := range uint8(2) {
		formats[0xc2+n] = format{kind: Bool, head: 1}
		formats[0xca+n] = format{kind: Float, head: 1 + 4<<n}
		formats[0xdc+n] = format{kind: Array, head: 1 + 2<<n, width: 2 << n}
		formats[0xde+n] = format{kind: Map, head: 1 + 2<<n, width: 2 << n}
	}
	formats[0xc0] = format{kind: Nil, head: 1}
	for marker, f := range formats {
		if f.width == 0 && f.kind < Array {
			sizes[marker] = f.head + f.length
		}
	}
}

// token reads the token at an offset. It returns the offset of its content, and the length of that:
// in bytes, items or fields.
func token(data []byte, at int) (kind Kind, content, length int) {
	f := &formats[data[at]]
	switch f.width {
	case 0:
		length = int(f.length)
	case 1:
		length = int(data[at+1])
	case 2:
		length = int(binary.BigEndian.Uint16(data[at+1:]))
	default:
		length = int(binary.BigEndian.Uint32(data[at+1:]))
	}
	return f.kind, at + int(f.head), length
}

// skip returns the offset after the value at an offset.
func skip(data []byte, at int) int {
	for left := 1; left > 0; left-- {
		kind, content, length := token(data, at)
		switch at = content; kind {
		case Array:
			left += length
		case Map:
			left += 2 * length
		default:
			at += length
		}
	}
	return at
}

// appendSized writes a marker for a two-byte length, or the one after it for four bytes.
func appendSized(out []byte, marker byte, length int) []byte {
	if length <= math.MaxUint16 {
		return binary.BigEndian.AppendUint16(append(out, marker), uint16(length))
	}
	return binary.BigEndian.AppendUint32(append(out, marker+1), uint32(length))
}

func appendMapHeader(out []byte, length int) []byte {
	if length < 16 {
		return append(out, 0x80|byte(length))
	}
	return appendSized(out, 0xde, length)
}

func appendArrayHeader(out []byte, length int) []byte {
	if length < 16 {
		return append(out, 0x90|byte(length))
	}
	return appendSized(out, 0xdc, length)
}

// appendString panics unless the text is UTF-8, which weir would refuse a whole reply for.
func appendString(out []byte, text string) []byte {
	if len(text) < 32 {
		// In WebAssembly a call costs more than this loop.
		out = append(out, 0xa0|byte(len(text)))
		out = append(out, text...)
		var all byte
		for i := range len(text) {
			all |= text[i]
		}
		if all >= 0x80 {
			checkText(text)
		}
		return out
	}
	checkText(text)
	if len(text) <= math.MaxUint8 {
		return append(append(out, 0xd9, byte(len(text))), text...)
	}
	return append(appendSized(out, 0xda, len(text)), text...)
}

func appendBinary(out, data []byte) []byte {
	if len(data) <= math.MaxUint8 {
		return append(append(out, 0xc4, byte(len(data))), data...)
	}
	return append(appendSized(out, 0xc5, len(data)), data...)
}

func appendUint(out []byte, number uint64) []byte {
	switch {
	case number <= math.MaxInt8:
		return append(out, byte(number))
	case number <= math.MaxUint8:
		return append(out, 0xcc, byte(number))
	case number <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(out, 0xcd), uint16(number))
	case number <= math.MaxUint32:
		return binary.BigEndian.AppendUint32(append(out, 0xce), uint32(number))
	}
	return binary.BigEndian.AppendUint64(append(out, 0xcf), number)
}

func appendInt(out []byte, number int64) []byte {
	switch {
	case number >= 0:
		return appendUint(out, uint64(number))
	case number >= -32:
		return append(out, byte(number))
	case number >= math.MinInt8:
		return append(out, 0xd0, byte(number))
	case number >= math.MinInt16:
		return binary.BigEndian.AppendUint16(append(out, 0xd1), uint16(number))
	case number >= math.MinInt32:
		return binary.BigEndian.AppendUint32(append(out, 0xd2), uint32(number))
	}
	return binary.BigEndian.AppendUint64(append(out, 0xd3), uint64(number))
}

func appendFloat(out []byte, number float64) []byte {
	return binary.BigEndian.AppendUint64(append(out, 0xcb), math.Float64bits(number))
}

func appendBool(out []byte, truth bool) []byte {
	if truth {
		return append(out, 0xc3)
	}
	return append(out, 0xc2)
}
