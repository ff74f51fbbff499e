package abi

// The generator fixes the names in this file.

type Unit struct{}

type Tuple2[A, B any] struct {
	F0 A
	F1 B
}

type Tuple4[A, B, C, D any] struct {
	F0 A
	F1 B
	F2 C
	F3 D
}

type Tuple8[A, B, C, D, E, F, G, H any] struct {
	F0 A
	F1 B
	F2 C
	F3 D
	F4 E
	F5 F
	F6 G
	F7 H
}

const (
	OptionNone, OptionSome = 0, 1
	ResultOk, ResultErr    = 0, 1
)

type Option[T any] struct {
	Case  uint8
	Value T
}

func None[T any]() Option[T]        { return Option[T]{} }
func Some[T any](value T) Option[T] { return Option[T]{OptionSome, value} }
func (o Option[T]) Tag() uint8      { return o.Case }
func (o Option[T]) Some() T         { return o.Value }

type Result[T, E any] struct {
	Failed  bool
	Value   T
	Failure E
}

func Ok[T, E any](value T) Result[T, E]    { return Result[T, E]{Value: value} }
func Err[T, E any](failure E) Result[T, E] { return Result[T, E]{Failed: true, Failure: failure} }
func (r Result[T, E]) Ok() T               { return r.Value }
func (r Result[T, E]) Err() E              { return r.Failure }

func (r Result[T, E]) Tag() uint8 {
	if r.Failed {
		return ResultErr
	}
	return ResultOk
}

// Handle is a resource's number, which is 0 once it is dropped or given away.
type Handle int32

func MakeHandle(number int32) *Handle { return (*Handle)(&number) }
func (h *Handle) Set(number int32)    { *h = Handle(number) }
func (h *Handle) Use() int32          { return int32(*h) }
func (h *Handle) Take() int32         { return h.TakeOrNil() }

func (h *Handle) TakeOrNil() (number int32) {
	number, *h = int32(*h), 0
	return number
}
