"""An event: changes of its own, over a record that weir holds."""

import re
import time
from collections.abc import ItemsView, Iterator, Mapping, MutableMapping, ValuesView
from copy import deepcopy
from datetime import UTC, datetime, timedelta
from typing import Any

from ._call import ABSENT, Call
from ._values import LARGEST, SMALLEST, freeze

EPOCH = datetime.fromtimestamp(0, UTC)
MICROSECOND = timedelta(microseconds=1)
NOT_IN_A_TAG = re.compile(r"[\x00-\x1f\x7f-\x9f]")
NO_COLUMNS: dict[str, list[Any]] = {}


class Changes:
    """What has happened to an event besides simple fields being set."""

    tag: str | None = None
    time_ns: int | None = None
    #: The keys that weir's record no longer has.
    removed: dict[str, None] | None = None
    #: Whether none of weir's record is left.
    is_whole = False
    refusal: str | None = None


class Event(MutableMapping[str, Any]):
    """A record, used like a dict, with a tag and a time.

    An event that a filter makes gets the tag and time of the one being filtered, unless it has its
    own. In a tick or a poll it needs a tag, and its time is the present by default.
    """

    __slots__ = ("_call", "_changes", "_columns", "_index", "_own")
    _call: Call | None
    _index: int
    _columns: dict[str, list[Any]]
    #: The fields that were set, and the lists and dicts that were read, which may have changed.
    _own: dict[str, Any]
    #: None as long as `_own` can be sent as it is, and says all.
    _changes: Changes | None

    def __init__(
        self,
        record: Mapping[str, Any] | None = None,
        *,
        tag: str | None = None,
        time: datetime | None = None,
        time_ns: int | None = None,
    ) -> None:
        self._call, self._index, self._changes = None, 0, None
        self.clear()
        self._own.update(record.items() if record else ())
        if tag is not None:
            self.tag = tag
        if time is not None:
            self.time = time
        if time_ns is not None:
            self.time_ns = time_ns

    # The next three are most of a filter's cost, so their common case calls nothing.

    def __getitem__(self, key: str) -> Any:
        if key in self._own:
            return self._own[key]
        column = self._columns.get(key)
        if column is not None and (value := column[self._index]) is not None:
            return value
        value = self._find(key)
        if value is ABSENT:
            raise KeyError(key)
        return value

    def get(self, key: str, default: Any = None) -> Any:
        if key in self._own:
            return self._own[key]
        column = self._columns.get(key)
        if column is not None and (value := column[self._index]) is not None:
            return value
        value = self._find(key)
        return default if value is ABSENT else value

    def __setitem__(self, key: str, value: Any) -> None:
        if type(key) is not str or not (
            type(value) is str or (type(value) is int and SMALLEST <= value <= LARGEST)
        ):
            self._change()
        self._own[key] = value

    def __contains__(self, key: Any) -> bool:
        return key in self._own or self._original(key) is not ABSENT

    def __delitem__(self, key: str) -> None:
        if self._original(key) is ABSENT:
            del self._own[key]
            return
        changes = self._change()
        if changes.removed is None:
            changes.removed = {}
        changes.removed[key] = None
        self._own.pop(key, None)
        self._columns = NO_COLUMNS

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields())

    def __len__(self) -> int:
        return len(self._fields())

    def __repr__(self) -> str:
        return f"Event({self._fields()!r})"

    def items(self) -> ItemsView[str, Any]:
        return self.to_dict().items()

    def values(self) -> ValuesView[Any]:
        return self.to_dict().values()

    def clear(self) -> None:
        self._own, self._columns = {}, NO_COLUMNS
        self._change().is_whole = True

    def to_dict(self) -> dict[str, Any]:
        """The record as a plain dict, as `json.dumps` needs it."""
        fields = self._fields()
        for key, value in fields.items():
            if type(value) is dict or type(value) is list:
                self[key] = value
        return fields

    def copy(self) -> "Event":
        """An event with the same tag, time and fields, that shares nothing with this one."""
        tag, time_ns = self._label()
        return Event(deepcopy(self._fields()), tag=tag, time_ns=time_ns)

    __copy__ = copy

    def __deepcopy__(self, memo: object) -> "Event":
        return self.copy()

    def refuse(self, reason: str) -> None:
        """In an output: this event will never be taken, and becomes a dead letter."""
        self._change().refusal = str(reason)

    @property
    def tag(self) -> str:
        """What it is routed by: at most 1,024 bytes, with no control characters."""
        if self._changes is not None and self._changes.tag is not None:
            return self._changes.tag
        return "" if self._call is None else self._call.tags[self._index]

    @tag.setter
    def tag(self, tag: str) -> None:
        if NOT_IN_A_TAG.search(tag) or len(tag.encode()) > 1024:
            raise ValueError("a tag has at most 1,024 bytes, and no control characters")
        self._change().tag = tag

    @property
    def time_ns(self) -> int:
        """When it happened, in nanoseconds since 1970."""
        if self._changes is not None and self._changes.time_ns is not None:
            return self._changes.time_ns
        return time.time_ns() if self._call is None else int(self._call.times[self._index])

    @time_ns.setter
    def time_ns(self, time_ns: int) -> None:
        if not isinstance(time_ns, int) or not 0 <= time_ns < 2**32 * 10**9:
            raise ValueError("a time is a whole number of nanoseconds between 1970 and 2106")
        self._change().time_ns = int(time_ns)

    @property
    def time(self) -> datetime:
        """When it happened, in UTC and to the microsecond."""
        return EPOCH + self.time_ns // 1000 * MICROSECOND

    @time.setter
    def time(self, time: datetime) -> None:
        if time.utcoffset() is None:
            raise ValueError("an event's time needs a time zone: use replace(tzinfo=…)")
        self.time_ns = (time - EPOCH) // MICROSECOND * 1000

    def _change(self) -> Changes:
        if self._changes is None:
            self._changes = Changes()
        return self._changes

    def _original(self, key: str) -> Any:
        changes = self._changes
        if changes is not None and (changes.is_whole or key in (changes.removed or ())):
            return ABSENT
        return ABSENT if self._call is None else self._call.find(self._index, key)

    def _find(self, key: str) -> Any:
        value = self._original(key)
        if type(value) is dict or type(value) is list:
            self[key] = value
        return value

    def _fields(self) -> dict[str, Any]:
        changes = self._changes
        if self._call is None or (changes is not None and changes.is_whole):
            return dict(self._own)
        fields = dict(self._call.record(self._index))
        for key in (changes and changes.removed) or ():
            del fields[key]
        fields.update(self._own)
        return fields

    def _label(self) -> tuple[str | None, int | None]:
        """Its tag and time, if it has been given them or came with them."""
        if self._call is not None:
            return self.tag, self.time_ns
        return self._change().tag, self._change().time_ns

    def _result(self, is_filtered: bool) -> dict[str, Any]:
        """The result for `text.edit` or `text.emit`. Only the event being filtered can be edits."""
        changes = self._change()
        if changes.refusal is not None:
            raise TypeError("refuse() is for outputs: a filter raises weir.Reject")
        tag, time_ns = (changes.tag, changes.time_ns) if is_filtered else self._label()
        if is_filtered and not changes.is_whole:
            result = {"set": freeze(self._own)}
            if changes.removed:
                result["remove"] = list(changes.removed)
        else:
            result = {"record": freeze(self._fields())}
        if tag is not None:
            result["tag"] = tag
        if time_ns is not None:
            result["time"] = str(time_ns)
        return result
