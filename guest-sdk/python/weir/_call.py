"""The events of one call, fetched from weir as they are needed."""

from functools import cached_property
from typing import Any, Final

from . import _wit
from ._values import parse

ABSENT: Final[Any] = object()
# Past this many, the keys are probably computed, and whole records are cheaper.
MOST_COLUMNS = 24


class Call:
    def __init__(self, batches: list[Any]) -> None:
        self._batches = list(zip((b.tag for b in batches), _wit.text.counts(), strict=True))
        self.size = sum(count for _, count in self._batches)
        #: For each key, every event's value, or None where `find` must be asked.
        self.columns: dict[str, list[Any]] = {}
        self._others: dict[str, dict[str, Any]] = {}
        self._first = 0
        self._records: list[dict[str, Any]] = []
        self._kept: str | None = None

    @cached_property
    def places(self) -> list[tuple[int, int]]:
        """Each event's batch, and its index there."""
        return [(batch, at) for batch, (_, n) in enumerate(self._batches) for at in range(n)]

    @cached_property
    def tags(self) -> list[str]:
        return [tag for tag, count in self._batches for tag in [tag] * count]

    @cached_property
    def times(self) -> list[str]:
        return list(parse(_wit.text.times()))

    def find(self, index: int, key: str) -> Any:
        if key not in self.columns:
            is_at_hand = 0 <= index - self._first < len(self._records) or self._kept is not None
            if is_at_hand or len(self.columns) >= MOST_COLUMNS or not _can_be_sent(key):
                return self.record(index).get(key, ABSENT)
            self.columns[key], self._others[key] = parse(_wit.text.column(key))
        value = self.columns[key][index]
        if value is not None:
            return value
        others = self._others[key]
        return others.get(str(index), ABSENT) if others else ABSENT

    def record(self, index: int) -> dict[str, Any]:
        held = len(self._records)
        if not 0 <= index - self._first < held:
            if self._kept is not None:
                self._first, self._records = 0, parse(self._kept)
            else:
                # More are fetched at once for as long as neighbours are asked for.
                count = 2 * held if 0 <= index - self._first <= 2 * held + 2 else 1
                self._first = index
                self._records = parse(_wit.text.records(index, min(max(count, 1), 256)))
        return self._records[index - self._first]

    def keep(self) -> None:
        """Fetches all that an event may need after the call has ended."""
        self._kept = _wit.text.records(0, self.size)
        _ = self.times
        self.columns.clear()
        self._others.clear()
        self._records = []


def _can_be_sent(key: object) -> bool:
    return isinstance(key, str) and key.isprintable()
