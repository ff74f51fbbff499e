#!/usr/bin/env python3
"""Measures a node's commands, its latency, and what it takes when idle and at full speed."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import expect
import figures
import inputs
import latency
import programs
from case import file, listen, tail
from cases_main import EVENTS, FILTER, REDACT, SYSLOG
from measure import Trial
from rig import Rig

MODULE = "redact-rust.wasm"
UPLOAD = f'filter (upload)redact initial="./{MODULE}"\n'
# A request that `redact` passes, of about the usual size.
REQUEST = (
    '{"message":%d,"remote_addr":"192.0.2.7","path":"/","status":200,"agent":"' + "x" * 220 + '"}\n'
)
READY = "Start to ready, with a warm cache, ms"
FILE_LATENCY = "p99 latency at 10,000 events a second, from a file through `redact`, ms"
SYSLOG_LATENCY = "p99 latency at 10,000 events a second, from syslog, ms"
IDLERS = ["Idle on `redact`", "Idle on `redact` and `syslog` together"]
PEAK_MEMORY = "Peak on `redact` at full speed, MiB"
LIMITS = {
    READY: 100,
    FILE_LATENCY: 20,
    SYSLOG_LATENCY: 20,
    **{f"{name}, MiB": 25 for name in IDLERS},
    **{f"{name}, % of a core": 0.5 for name in IDLERS},
    PEAK_MEMORY: 48,
}


def milliseconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return 1000 * (time.perf_counter() - start)


def requests(folder: Path, numbers: range) -> None:
    with (folder / "live.log").open("a") as log:
        log.write("".join(REQUEST % number for number in numbers))


def start(rig: Rig) -> dict[str, float]:
    with rig.folder(REDACT.weir, [MODULE]) as folder:
        with rig.node(folder) as process:
            ready = 1000 * (time.time() - process.started)
        check = milliseconds(lambda: programs.call([rig.weir, "check", "weir.kdl"], folder))
        (folder / MODULE).unlink()
        programs.unique(rig.file(MODULE), folder / MODULE)
        cold = milliseconds(lambda: programs.call([rig.weir, "check", "weir.kdl"], folder))
    return {READY: ready, "`check`, ms": check, "`check` with a new module, ms": cold}


def test(rig: Rig) -> dict[str, float]:
    data = rig.data(inputs.ACCESS, 1000)
    with rig.folder(REDACT.weir, [MODULE]) as folder:
        rig.warm_up(folder)
        (folder / "sample.jsonl").write_bytes(inputs.text(data.lines))
        printed: list[str] = []
        command = [str(rig.weir), "test", MODULE, "--input", "sample.jsonl"]
        taken = milliseconds(lambda: printed.append(programs.call(command, folder)))
    if printed[0].count("status_class") != sum(expect.redact(it) is not None for it in data.lines):
        raise RuntimeError(f"`weir test` printed {printed[0][:500]}")
    return {"`test` of a built module on 1,000 events, ms": taken}


def push(rig: Rig) -> dict[str, float]:
    with rig.folder(tail(path="live.log") + UPLOAD + file(), [MODULE]) as folder:
        requests(folder, range(10_000))
        module = programs.unique(rig.file(MODULE), folder / "new.wasm")
        with rig.node(folder) as process:
            process.wait_for("output", (folder / "out/all.jsonl").exists)
            taken = milliseconds(lambda: rig.tell(folder, "module", "push", "redact", module))
    return {"`module push` of a new Rust filter, ms": taken}


def reload(rig: Rig) -> dict[str, float]:
    config = tail(path="live.log") + FILTER + file()
    with rig.folder(config, [MODULE]) as folder, rig.node(folder) as process:
        same = milliseconds(lambda: rig.tell(folder, "reload"))
        (folder / "weir.kdl").write_text(config.replace("all.jsonl", "new.jsonl"))
        changed = milliseconds(lambda: rig.tell(folder, "reload"))
        requests(folder, range(1))
        process.wait_for("the new output", (folder / "out/new.jsonl").exists)
    return {"`reload` with no change, ms": same, "`reload` with a changed output, ms": changed}


def delay(rig: Rig) -> dict[str, float]:
    config = tail(path="live.log") + FILTER + file()
    with rig.folder(config, [MODULE]) as folder, rig.node(folder) as process:
        from_file = latency.p99(
            process, lambda it: requests(folder, it), [folder / "out/all.jsonl"], 5
        )
    with rig.folder(listen("syslog") + file()) as folder, rig.node(folder) as process:
        connection = process.connect()

        def send(numbers: range) -> None:
            connection.sendall(b"".join(b"<38>1 - web sshd 7 - - %d\n" % it for it in numbers))

        from_syslog = latency.p99(process, send, [folder / "out/all.jsonl"], 5)
    return {FILE_LATENCY: from_file, SYSLOG_LATENCY: from_syslog}


def idle(rig: Rig) -> dict[str, float]:
    """Two nodes at once, each after a few events."""
    start = tail(path="live.log") + f'filter "./{MODULE}" match=app\n'
    with ExitStack() as stack:
        nodes = {}
        for name, rest in zip(IDLERS, (file(), SYSLOG.weir), strict=True):
            folder = stack.enter_context(rig.folder(start + rest, [MODULE]))
            nodes[name] = stack.enter_context(rig.node(folder))
            requests(folder, range(10))
            nodes[name].wait_for("output", (folder / "out/all.jsonl").exists)
        time.sleep(1)
        before = {name: it.cpu_so_far() for name, it in nodes.items()}
        time.sleep(4)
        cpu = {name: 100 * (it.cpu_so_far() - before[name]) / 4 for name, it in nodes.items()}
        memory = {f"{name}, MiB": it.memory("VmRSS") for name, it in nodes.items()}
        return memory | {f"{name}, % of a core": cpu[name] for name in nodes}


def peak(rig: Rig) -> dict[str, float]:
    with Trial(rig, REDACT, EVENTS) as trial:
        return {PEAK_MEMORY: trial.run().memory}


if __name__ == "__main__":
    figures.main(__doc__, [start, test, push, reload, delay, idle, peak], LIMITS)
