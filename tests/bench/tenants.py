#!/usr/bin/env python3
"""Measures a tenant beside hostile ones, and a node with 500 tenants."""

import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import figures
from latency import p99
from process import Process
from rig import Rig

SOURCE = 'source syslog { listen (env)"LISTEN"; tag "%{ident}" }\n'
ORDERS = ["loop", "trap", "allocate"]
MANY = [f"t{number}" for number in range(500)]


def tenant(name: str, module: str, limits: str) -> str:
    return f"""tenant {name} match={name} {{
        limits {{ {limits} }}
        filter (upload)transform initial="./{module}.wasm"
        output file {{ path "out/{name}.jsonl" }}
    }}\n"""


GOOD = tenant("good", "push_one", "cpu 2; when-full wait")
ROGUES = "".join(tenant(it, "tenant_rogue", "cpu 0.1; when-full drop-newest") for it in ORDERS)
CROWD = "".join(tenant(name, "push_one", "when-full wait") for name in MANY)


def line(name: str, message: str | int) -> bytes:
    return f"<38>1 2026-03-04T05:06:07Z web {name} - - - {message}\n".encode()


@contextmanager
def node(rig: Rig, tenants: str) -> Iterator[Process]:
    modules = ["push_one.wasm", "tenant_rogue.wasm"]
    with rig.folder(SOURCE + tenants, modules) as folder, rig.node(folder) as process:
        yield process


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
    def send(numbers: range) -> None:
        connection.sendall(b"".join(line(names[n % len(names)], n) for n in numbers))

    return p99(process, send, [process.folder / f"out/{name}.jsonl" for name in names])


def neighbours(rig: Rig) -> dict[str, float]:
    rates, delays = [], []
    for is_beside_rogues in (False, True):
        for measure_rate in (True, False):
            with node(rig, GOOD + ROGUES) as process, process.connect() as connection:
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


def crowd(rig: Rig) -> dict[str, float]:
    with node(rig, CROWD) as process, process.connect() as connection:
        start, cpu = time.time() - process.started, process.cpu_so_far()
        time.sleep(5)
        return {
            "500 tenants: start, s": start,
            "500 tenants, idle: % of a core": 100 * (process.cpu_so_far() - cpu) / 5,
            "500 tenants, idle: MiB": process.memory("VmRSS"),
            "500 tenants, all active: p99 latency, ms": latency(process, connection, MANY),
        }


if __name__ == "__main__":
    figures.main(__doc__, [neighbours, crowd], {})
