"""Runs the user's function or class behind the module interface."""

import json
import linecache
import logging
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from functools import partial, wraps
from importlib import import_module
from typing import Any, ClassVar, ParamSpec, Self, TypeVar, cast

from . import _host, _wit
from ._call import Call
from ._event import Event
from ._module import Polled, Reject, Retry, declared
from ._options import ConfigError, arguments
from ._values import parse, printable, to_json

Err = import_module("componentize_py_types").Err
types = import_module("wit_world.imports.types")

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
MOST_FRAMES = 10


def describe(error: BaseException) -> str:
    """The exception and then its traceback, since weir shortens a reason from the end."""
    lines = [f"{type(error).__name__}: {error}"[:500], "Traceback (most recent call last):"]
    frames = traceback.walk_tb(error.__traceback__)
    own = [(f.f_code, line) for f, line in frames if f.f_globals.get("__package__") != "weir"]
    for code, line in own[-MOST_FRAMES:]:
        # The first folder is the build's name for the module's own.
        name = code.co_filename.split("/", 2)[-1]
        lines.append(f'  File "{name}", line {line}, in {code.co_name}')
        if source := linecache.getline(code.co_filename, line).strip():
            lines.append(f"    {source}")
    return printable("\n".join(lines))


def exported(method: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    @wraps(method)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        try:
            return method(*args, **kwargs)
        finally:
            _host.undo.clear()
            sys.stdout.flush()
            sys.stderr.flush()

    return call


def milliseconds(span: timedelta | float) -> int:
    seconds = span.total_seconds() if isinstance(span, timedelta) else span
    return min(max(round(seconds * 1000), 0), 2**32 - 1)


def results(returned: Any, filtered: Event | None) -> list[dict[str, Any]]:
    if isinstance(returned, Mapping):
        returned = (returned,)
    elif isinstance(returned, str | bytes) or not isinstance(returned, Iterable):
        raise TypeError(f"expected events or None, not {type(returned).__name__}")
    made = []
    for each in returned:
        if not isinstance(each, Mapping):
            raise TypeError(f"expected an event or a dict, not {type(each).__name__}")
        event = each if isinstance(each, Event) else Event(each)
        made.append(event._result(event is filtered))
    return made


def emit(returned: Any) -> None:
    events = results(() if returned is None else returned, None)
    for event in events:
        if "tag" not in event:
            raise ValueError("an event of a tick or a poll needs a tag: weir.Event(…, tag=…)")
        event.setdefault("time", str(time.time_ns()))
    if events:
        _wit.text.emit(to_json({"events": events}))


def during_call(batches: list[Any], work: Callable[[Call], Returned]) -> Returned:
    call = Call(batches)
    references = sys.getrefcount(call)
    try:
        return work(call)
    finally:
        # The module has held on to an event, which must stay readable.
        if sys.getrefcount(call) > references:
            call.keep()


class Driver:
    """What the three interfaces share."""

    kind: str
    method: str
    interface: Any
    #: The instance of the user's class, if it is one.
    owner: Any = None
    function: Callable[[Any], Any]
    _instance: ClassVar[Any] = None

    def __new__(cls) -> Self:
        # The bindings ask for a new instance at every call.
        if cls._instance is None:
            cls._instance = super().__new__(cls)
        return cast(Self, cls._instance)

    @classmethod
    def check(cls) -> None:
        """Fails the build unless the module declares one thing, of this kind."""
        if [each.kind for each in declared] != [cls.kind]:
            found = ", ".join(f"@weir.{each.kind} {each.target.__name__}" for each in declared)
            raise TypeError(
                f"a module needs exactly one @weir.{cls.kind}; found: {found or 'none'}"
            )
        target = declared[0].target
        if isinstance(target, type) and not hasattr(target, cls.method):
            raise TypeError(f"the class {target.__name__} needs a method `{cls.method}`")

    def start(self) -> None:
        logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[_host.LogHandler()])
        target, config = declared[0].target, parse(_wit.text.config())
        try:
            if isinstance(target, type):
                self.owner = target(**arguments(target, config))
                self.function = getattr(self.owner, self.method)
            else:
                options = arguments(target, config, skip=1)
                self.function = partial(target, **options) if options else target
        except ConfigError as error:
            raise Err(types.ConfigError(error.key, printable(str(error)))) from None
        except Exception as error:
            raise Err(types.ConfigError([], describe(error))) from None

    @exported
    def shutdown(self) -> None:
        if hasattr(self.owner, "shutdown"):
            self.owner.shutdown()


class Filtering(Driver):
    kind, method = "filter", "filter"

    @exported
    def configure(self, config: bytes) -> Any:
        self.start()
        interval = getattr(self.owner, "tick_interval", None)
        tick = None if interval is None else milliseconds(interval)
        return self.interface.Traits(declared[0].stateless, tick)

    @exported
    def process(self, batches: list[Any]) -> Any:
        return during_call(batches, self.filter_all)

    def filter_all(self, call: Call) -> Any:
        function, columns, undo, new = self.function, call.columns, _host.undo, object.__new__
        items: list[Any] = [None] * call.size
        rejected, failed = [], []
        for index in range(call.size):
            event = new(Event)
            event._call = call
            event._index = index
            event._columns = columns
            event._own = {}
            event._changes = None
            try:
                returned = function(event)
                if returned is event and event._changes is None:
                    items[index] = event._own
                elif returned is not None:
                    items[index] = results(returned, event)
            except Reject as reason:
                rejected.append(types.Refusal(*call.places[index], printable(str(reason))))
            except (Exception, SystemExit) as error:
                failed.append(types.Refusal(*call.places[index], describe(error)))
                _host.roll_back()
            if undo:
                undo.clear()
        _wit.text.edit(to_json({"events": items}), False)
        return self.interface.Reply([], rejected, failed)

    @exported
    def tick(self, last: bool) -> list[Any]:
        # The interface has no error for a tick. An exception traps, which discards its changes.
        if hasattr(self.owner, "tick"):
            emit(self.owner.tick(last))
        return []


class Delivering(Driver):
    kind, method = "output", "deliver"

    @exported
    def configure(self, config: bytes) -> None:
        self.start()

    @exported
    def deliver(self, batches: list[Any]) -> Any:
        return during_call(batches, self.deliver_all)

    def deliver_all(self, call: Call) -> Any:
        events = [object.__new__(Event) for _ in range(call.size)]
        for index, event in enumerate(events):
            event._call, event._index, event._columns = call, index, call.columns
            event._own, event._changes = {}, None
        try:
            returned = self.function(list(events))
            # A generator or a coroutine has not run, so nothing has been delivered.
            if returned is not None:
                raise TypeError(f"an output returns None, not {type(returned).__name__}")
        except Retry as retry:
            after = None if retry.after is None else milliseconds(retry.after)
            return self.interface.Outcome_Retry(self.interface.Retry(printable(str(retry)), after))
        except Exception as error:
            return self.interface.Outcome_Retry(self.interface.Retry(describe(error), None))
        refused = [
            types.Refusal(*call.places[event._index], printable(event._changes.refusal))
            for event in events
            if event._changes is not None and event._changes.refusal is not None
        ]
        if refused:
            return self.interface.Outcome_Refused(refused)
        return self.interface.Outcome_Delivered()


class Polling(Driver):
    kind, method = "source", "poll"
    position = "null"

    @exported
    def configure(self, config: bytes, position: bytes | None) -> None:
        if position is not None:
            self.position = position.decode(errors="replace")
        self.start()

    @exported
    def poll(self) -> Any:
        try:
            polled = self.function(json.loads(self.position))
            if not isinstance(polled, Polled):
                raise TypeError(f"a source returns weir.Polled, not {type(polled).__name__}")
            emit(polled.events)
            if polled.position is not None:
                self.position = json.dumps(polled.position)
                _wit.text.set_position(self.position)
            return self.interface.Polled([], milliseconds(polled.delay), None)
        except Exception as error:
            raise Err(describe(error)) from None
