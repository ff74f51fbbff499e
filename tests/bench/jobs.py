"""The jobs: what each must write, worked out here with no collector."""

import hashlib
import json
import re
import socket
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import zip_longest
from pathlib import Path
from typing import Any

Record = dict[str, Any]
LOGIN = re.compile(r"for (?P<user>\w+) from (?P<ip>[0-9.]+)")
HOST_NAME = socket.gethostname()


def redact(line: str) -> Record | None:
    record: Record = json.loads(line)
    if record["path"] == "/healthz":
        return None
    record["remote_addr"] = record["remote_addr"].rpartition(".")[0] + ".0"
    record["status_class"] = f"{record['status'] // 100}xx"
    return record


def syslog(line: str) -> Record | None:
    _, _, host, ident, pid, _, _, message = line.rstrip("\n").split(" ", 7)
    if message.isdigit():
        return None
    login = LOGIN.search(message)
    fields = {"host": host, "ident": ident, "pid": pid, "message": message}
    return fields | {"collector": HOST_NAME} | (login.groupdict() if login else {})


def has_syslog_fields(expected: Record, written: Record) -> bool:
    """The collectors name the priority and the time of intake differently."""
    has_time = "timestamp" in written or "ingest_ts" in written
    return has_time and expected.items() <= written.items()


@dataclass(frozen=True)
class Job:
    name: str
    input: str
    result: Callable[[str], Record | None]
    agrees: Callable[[Record, Record], bool] = dict.__eq__
    # Other weir nodes, which are not measured, feed the collector and take what it sends.
    has_sender: bool = False
    has_receiver: bool = False
    # The digests of the outputs that have been found right.
    checked: set[bytes] = field(default_factory=set)

    def expected(self, source: Path) -> Iterator[Record]:
        with source.open(encoding="utf-8") as lines:
            yield from filter(None, map(self.result, lines))

    def is_finished(self, source: Path, output: Path) -> Callable[[], bool]:
        """A cheap test of whether the output is whole."""
        if self.has_receiver:
            return LineCounter(output, expected_count(self.result, source)).is_reached
        last = next(filter(None, map(self.result, reversed(last_lines(source)))))
        return lambda: any(self.agrees(last, json.loads(line)) for line in last_lines(output)[-1:])

    def check(self, source: Path, output: Path, may_reorder: bool) -> None:
        with output.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").digest()
            if digest in self.checked:
                return
            file.seek(0)
            lines = sorted(file, key=sequence_number) if may_reorder else file
            pairs = zip_longest(self.expected(source), map(json.loads, lines))
            for number, (expected, written) in enumerate(pairs, 1):
                if not (expected and written and self.agrees(expected, written)):
                    raise RuntimeError(f"{self.name}, line {number}: {written}, not {expected}")
        if not may_reorder:
            self.checked.add(digest)


def sequence_number(line: bytes) -> int:
    return int(re.findall(rb'"seq":(\d+)', line)[0])


@cache
def expected_count(result: Callable[[str], Record | None], source: Path) -> int:
    with source.open(encoding="utf-8") as lines:
        return sum(result(line) is not None for line in lines)


@dataclass
class LineCounter:
    path: Path
    left: int
    offset: int = 0

    def is_reached(self) -> bool:
        if self.path.exists():
            with self.path.open("rb") as file:
                file.seek(self.offset)
                self.left -= file.read().count(b"\n")
                self.offset = file.tell()
        return self.left <= 0


def last_lines(path: Path) -> list[str]:
    """The whole lines in the last 4 KiB of a file."""
    if not path.exists():
        return []
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 4096))
        return file.read(4096).decode(errors="replace").split("\n")[1:-1]


JOBS = [
    Job("relay", "access", json.loads),
    Job("redact", "access", redact),
    Job("syslog", "syslog", syslog, has_syslog_fields),
    Job("forward", "access", redact, has_sender=True, has_receiver=True),
    Job("http", "access", json.loads, has_receiver=True),
]
