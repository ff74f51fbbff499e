"""The time from the writing of an event until it can be read from an output file."""

import json
import os
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import quantiles

from process import Process

RATE = 10_000


def p99(
    process: Process, send: Callable[[range], object], paths: Sequence[Path], seconds: int = 10
) -> float:
    """In ms. `send` writes events whose messages are those numbers, for the paths in turn."""
    total = seconds * RATE
    send(range(-len(paths), 0))
    process.wait_for("the outputs", lambda: all(it.exists() and it.stat().st_size for it in paths))
    arrivals: list[tuple[float, int, bytes]] = []
    with ExitStack() as stack:
        files = [stack.enter_context(path.open("rb", buffering=0)) for path in paths]
        for file in files:
            file.read()
        start, sent, seen = time.perf_counter(), 0, 0
        while seen < total:
            due = min(total, int((time.perf_counter() - start) * RATE))
            send(range(sent, due))
            sent = due
            for index, file in enumerate(files):
                if data := os.read(file.fileno(), 1 << 16):
                    arrivals.append((time.perf_counter() - start, index, data))
                    seen += data.count(b"\n")
            if time.perf_counter() - start > seconds + 50:
                raise RuntimeError(f"only {seen} of {total} events arrived")
            time.sleep(0.001 if len(files) == 1 else 0.005)
    # An event is timed from when it was due, so a stalled sender counts against the node.
    delays, unfinished = {}, [b""] * len(paths)
    for moment, index, data in arrivals:
        *lines, unfinished[index] = (unfinished[index] + data).split(b"\n")
        for number in (int(json.loads(it)["message"]) for it in lines):
            delays[number] = moment - number / RATE
    if len(delays) != total:
        raise RuntimeError("events were repeated")
    return 1000 * quantiles(delays.values(), n=100)[98]
