"""The decorators that say what a module is."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar, overload

from ._event import Event

Target = TypeVar("Target", bound=Callable[..., Any])


class Reject(Exception):
    """Raised in a filter: the event becomes a dead letter with this reason, as it was before."""


class Retry(Exception):
    """Raised in an output: weir offers all the events again, `after` a delay or its own."""

    def __init__(self, reason: str, after: timedelta | float | None = None) -> None:
        super().__init__(reason)
        self.after = after


@dataclass
class Polled:
    """What a source's poll found."""

    events: Iterable[Event] = ()
    #: Any JSON value. It is committed with the events, and given to later polls. None keeps it.
    position: Any = None
    #: The time, or the seconds, until the next poll.
    delay: timedelta | float = 1.0


@dataclass
class Declared:
    kind: str
    target: Callable[..., Any]
    stateless: bool = False


declared: list[Declared] = []


@overload
def filter(target: Target, /) -> Target: ...
@overload
def filter(*, stateless: bool = False) -> Callable[[Target], Target]: ...
def filter(target: Any = None, /, *, stateless: bool = False) -> Any:
    """Makes a filter of a function, or of a class with the method `filter`.

    It takes an event, and returns an event or a dict, None to drop it, or any number of them. The
    function's further parameters, or the class's, are the module's options. A class may also have
    `tick_interval`, `tick(last)` and `shutdown()`.

    A filter is `stateless` if no call depends on an earlier one. weir then runs several instances.
    """

    def declare(target: Target) -> Target:
        declared.append(Declared("filter", target, stateless))
        return target

    return declare if target is None else declare(target)


def output(target: Target, /) -> Target:
    """Makes an output of a function, or of a class with the method `deliver`.

    It takes a list of events. When it returns, those that it did not `refuse` are delivered. After
    any exception, weir offers them all again.
    """
    declared.append(Declared("output", target))
    return target


def source(target: Target, /) -> Target:
    """Makes a source of a function, or of a class with the method `poll`.

    It takes the last position, which is None at first, and returns a `Polled`.
    """
    declared.append(Declared("source", target))
    return target
