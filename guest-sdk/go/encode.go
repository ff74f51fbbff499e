package weir

import (
	"encoding"
	"reflect"
	"slices"
	"strings"
	"unicode"

	"weir/internal/module"
)

// The deepest nesting that a configuration can allow. It also ends a cycle of pointers.
const deepest = 1000

func appendAny(out []byte, value any, depth int) []byte {
	if depth > deepest {
		module.Fault("a value is nested too deeply, or holds itself")
	}
	v := reflect.ValueOf(value)
	if value == nil || v.Kind() == reflect.Pointer && v.IsNil() {
		return append(out, 0xc0)
	}
	switch value := value.(type) {
	case Value:
		if !value.Exists() {
			return append(out, 0xc0)
		}
		return append(out, value.raw...)
	case *Event:
		return value.appendRecord(out)
	case encoding.TextMarshaler:
		text, err := value.MarshalText()
		if err != nil {
			module.Fault("cannot write a %T: %v", value, err)
		}
		return appendString(out, string(text))
	}
	switch kind := v.Kind(); {
	case kind == reflect.String:
		return appendString(out, v.String())
	case kind == reflect.Bool:
		return appendBool(out, v.Bool())
	case v.CanInt():
		return appendInt(out, v.Int())
	case v.CanUint():
		return appendUint(out, v.Uint())
	case v.CanFloat():
		return appendFloat(out, v.Float())
	case kind == reflect.Pointer:
		return appendAny(out, v.Elem().Interface(), depth+1)
	case isBytes(v.Type()):
		return appendBinary(out, v.Bytes())
	case kind == reflect.Slice || kind == reflect.Array:
		out = appendArrayHeader(out, v.Len())
		for i := range v.Len() {
			out = appendAny(out, v.Index(i).Interface(), depth+1)
		}
	case kind == reflect.Map && v.Type().Key().Kind() == reflect.String:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return strings.Compare(a.String(), b.String()) })
		out = appendMapHeader(out, len(keys))
		for _, key := range keys {
			out = appendAny(appendString(out, key.String()), v.MapIndex(key).Interface(), depth+1)
		}
	case kind == reflect.Struct:
		var fields Event
		for _, m := range members(v.Type(), '_') {
			if member := v.FieldByIndex(m.index); !m.omitEmpty || !member.IsZero() {
				fields.finish(m.key, appendAny(fields.begin(m.key), member.Interface(), depth+1))
			}
		}
		return fields.appendRecord(out)
	default:
		module.Fault("an event cannot hold a %T", value)
	}
	return out
}

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

// A member is a struct's field, as a map has it.
type member struct {
	key                 string
	index               []int
	required, omitEmpty bool
}

// members lists a struct's exported fields, with those of embedded structs in their place.
func members(t reflect.Type, separator rune) (all []member) {
	for i := range t.NumField() {
		f := t.Field(i)
		tag := strings.Split(f.Tag.Get("weir"), ",")
		key := tag[0]
		if key == "" && f.Anonymous && f.Type.Kind() == reflect.Struct {
			for _, m := range members(f.Type, separator) {
				m.index = append([]int{i}, m.index...)
				all = append(all, m)
			}
		} else if f.IsExported() && key != "-" {
			if key == "" {
				key = spell(f.Name, separator)
			}
			all = append(all, member{key, f.Index, slices.Contains(tag[1:], "required"), slices.Contains(tag[1:], "omitempty")})
		}
	}
	return all
}

// spell turns HTTPStatusCode into http_status_code.
func spell(name string, separator rune) string {
	var key []rune
	letters := []rune(name)
	for i, letter := range letters {
		endsAcronym := i+1 < len(letters) && unicode.IsLower(letters[i+1])
		if i > 0 && unicode.IsUpper(letter) && (!unicode.IsUpper(letters[i-1]) || endsAcronym) {
			key = append(key, separator)
		}
		key = append(key, unicode.ToLower(letter))
	}
	return string(key)
}
