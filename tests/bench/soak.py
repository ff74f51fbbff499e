#!/usr/bin/env python3
"""Runs a node for long under rotations, pushes and reloads, and says whether it stays flat."""

import os
import re
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import programs
from process import Process
from rig import Rig, arguments, heading, row, verdict

MODULE = "redact-rust.wasm"
CONFIG = f"""source tail {{ path "app.log"; format json; tag app }}
source syslog {{ listen (env)"LISTEN"; tag sys; filter host }}
filter (upload)redact match=app initial="./{MODULE}"
match app {{ output file {{ path "out/app.jsonl" }} }}
match sys {{
    filter static {{ fields {{ reloads %d }} }}
    output file {{ path "out/sys.jsonl" }}
}}
"""
REQUEST = (
    b'{"n":"#%d#","remote_addr":"192.0.2.7","path":"/","status":200,"agent":"'
    + b"x" * 220
    + b'"}\n'
)
MESSAGE = b"<38>1 - web sshd 7 - - Accepted password for ann from 192.0.2.7 #%d#\n"
# Pushes take turns among these, since a node keeps the versions that it could roll back to.
VERSIONS = 4
# What each figure may rise by and be flat, besides 5%.
SLACK = {"Memory, MiB": 2, "Descriptors": 2, "Threads": 2, "Data folder, MiB": 2}


@dataclass
class Follower:
    """Holds an output to the numbers 0, 1, 2 and so on, each with the filter's mark."""

    path: Path
    mark: bytes
    seen: int = 0
    offset: int = 0

    def read(self) -> int:
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            file.seek(self.offset)
            lines = file.read()
            lines = lines[: lines.rfind(b"\n") + 1]
            self.offset += len(lines)
            count = lines.count(b"\n")
            numbers = list(map(int, re.findall(rb"#(\d+)#", lines)))
            if numbers != list(range(self.seen, self.seen + count)):
                raise RuntimeError(f"{self.path.name} lost or repeated events after {self.seen}")
            if lines.count(self.mark) != count:
                raise RuntimeError(f"{self.path.name} has unfiltered events after {self.seen}")
            self.seen += count
        return self.seen


@dataclass
class Soak:
    rig: Rig
    process: Process
    connection: socket.socket
    followers: list[Follower]
    sent: int = 0
    samples: list[dict[str, float]] = field(default_factory=list)

    def send(self, due: int) -> None:
        numbers, self.sent = range(self.sent, due), due
        with (self.process.folder / "app.log").open("ab") as log:
            log.write(b"".join(REQUEST % number for number in numbers))
        self.connection.sendall(b"".join(MESSAGE % number for number in numbers))

    def rotate(self, turn: int) -> None:
        # A file may go only once it has been read, however slow the machine is.
        self.catch_up()
        for old, new in (("app.log.1", "app.log.2"), ("app.log", "app.log.1")):
            with suppress(FileNotFoundError):
                (self.process.folder / old).rename(self.process.folder / new)

    def push(self, turn: int) -> None:
        module = self.process.folder / f"{turn % VERSIONS}.wasm"
        if not module.exists():
            programs.unique(self.rig.file(MODULE), module)
        self.rig.tell(self.process.folder, "module", "push", "redact", module)

    def reload(self, turn: int) -> None:
        (self.process.folder / "weir.kdl").write_text(CONFIG % (turn + 1))
        self.rig.tell(self.process.folder, "reload")

    def sample(self, turn: int) -> None:
        disk, own = 0, f"/proc/{self.process.child.pid}"
        for path in (self.process.folder / "weir-data").rglob("*"):
            with suppress(FileNotFoundError):
                disk += path.stat().st_blocks * 512
        counts = [len(os.listdir(f"{own}/{name}")) for name in ("fd", "task")]
        self.samples.append(
            dict(zip(SLACK, [self.process.memory("VmRSS"), *counts, disk / 2**20], strict=True))
        )

    def catch_up(self) -> None:
        self.process.wait_for(
            "the outputs", lambda: all(it.read() >= self.sent for it in self.followers), 0.02
        )


def run(
    soak: Soak, seconds: float, rate: int, periods: dict[Callable[[int], None], float]
) -> list[int]:
    """Returns how often each action was taken. Each comes right after a write, to meet events."""
    start, turns = time.monotonic(), dict.fromkeys(periods, 0)
    while (now := time.monotonic() - start) < seconds:
        for action in periods:
            if now >= (turns[action] + 1) * periods[action]:
                soak.send(int((time.monotonic() - start) * rate / 2))
                action(turns[action])
                turns[action] += 1
        soak.send(int((time.monotonic() - start) * rate / 2))
        time.sleep(0.1)
    soak.catch_up()
    return list(turns.values())


def report(rig: Rig, samples: list[dict[str, float]]) -> None:
    """The first quarter is for warming up, in which the journal reaches its size."""
    heading("<Figure", "First quarter", "Second", "Third", "Last", "Highest", "<Goal")
    for name, slack in SLACK.items():
        values = [it[name] for it in samples]
        quarters = [
            median(values[len(values) * n // 4 : len(values) * (n + 1) // 4]) for n in range(4)
        ]
        is_flat = quarters[3] <= 1.05 * quarters[1] + slack
        rig.failures += not is_flat
        rig.record(name=name, is_flat=is_flat, samples=values)
        row(name, *(f"{it:.0f}" for it in [*quarters, max(values)]), verdict("flat", is_flat))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument(
        "--minutes", type=float, default=30, help="at least 8: the journal grows at first"
    )
    parser.add_argument("--rate", type=int, default=2000, help="events a second, over two sources")
    parser.add_argument("--no-reload", action="store_true")
    options = parser.parse_args()
    seconds = 60 * options.minutes
    with Rig(options) as rig, rig.folder(CONFIG % 0, [MODULE]) as folder:
        followers = [
            Follower(folder / "out/app.jsonl", b'"status_class":"2xx"'),
            Follower(folder / "out/sys.jsonl", b'"reloads":'),
        ]
        with rig.node(folder) as process:
            soak = Soak(rig, process, process.connect(), followers)
            periods: dict[Callable[[int], None], float] = {
                soak.rotate: 7,
                soak.push: 13,
                soak.reload: seconds if options.no_reload else 11,
            }
            periods[soak.sample] = min(5, seconds / 40)
            rotations, pushes, reloads, _ = run(soak, seconds, options.rate, periods)
            cpu = 100 * process.cpu_so_far() / seconds
        if any(it.read() != soak.sent for it in followers):
            raise RuntimeError("the stop repeated events")
        report(rig, soak.samples)
        print(
            f"\n{2 * soak.sent:,} events in {options.minutes:g} minutes, with {rotations} rotations, {pushes} pushes and {reloads} reloads.",
            end=" ",
        )
        print(f"None was lost, repeated or out of order. The node took {cpu:.1f}% of a core.")
    sys.exit(rig.failures > 0)


if __name__ == "__main__":
    main()
