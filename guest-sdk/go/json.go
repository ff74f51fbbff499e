package weir

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"
)

// AppendJSON appends its record as weir's own outputs write JSON, with no newline.
func (e *Event) AppendJSON(out []byte) []byte {
	out = append(out, '{')
	for i := range e.fields {
		if i > 0 {
			out = append(out, ',')
		}
		out = append(appendQuoted(out, e.key(&e.fields[i])), ':')
		out = e.value(&e.fields[i]).AppendJSON(out)
	}
	return append(out, '}')
}

// MarshalJSON returns its record.
func (e *Event) MarshalJSON() ([]byte, error) { return e.AppendJSON(nil), nil }

// String returns its record as JSON.
func (e *Event) String() string { return string(e.AppendJSON(nil)) }

// MarshalJSON returns what [Value.AppendJSON] writes.
func (v Value) MarshalJSON() ([]byte, error) { return v.AppendJSON(nil), nil }

// String returns it as JSON, so text is in quotes. [Value.Str] returns the text itself.
func (v Value) String() string { return string(v.AppendJSON(nil)) }

// AppendJSON appends it as JSON. A float that is not finite becomes null. Binary becomes a string:
// its text if it is UTF-8, and base64 otherwise.
func (v Value) AppendJSON(out []byte) []byte {
	if !v.Exists() {
		return append(out, "null"...)
	}
	out, _ = v.appendJSONAt(out, 0)
	return out
}

// appendJSONAt also returns the offset after the value, so that nesting is read only once.
func (v Value) appendJSONAt(out []byte, start int) ([]byte, int) {
	kind, at, length := token(v.raw, start)
	if kind == Array || kind == Map {
		brackets := [...]string{"[]", "{}"}[kind-Array]
		out = append(out, brackets[0])
		for i := range length {
			if i > 0 {
				out = append(out, ',')
			}
			if kind == Map {
				out, at = v.appendJSONAt(out, at)
				out = append(out, ':')
			}
			out, at = v.appendJSONAt(out, at)
		}
		return append(out, brackets[1]), at
	}
	end := at + length
	switch scalar, content := (Value{v.raw[start:end]}), v.raw[at:end]; {
	case kind == String || kind == Binary && utf8.Valid(content):
		return appendQuoted(out, content), end
	case kind == Binary:
		return append(base64.StdEncoding.AppendEncode(append(out, '"'), content), '"'), end
	case kind == Extension:
		data := base64.StdEncoding.EncodeToString(content)
		return fmt.Appendf(out, `{"type":%d,"data":"%s"}`, int8(v.raw[at-1]), data), end
	case kind == Bool:
		return strconv.AppendBool(out, first(scalar.Bool())), end
	case kind == Int:
		if number, ok := scalar.Int(); ok {
			return strconv.AppendInt(out, number, 10), end
		}
		return strconv.AppendUint(out, first(scalar.Uint()), 10), end
	case kind == Float:
		return appendJSONFloat(out, first(scalar.Float())), end
	}
	return append(out, "null"...), end
}

func appendJSONFloat(out []byte, number float64) []byte {
	size, start := math.Abs(number), len(out)
	if !(size <= math.MaxFloat64) {
		return append(out, "null"...)
	} else if size != 0 && (size < 1e-5 || size >= 1e16) {
		return strconv.AppendFloat(out, number, 'e', -1, 64)
	}
	if out = strconv.AppendFloat(out, number, 'f', -1, 64); bytes.IndexByte(out[start:], '.') < 0 {
		out = append(out, ".0"...)
	}
	return out
}

func appendQuoted(out, text []byte) []byte {
	out = append(out, '"')
	plain := 0
	for i, c := range text {
		if c >= 0x20 && c != '"' && c != '\\' {
			continue
		}
		out, plain = append(out, text[plain:i]...), i+1
		if short := bytes.IndexByte([]byte("\"\\\b\f\n\r\t"), c); short >= 0 {
			out = append(out, '\\', `"\bfnrt`[short])
		} else {
			out = fmt.Appendf(out, `\u%04x`, c)
		}
	}
	return append(append(out, text[plain:]...), '"')
}
