#!/usr/bin/env python3
"""Measures a tenant beside hostile ones, a node with 500 tenants, and the time of a push."""

import argparse
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median, quantiles

from process import Process
from programs import add_weir_argument, build_guests, build_weir

SOURCE = 'source syslog { listen (env)"LISTEN"; tag "%{ident}" }\n'
ORDERS = ["loop", "trap", "allocate"]
MANY = [f"t{number}" for number in range(500)]


def tenant(name: str, module: str, limits: str) -> str:
    return f"""tenant {name} match={name} {{
        limits {{ {limits} }}
        filter (upload)transform initial="../{module}.wasm"
        output file {{ path "out/{name}.jsonl" }}
    }}\n"""


GOOD = tenant("good", "push_one", "cpu 2; when-full wait")
ROGUES = "".join(tenant(it, "tenant_rogue", "cpu 0.1; when-full drop-newest") for it in ORDERS)
CROWD = "".join(tenant(name, "push_one", "when-full wait") for name in MANY)


def line(name: str, message: str | int) -> bytes:
    return f"<38>1 2026-03-04T05:06:07Z web {name} - - - {message}\n".encode()


@contextmanager
def node(weir: Path, work: Path, tenants: str) -> Iterator[Process]:
    """A node that is ready, and has started from the compile cache."""
    folder = work / "run"
    folder.mkdir()
    (folder / "weir.kdl").write_text(SOURCE + tenants)
    with Process([weir, "check", "weir.kdl"], folder) as check:
        check.child.wait()
    with Process([weir, "run", "weir.kdl"], folder) as process:
        status: list[str | Path] = [weir, "status", "--node", folder / "weir-data"]
        process.wait_for(
            "the node", lambda: subprocess.run(status, capture_output=True).returncode == 0
        )
        yield process
        process.stop()
    shutil.rmtree(folder)


def provoke(connection: socket.socket) -> None:
    """Gives each hostile tenant more work than it can finish, and lets its first burst pass."""
    connection.sendall(b"".join(line(order, order) for order in ORDERS) * 100_000)
    time.sleep(2)


def throughput(process: Process, connection: socket.socket, events: int = 3_000_000) -> float:
    output = process.folder / "out/good.jsonl"
    lines = b"".join(line("good", number) for number in range(10**8, 10**8 + events))
    start = time.perf_counter()
    connection.sendall(lines)
    process.wait_for("output", lambda: output.exists() and output.stat().st_size > 0)
    with output.open("rb") as file:
        size = len(file.readline()) * events
    process.wait_for("all the events", lambda: output.stat().st_size >= size)
    seconds = time.perf_counter() - start
    with output.open("rb") as file:
        if not all(b'"message":"%d"' % number in it for number, it in enumerate(file, 10**8)):
            raise RuntimeError("events were lost or reordered")
    return events / seconds


def latency(process: Process, connection: socket.socket, names: Sequence[str]) -> float:
    """The 99th percentile in ms from send to output, over 10 s at 10,000 events a second."""
    rate, total = 10_000, 100_000
    paths = [process.folder / f"out/{name}.jsonl" for name in names]
    connection.sendall(b"".join(line(name, "first") for name in names))
    process.wait_for("the outputs", lambda: all(it.exists() and it.stat().st_size for it in paths))
    arrivals: list[tuple[float, int, bytes]] = []
    with ExitStack() as stack:
        files = [stack.enter_context(path.open("rb", buffering=0)) for path in paths]
        for file in files:
            file.read()
        start, sent, seen = time.perf_counter(), 0, 0
        while seen < total:
            due = min(total, int((time.perf_counter() - start) * rate))
            connection.sendall(b"".join(line(names[n % len(names)], n) for n in range(sent, due)))
            sent = due
            for index, file in enumerate(files):
                if data := os.read(file.fileno(), 1 << 16):
                    arrivals.append((time.perf_counter() - start, index, data))
                    seen += data.count(b"\n")
            if time.perf_counter() - start > 60:
                raise RuntimeError(f"only {seen} of {total} events arrived")
            time.sleep(0.001 if len(files) == 1 else 0.005)
    # An event is timed from when it was due, so a stalled sender counts against the node.
    delays, unfinished = {}, [b""] * len(names)
    for moment, index, data in arrivals:
        *lines, unfinished[index] = (unfinished[index] + data).split(b"\n")
        for number in (int(json.loads(it)["message"]) for it in lines):
            delays[number] = moment - number / rate
    if len(delays) != total:
        raise RuntimeError("events were repeated")
    return 1000 * quantiles(delays.values(), n=100)[98]


def neighbours(weir: Path, work: Path) -> dict[str, float]:
    rates, delays = [], []
    for is_beside_rogues in (False, True):
        for measure_rate in (True, False):
            with node(weir, work, GOOD + ROGUES) as process, process.connect() as connection:
                if is_beside_rogues:
                    provoke(connection)
                if measure_rate:
                    rates.append(throughput(process, connection))
                else:
                    delays.append(latency(process, connection, ["good"]))
    return {
        "A tenant alone: events a second": rates[0],
        "A tenant alone: p99 latency, ms": delays[0],
        "Beside three hostile tenants: % of that throughput": 100 * rates[1] / rates[0],
        "Beside three hostile tenants: p99 latency, ms": delays[1],
    }


def crowd(weir: Path, work: Path) -> dict[str, float]:
    with node(weir, work, CROWD) as process, process.connect() as connection:
        start, cpu = time.perf_counter() - process.started, process.cpu_so_far()
        time.sleep(5)
        return {
            "500 tenants: start, s": start,
            "500 tenants, idle: % of a core": 100 * (process.cpu_so_far() - cpu) / 5,
            "500 tenants, idle: MiB": process.memory("VmRSS"),
            "500 tenants, all active: p99 latency, ms": latency(process, connection, MANY),
        }


def push(weir: Path, work: Path) -> dict[str, float]:
    # A custom section with a name of its own makes a module that is in no cache.
    module = work / "new.wasm"
    name = os.urandom(8).hex().encode()
    module.write_bytes((work / "push_two.wasm").read_bytes() + b"\0\x11\x10" + name)
    with node(weir, work, GOOD) as process, process.connect() as connection:
        throughput(process, connection, 10_000)
        command: list[str | Path] = [weir, "module", "push", "transform", module, "--tenant=good"]
        start = time.perf_counter()
        subprocess.run(
            [*command, "--node", process.folder / "weir-data"], capture_output=True, check=True
        )
        return {"Push of a new, small Rust module, s": time.perf_counter() - start}


def main() -> None:
    parts = {part.__name__: part for part in (neighbours, crowd, push)}
    parser = argparse.ArgumentParser(description=__doc__)
    add_weir_argument(parser)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--part", choices=parts, action="append")
    options = parser.parse_args()
    weir = options.weir or build_weir()
    with tempfile.TemporaryDirectory(prefix="weir-bench-") as temporary:
        work = Path(temporary)
        build_guests(work, "push_one", "push_two", "tenant_rogue")
        print("| Figure | Median |\n|---|--:|")
        for part in options.part or parts:
            runs = [parts[part](weir, work) for _ in range(options.runs)]
            for name in runs[0]:
                value = median(run[name] for run in runs)
                print(f"| {name} | {value:,.{0 if value >= 10 else 2}f} |", flush=True)


if __name__ == "__main__":
    main()
