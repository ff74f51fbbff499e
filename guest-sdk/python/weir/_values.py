"""Values to and from the JSON of wit/text.wit."""

import json
import math
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from . import _wit

SMALLEST, LARGEST = -(2**63), 2**64 - 1

to_json = json.JSONEncoder(check_circular=False, separators=(",", ":")).encode


class Extension(NamedTuple):
    """A msgpack extension value."""

    type: int
    data: bytes


@cache
def marker() -> str:
    return str(_wit.text.marker())


def parse(text: str) -> Any:
    value = json.loads(text)
    return _unmark(value, marker()) if marker() in text else value


def _unmark(value: Any, mark: str) -> Any:
    kind = type(value)
    if kind is dict:
        return {key: _unmark(item, mark) for key, item in value.items()}
    if kind is list:
        return [_unmark(item, mark) for item in value]
    if kind is not str or not value.startswith(mark):
        return value
    letter, content = value[len(mark)], value[len(mark) + 1 :]
    if letter == "i":
        return int(content)
    if letter == "f":
        return float(content)
    data = bytes.fromhex(content)
    return data if letter == "b" else Extension(int.from_bytes(data[:1], signed=True), data[1:])


def freeze(value: Any) -> Any:
    """A copy that `to_json` cannot fail on, and that later changes to the value do not reach."""
    if isinstance(value, str) or value is None:
        return value
    if isinstance(value, int):
        if not SMALLEST <= value <= LARGEST:
            raise OverflowError("an event cannot hold an integer of more than 64 bits")
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else f"{marker()}f{value}"
    if type(value) is dict or isinstance(value, Mapping):
        return {
            key if type(key) is str else _key(key): item if type(item) is str else freeze(item)
            for key, item in value.items()
        }
    if isinstance(value, Extension):
        return f"{marker()}x{(value.type.to_bytes(signed=True) + value.data).hex()}"
    if isinstance(value, list | tuple):
        return [freeze(item) for item in value]
    if isinstance(value, bytes | bytearray | memoryview):
        return f"{marker()}b{value.hex()}"
    raise TypeError(f"an event cannot hold a value of type {type(value).__name__}")


def _key(key: object) -> str:
    if not isinstance(key, str):
        raise TypeError(f"a key must be a str, not {type(key).__name__}")
    return key


def printable(text: str) -> str:
    """The text without lone surrogates, which cannot leave the module."""
    return text.encode(errors="replace").decode()
