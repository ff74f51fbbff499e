"""A plain program for `filter exec`: JSON lines in, msgpack out, and no SDK.

It skips lines that are not valid requests, and turns `request_time` into milliseconds. It runs the
same on a pipe: python3 main.py < access.jsonl
"""

import json
import logging
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import msgpack

Row = dict[str, Any]

log = logging.getLogger("stream")


def validate(lines: Iterable[bytes]) -> Iterator[Row]:
    for line in lines:
        row = json.loads(line)
        if type(row.get("status")) is int and type(row.get("request_time")) in (int, float):
            yield row
        else:
            log.warning("skipped a request with no status or no request_time")


def convert(rows: Iterable[Row]) -> Iterator[Row]:
    for row in rows:
        row["request_ms"] = round(row.pop("request_time") * 1000)
        yield row


def main() -> None:
    logging.basicConfig(stream=sys.stderr, format="%(name)s: %(message)s")
    packer = msgpack.Packer()
    for row in convert(validate(sys.stdin.buffer)):
        sys.stdout.buffer.write(packer.pack(row))


if __name__ == "__main__":
    main()
