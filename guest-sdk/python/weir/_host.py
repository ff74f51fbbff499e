"""What a module can ask of weir."""

import json
import logging
from collections.abc import Iterator, Mapping, MutableMapping
from dataclasses import dataclass
from typing import Any

from . import _wit
from ._values import printable


@dataclass(frozen=True)
class Node:
    """The machine that the module runs on."""

    name: str
    address: str
    time_zone: str


def node() -> Node:
    info = _wit.host.node()
    return Node(info.name, info.address, info.time_zone)


def count(name: str, amount: int = 1) -> None:
    """Adds to a counter."""
    if not isinstance(amount, int) or not 0 <= amount < 2**64:
        raise ValueError("a counter grows by a whole number that is not negative")
    _wit.host.count(printable(name), amount)


def gauge(name: str, value: float) -> None:
    """Sets a gauge."""
    _wit.host.gauge(printable(name), float(value))


class LogHandler(logging.Handler):
    """Sends `logging` to the module's log."""

    def emit(self, record: logging.LogRecord) -> None:
        level = _wit.host.Level(min(max(record.levelno // 10 - 1, 0), 3))
        _wit.host.log(level, printable(self.format(record)))


class StateError(Exception):
    """The state is full, or may not be changed now."""


#: The earlier text of each key that the current event has changed.
undo: dict[str, str | None] = {}


class State(MutableMapping[str, Any]):
    """JSON values that are committed with the events, and survive traps, pushes and restarts.

    A value is a copy: to change a list or a dict, assign it again.
    """

    def __getitem__(self, key: str) -> Any:
        text = _load(key)
        if text is None:
            raise KeyError(key)
        return json.loads(text)

    def __setitem__(self, key: str, value: Any) -> None:
        text = json.dumps(value, separators=(",", ":"))
        earlier = undo[key] if key in undo else _load(key)
        _save(key, text)
        undo[key] = earlier

    def __delitem__(self, key: str) -> None:
        earlier = _load(key)
        if earlier is None:
            raise KeyError(key)
        _save(key, None)
        undo.setdefault(key, earlier)

    def __iter__(self) -> Iterator[str]:
        start = ""
        while keys := _wit.script.keys(start):
            yield from keys
            start = keys[-1] + "\0"

    def __len__(self) -> int:
        return sum(1 for _ in self)


state = State()


def _load(key: str) -> str | None:
    if not isinstance(key, str):
        raise TypeError(f"a key of the state must be a str, not {type(key).__name__}")
    # The bindings trap on a lone surrogate, where this raises.
    key.encode()
    text: str | None = _wit.script.load(key)
    return text


def _save(key: str, text: str | None) -> None:
    try:
        _wit.script.save(key, text)
    except Exception as error:
        raise StateError(getattr(error, "value", error)) from None


def roll_back() -> None:
    """Undoes the current event's changes. Removing comes first, so that the earlier values fit."""
    for key in undo:
        _save(key, None)
    for key, text in undo.items():
        _save(key, text)
    undo.clear()


@dataclass(frozen=True)
class Response:
    status: int
    #: By lower-case name.
    headers: dict[str, str]
    body: bytes

    @property
    def ok(self) -> bool:
        return 200 <= self.status < 300

    def json(self) -> Any:
        return json.loads(self.body)


def fetch(
    url: str,
    *,
    method: str | None = None,
    headers: Mapping[str, str] | None = None,
    body: str | bytes | None = None,
) -> Response:
    """Sends a request to an origin that `allow-http` grants: a GET, or a POST if it has a body.

    Raises ConnectionError if there is no response.
    """
    request = _wit.script.Request(
        printable(method or ("GET" if body is None else "POST")),
        printable(url),
        [(printable(name), printable(value)) for name, value in (headers or {}).items()],
        printable(body or "") if body is None or isinstance(body, str) else body.hex(),
        not (body is None or isinstance(body, str)),
    )
    try:
        response = _wit.script.fetch(request)
    except Exception as error:
        raise ConnectionError(getattr(error, "value", error)) from None
    return Response(response.status, dict(response.headers), response.body)
