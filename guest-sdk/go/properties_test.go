package weir

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"weir/internal/module"
)

// A sample is a value and one of its many encodings, written without the package's encoder.
type sample struct {
	value any
	raw   []byte
}

type generator struct{ *rand.Rand }

func forSeeds(t *testing.T, check func(g generator) error) {
	for seed := range uint64(500) {
		if err := check(generator{rand.New(rand.NewPCG(seed, 1))}); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func bigEndian(marker byte, number uint64, width int) []byte {
	out := []byte{marker}
	for width--; width >= 0; width-- {
		out = append(out, byte(number>>(8*width)))
	}
	return out
}

// header picks any form that can hold the length. The markers are for 1, 2 and 4 bytes; 0 is none.
func (g generator) header(length int, fix byte, fixes int, markers [3]byte) []byte {
	for {
		if step := g.IntN(4); step == 3 && length < fixes {
			return []byte{fix | byte(length)}
		} else if step < 3 && markers[step] != 0 && length < 1<<(8<<step) {
			return bigEndian(markers[step], uint64(length), 1<<step)
		}
	}
}

func (g generator) text(text string) []byte {
	return append(g.header(len(text), 0xa0, 32, [3]byte{0xd9, 0xda, 0xdb}), text...)
}

func (g generator) key() string {
	return strings.Repeat("k", []int{0, 0, 1, 30, 64}[g.IntN(5)]) + []string{"", "a", "b", "é"}[g.IntN(4)]
}

func (g generator) sample(depth int) sample {
	step := g.IntN(4)
	bits := g.Uint64() >> (64 - 8<<step)
	length := []int{0, 1, 15, 16, 31, 32, 255, 256, 3, 4, 5}[g.IntN(11)]
	if g.IntN(300) == 0 {
		length = 65535 + g.IntN(2)
	}
	switch g.IntN(9 + min(depth, 1)*2) {
	case 0:
		return []sample{{nil, []byte{0xc0}}, {false, []byte{0xc2}}, {true, []byte{0xc3}}}[g.IntN(3)]
	case 1:
		number := int64(g.IntN(160) - 32)
		return sample{number, []byte{byte(number)}}
	case 2:
		raw := bigEndian(0xcc+byte(step), bits, 1<<step)
		if bits > math.MaxInt64 {
			return sample{bits, raw}
		}
		return sample{int64(bits), raw}
	case 3:
		unused := 64 - 8<<step
		return sample{int64(bits<<unused) >> unused, bigEndian(0xd0+byte(step), bits, 1<<step)}
	case 4:
		number := float32(g.IntN(100)) / 4
		return sample{float64(number), bigEndian(0xca, uint64(math.Float32bits(number)), 4)}
	case 5:
		number := math.Ldexp(g.NormFloat64(), g.IntN(200)-100)
		return sample{number, bigEndian(0xcb, math.Float64bits(number), 8)}
	case 6:
		text := []string{"", "🌊\"\\\n\x00\x1f"}[g.IntN(2)] + strings.Repeat("x", length)
		return sample{text, g.text(text)}
	case 7:
		data := bytes.Repeat([]byte{0xff}, length)
		return sample{data, append(g.header(length, 0, 0, [3]byte{0xc4, 0xc5, 0xc6}), data...)}
	case 8:
		raw := append(g.header(length, 0, 0, [3]byte{0xc7, 0xc8, 0xc9}), make([]byte, 1+length)...)
		if power := g.IntN(10); power < 5 {
			raw = append([]byte{0xd4 + byte(power)}, make([]byte, 1+1<<power)...)
		}
		return sample{Value{raw}, raw}
	case 9:
		items := make([]any, length%18)
		raw := g.header(len(items), 0x90, 16, [3]byte{0, 0xdc, 0xdd})
		for i := range items {
			item := g.sample(depth - 1)
			items[i], raw = item.value, append(raw, item.raw...)
		}
		return sample{items, raw}
	}
	fields, raw := g.record(length%18, depth-1)
	values := map[string]any{}
	for _, f := range fields {
		values[f.key] = f.value
	}
	return sample{values, raw}
}

type pair struct {
	key string
	sample
}

func (g generator) record(count, depth int) (fields []pair, raw []byte) {
	raw = g.header(count, 0x80, 16, [3]byte{0, 0xde, 0xdf})
	for i := range count {
		f := pair{g.key(), g.sample(depth)}
		if slices.ContainsFunc(fields, func(other pair) bool { return other.key == f.key }) {
			f.key += strconv.Itoa(i)
		}
		fields, raw = append(fields, f), append(append(raw, g.text(f.key)...), f.raw...)
	}
	return fields, raw
}

func entry(record []byte) []byte {
	return append([]byte{0x92, 0xd7, 0, 0xff, 0, 0, 1, 0, 0, 0, 2}, record...)
}

func TestEveryEncodingIsReadAsItsValueAndWrittenBack(t *testing.T) {
	forSeeds(t, func(g generator) error {
		s := g.sample(2)
		if skip(s.raw, 0) != len(s.raw) || !reflect.DeepEqual(Value{s.raw}.Any(), s.value) {
			return fmt.Errorf("%x is misread", s.raw)
		}
		written := appendAny(nil, s.value, 0)
		if skip(written, 0) != len(written) || !reflect.DeepEqual(Value{written}.Any(), s.value) {
			return fmt.Errorf("%v is written as %x", s.value, written)
		}
		return nil
	})
}

func TestEditsActAsOnAListAndLeaveOtherFieldsTheirBytes(t *testing.T) {
	var e Event
	forSeeds(t, func(g generator) error {
		// 300 fields are more than the hints can count.
		model, raw := g.record([]int{0, 3, 15, 20, 300}[g.IntN(5)], 1)
		if rest := e.Load("tag", append(entry(raw), 1, 2)); len(rest) != 2 {
			return fmt.Errorf("%d bytes are left", len(rest))
		}
		for range g.IntN(40) {
			key := g.key()
			if len(model) > 0 && g.IntN(2) == 0 {
				key = model[g.IntN(len(model))].key
			}
			at := slices.IndexFunc(model, func(f pair) bool { return f.key == key })
			if s := g.sample(1); g.IntN(2) == 0 {
				e.Set(key, Value{s.raw})
				if at < 0 {
					model = append(model, pair{key, s})
				} else {
					model[at].sample = s
				}
			} else if e.Delete(key).Exists() != (at >= 0) {
				return fmt.Errorf("%q is not deleted", key)
			} else if at >= 0 {
				model = slices.Delete(model, at, at+1)
			}
		}
		var out Emitter
		var back Event
		out.Emit(&e)
		if rest := back.Load("tag", out.Take()[0].Entries); len(rest) > 0 || back.time != e.time || back.Len() != len(model) {
			return fmt.Errorf("the entry has the wrong shape")
		}
		i := 0
		for key, value := range back.Fields() {
			if key != model[i].key || !bytes.Equal(value.raw, model[i].raw) || !bytes.Equal(e.Get(key).raw, value.raw) {
				return fmt.Errorf("field %d, %q, is wrong", i, key)
			}
			i++
		}
		return nil
	})
}

func TestJSONIsValidAndKeepsTextAndNumbers(t *testing.T) {
	forSeeds(t, func(g generator) error {
		s := g.sample(2)
		text := Value{s.raw}.AppendJSON(nil)
		same := json.Valid(text)
		switch s.value.(type) {
		case string, int64, uint64, float64:
			back := reflect.New(reflect.TypeOf(s.value))
			same = json.Unmarshal(text, back.Interface()) == nil && back.Elem().Interface() == s.value
		}
		if _, isFloat := s.value.(float64); !same || isFloat && !bytes.ContainsAny(text, ".e") {
			return fmt.Errorf("%v is written as %s", s.value, text)
		}
		return nil
	})
}

func TestStringsAndClonesOutliveTheEntries(t *testing.T) {
	var e Event
	entries := entry([]byte("\x81\xa4host\xa3web"))
	e.Load("tag", entries)
	host, clone, value := e.MustStr("host"), e.Clone(), e.Get("host").Clone()
	clear(entries)
	if host != "web" || clone.String() != `{"host":"web"}` || !value.Is("web") {
		t.Fatal(host, clone, value)
	}
}

func TestReadingEditingAndEmittingAllocateNothing(t *testing.T) {
	var e Event
	var out Emitter
	entries := entry([]byte("\x82\xa4host\xa3web\xa1n\x07"))
	allocations := testing.AllocsPerRun(1000, func() {
		out.Reset()
		e.Load("tag", entries)
		e.SetStr("name", e.MustStr("host")+".example")
		e.SetInt("n", e.MustInt("n")+1000)
		out.Emit(&e)
	})
	if allocations > 0 {
		t.Fatal(allocations)
	}
}

func TestAStructIsWrittenAndReadByItsKeys(t *testing.T) {
	type origin struct{ HTTPHost string }
	type request struct {
		origin
		UserID uint64 `weir:"user"`
		At     time.Time
		Tags   []string
		Note   *string `weir:",omitempty"`
	}
	given := request{origin{"web"}, math.MaxUint64, time.Unix(1, 5).UTC(), []string{"a"}, nil}
	e := NewEvent("tag", given.At)
	e.Merge(given)
	var back request
	want := `{"http_host":"web","user":18446744073709551615,"at":"1970-01-01T00:00:01.000000005Z","tags":["a"]}`
	if err := e.Decode(&back); err != nil || e.String() != want || !reflect.DeepEqual(back, given) {
		t.Fatal(err, e, back)
	}
	var narrow struct{ User int32 }
	if err := e.Decode(&narrow); fmt.Sprint(err) != "`user`: 18446744073709551615 is outside the range of int32" {
		t.Fatal(err)
	}
}

func TestWhatNoEventCanHoldFailsWithAReasonAndChangesNothing(t *testing.T) {
	cycle := []any{nil}
	cycle[0] = cycle
	e := NewEvent("tag", time.Unix(0, 0))
	e.SetInt("n", 1)
	for words, call := range map[string]func(){
		"not UTF-8":         func() { e.SetStr("a", "é"[:1]) },
		"control":           func() { e.SetTag("a\u0085") },
		"1970":              func() { e.SetTime(time.Time{}) },
		"holds itself":      func() { e.Set("a", cycle) },
		"hold a func":       func() { e.Set("a", t.Name) },
		"not a map":         func() { e.SetAt([]string{"n", "b"}, 1) },
		"integer, not text": func() { e.MustStr("n") },
	} {
		err := module.Try(func() error { call(); return nil })
		if !strings.Contains(fmt.Sprint(err), words) || e.String() != `{"n":1}` {
			t.Error(words, err, e)
		}
	}
}
