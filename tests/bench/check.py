"""Compares an output with the records that it must hold. Each distinct line is parsed once."""

import json
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from inputs import Data, Record


@dataclass(frozen=True)
class Result:
    """What a case must write."""

    of_line: Callable[[str], Record | None]
    # Patterns and their replacements, for what differs between runs or between collectors.
    rewrites: Sequence[tuple[bytes, bytes]] = ()
    # Fields that a collector may add.
    extra: Sequence[str] = ()
    parse: Callable[[str], Record] = json.loads
    # Only weir is held to the order.
    is_ordered: bool = True
    # Each event's file must be named after one of its values.
    is_filed: bool = False
    # Makes the whole output from the block's records and the number of repeats.
    summary: Callable[[list[Record], int], list[Record]] | None = None
    # About this share of the block must pass, and the same part of it each time.
    share: float | None = None


def freeze(value: object) -> Hashable:
    if isinstance(value, dict):
        try:
            return frozenset(value.items())
        except TypeError:
            return frozenset((key, freeze(item)) for key, item in value.items())
    return tuple(map(freeze, value)) if isinstance(value, list) else value


class Checker(dict[bytes, int]):
    """Maps each written line to the number of the record that it stands for."""

    def __init__(self, result: Result, data: Data) -> None:
        self.result, self.repeats = result, data.repeats
        self.records = list(filter(None, map(result.of_line, data.lines)))
        if result.summary:
            self.records, self.repeats = result.summary(self.records, self.repeats), 1
        self.numbers: dict[Hashable, int] = {}
        self.block = [self.numbers.setdefault(freeze(it), n) for n, it in enumerate(self.records)]
        self.count = len(self.block) * self.repeats

    def __missing__(self, line: bytes) -> int:
        record = self.result.parse(line.decode())
        for key in self.result.extra:
            record.pop(key, None)
        if (number := self.numbers.get(freeze(record))) is None:
            raise RuntimeError(f"wrote {line[:600]!r}, which is not like {self.records[0]}"[:1500])
        self[line] = number
        return number

    def pieces(self, path: Path) -> Iterator[list[bytes]]:
        with path.open("rb") as file:
            while piece := file.read(1 << 18) + file.readline():
                for pattern, replacement in self.result.rewrites:
                    piece = re.sub(pattern, replacement, piece)
                lines = piece.removesuffix(b"\n").split(b"\n")
                if self.result.is_filed and piece.count(f'"{path.stem}"'.encode()) != len(lines):
                    raise RuntimeError(f"{path.name} has another file's events")
                yield lines

    def check(self, folder: Path, is_peer: bool = False) -> None:
        written: list[int] = []
        for path in sorted(folder.iterdir()):
            for lines in self.pieces(path):
                written += map(self.__getitem__, lines)
        block = self.block
        if self.result.share:
            block = sorted(set(written))
            if not 0.8 < len(block) / len(self.block) / self.result.share < 1.2:
                raise RuntimeError(f"passed {len(block)} of {len(self.block)} events")
        expected = block * self.repeats
        if written == expected:
            return
        ours, theirs = Counter(expected), Counter(written)
        if ours != theirs:
            lost, repeated = (ours - theirs).total(), (theirs - ours).total()
            raise RuntimeError(f"lost {lost} events and repeated {repeated}")
        if self.result.is_ordered and not is_peer:
            line = next(n for n, (a, b) in enumerate(zip_longest(written, expected), 1) if a != b)
            raise RuntimeError(f"line {line} is out of order")
