package weir

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"weir/internal/module"
)

// Decode stores it in what a pointer points to: a boolean, number, string, []byte, Value, any,
// encoding.TextUnmarshaler such as time.Time, time.Duration (from text such as "10s"), or a
// pointer, slice, string-keyed map or struct of those. A null changes nothing.
//
// A struct's field RemoteAddr has the key remote_addr. A tag gives it another, makes it required,
// or has [Event.Set] leave it out when it is zero: `weir:"addr,required,omitempty"`.
func (v Value) Decode(target any) error { return decoder{}.into(v, target) }

// Decode is [Value.Decode] for the whole record. It is much slower than reading single fields.
func (e *Event) Decode(target any) error { return e.Record().Decode(target) }

// Configure stores the module's options in the struct that a pointer points to, whose values are
// the defaults. Call it from main, which it ends if an option is unknown or wrong; weir then shows
// that option's line. A module that does not call it takes no options.
//
// It works as [Value.Decode] does, except that a field MaxSize is the option max-size, and a slice
// also takes a lone value.
func Configure(options any) {
	module.Configured = true
	if err := (decoder{options: true}).into(Value{module.Options}, options); err != nil {
		panic(err)
	}
}

// RefuseOption ends main, and has weir show the option's line with a message.
func RefuseOption(key, format string, arguments ...any) {
	panic(&module.KeyError{Key: []string{key}, Message: fmt.Sprintf(format, arguments...)})
}

type decoder struct{ options bool }

func (d decoder) into(v Value, target any) error {
	pointer := reflect.ValueOf(target)
	if pointer.Kind() != reflect.Pointer || pointer.IsNil() {
		return fmt.Errorf("cannot decode into a %T: a pointer is needed", target)
	}
	return d.decode(v, pointer.Elem())
}

// inside gives an error the key that the faulty value is under.
func inside(key string, err error) error {
	if nested, ok := err.(*module.KeyError); ok {
		return &module.KeyError{Key: append([]string{key}, nested.Key...), Message: nested.Message}
	}
	return &module.KeyError{Key: []string{key}, Message: err.Error()}
}

func (d decoder) decode(v Value, target reflect.Value) error {
	needs := func(ok bool, wanted string) error {
		if ok {
			return nil
		}
		return fmt.Errorf("%s is needed here, not %v", wanted, v.Kind())
	}
	if value, ok := target.Addr().Interface().(*Value); ok {
		*value = v.Clone()
		return nil
	} else if v.Kind() <= Nil {
		return nil
	}
	switch special := target.Addr().Interface().(type) {
	case *any:
		*special = v.Any()
		return nil
	case *time.Duration:
		var err error
		*special, err = parseDuration(first(v.Str()))
		return err
	case *Size:
		if count, ok := v.Uint(); ok {
			*special = Size(count)
			return nil
		}
		return special.parse(first(v.Str()))
	case encoding.TextUnmarshaler:
		if v.Kind() != String {
			return needs(false, "text")
		}
		return special.UnmarshalText(first(v.Bytes()))
	}
	switch kind, t := target.Kind(), target.Type(); {
	case kind == reflect.String:
		target.SetString(first(v.Str()))
		return needs(v.Kind() == String, "text")
	case kind == reflect.Bool:
		target.SetBool(first(v.Bool()))
		return needs(v.Kind() == Bool, "a boolean")
	case target.CanInt() || target.CanUint():
		if number, ok := v.Int(); ok && target.CanInt() && !target.OverflowInt(number) {
			target.SetInt(number)
		} else if number, ok := v.Uint(); ok && target.CanUint() && !target.OverflowUint(number) {
			target.SetUint(number)
		} else if v.Kind() == Int {
			return fmt.Errorf("%v is outside the range of %v", v, kind)
		}
		return needs(v.Kind() == Int, "an integer")
	case target.CanFloat():
		number, ok := v.Float()
		target.SetFloat(number)
		return needs(ok, "a number")
	case kind == reflect.Pointer:
		target.Set(reflect.New(t.Elem()))
		return d.decode(v, target.Elem())
	case isBytes(t):
		data, ok := v.Bytes()
		target.SetBytes(data)
		return needs(ok, "binary or text")
	case kind == reflect.Slice:
		if v.Kind() != Array && !d.options {
			return needs(false, "an array")
		}
		target.SetZero()
		return d.items(v, target)
	case kind == reflect.Struct || kind == reflect.Map && t.Key().Kind() == reflect.String:
		if v.Kind() != Map {
			return needs(false, "a map")
		} else if kind == reflect.Struct {
			return d.members(v, target)
		}
		target.Set(reflect.MakeMap(t))
		for key, value := range v.Fields() {
			item := reflect.New(t.Elem()).Elem()
			if err := d.decode(value, item); err != nil {
				return inside(key, err)
			}
			target.SetMapIndex(reflect.ValueOf(key).Convert(t.Key()), item)
		}
		return nil
	}
	return fmt.Errorf("cannot decode into a %v", target.Type())
}

// items appends to a slice. An option may be written `a 1 2`, or `a 1` and `a 2`, or both ways.
func (d decoder) items(v Value, slice reflect.Value) error {
	t := slice.Type().Elem()
	add := func(v Value, slice reflect.Value) error {
		slice.Set(reflect.Append(slice, reflect.Zero(t)))
		return d.decode(v, slice.Index(slice.Len()-1))
	}
	if v.Kind() != Array {
		return add(v, slice)
	}
	if d.options && t.Kind() != reflect.Slice {
		add = d.items
	}
	for index, item := range v.Items() {
		if err := add(item, slice); err != nil {
			return inside(strconv.Itoa(index), err)
		}
	}
	return nil
}

func (d decoder) members(v Value, target reflect.Value) error {
	separator := '_'
	if d.options {
		separator = '-'
	}
	all := members(target.Type(), separator)
	var keys []string
	for _, m := range all {
		keys = append(keys, m.key)
	}
	for key, value := range v.Fields() {
		if at := slices.Index(keys, key); at >= 0 {
			if err := d.decode(value, target.FieldByIndex(all[at].index)); err != nil {
				return inside(key, err)
			}
		} else if d.options && len(keys) == 0 {
			return inside(key, fmt.Errorf("unknown option `%s`: none is taken here", key))
		} else if d.options {
			return inside(key, fmt.Errorf("unknown option `%s`: the choices are %s", key, strings.Join(keys, ", ")))
		}
	}
	for _, m := range all {
		if m.required && v.Get(m.key).Kind() <= Nil {
			return inside(m.key, fmt.Errorf("`%s` is needed here", m.key))
		}
	}
	return nil
}

// parseDuration adds days to what time.ParseDuration reads, and takes nothing negative.
func parseDuration(text string) (time.Duration, error) {
	wrong := errors.New(`a duration is needed here, such as "10s"`)
	var whole time.Duration
	if days, rest, found := strings.Cut(text, "d"); found {
		count, err := strconv.ParseUint(days, 10, 16)
		if err != nil {
			return 0, wrong
		}
		whole, text = time.Duration(count)*24*time.Hour, "0s"+rest
	}
	rest, err := time.ParseDuration(text)
	if err != nil || whole+rest < 0 {
		return 0, wrong
	}
	return whole + rest, nil
}

// Size is an option that is a number of bytes, such as 512, "10kB" or "64MiB".
type Size uint64

func (s *Size) parse(text string) error {
	digits := strings.TrimRight(text, "BKkMGTi ")
	units := map[string]float64{"": 1, "B": 1, "KB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12,
		"KIB": 1 << 10, "MIB": 1 << 20, "GIB": 1 << 30, "TIB": 1 << 40}
	unit, known := units[strings.ToUpper(strings.TrimSpace(text[len(digits):]))]
	count, err := strconv.ParseFloat(digits, 64)
	if !known || err != nil || !(count >= 0 && count*unit < 1<<63) {
		return errors.New(`a size is needed here, such as "64MiB"`)
	}
	*s = Size(count * unit)
	return nil
}
