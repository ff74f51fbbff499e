"""Seeded inputs. Each is a block of distinct lines, repeated, which makes it cheap to check."""

import gzip
import json
import os
import struct
import tempfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from pathlib import Path
from random import Random
from typing import Any

import make_logs
from make_logs import AGENTS, WORDS, address

Record = dict[str, Any]
Lines = Callable[[Random, int], Iterator[str]]


def text(lines: list[str], encoding: str = "utf-8") -> bytes:
    return "".join(line + "\n" for line in lines).encode(encoding)


@dataclass(frozen=True)
class Input:
    lines: Lines
    block: int = 20_000
    encode: Callable[[list[str]], bytes] = text
    files: int = 1
    suffix: str = ".log"


@dataclass(frozen=True)
class Data:
    lines: list[str]
    repeats: int
    folder: Path

    @property
    def events(self) -> int:
        return len(self.lines) * self.repeats


@lru_cache(maxsize=4)
def block(lines: Lines, count: int, seed: int) -> list[str]:
    return list(lines(Random(seed), count))


def make(source: Input, events: int, seed: int, cache: Path) -> Data:
    """About that many events, in files that are written only if the cache lacks them."""
    lines = block(source.lines, min(source.block, events), seed)
    repeats = round(events / len(lines))
    parts = [source.encode(lines[start :: source.files]) for start in range(source.files)]
    folder = cache / f"{source.lines.__name__}-{zlib.crc32(b''.join(parts)):08x}-{repeats}"
    if not folder.exists():
        partial = Path(tempfile.mkdtemp(dir=cache))
        for number, part in enumerate(parts):
            with (partial / f"{number}{source.suffix}").open("wb") as file:
                file.writelines([part] * repeats)
        partial.rename(folder)
        os.sync()
    return Data(lines, repeats, folder)


def dumps(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def pack(value: Record | str | int | float) -> bytes:
    """msgpack, for the small values of these inputs."""
    match value:
        case dict():
            return bytes([0x80 + len(value)]) + b"".join(pack(k) + pack(value[k]) for k in value)
        case str():
            data = value.encode()
            return bytes([0xA0 + len(data)] if len(data) < 32 else [0xD9, len(data)]) + data
        case int():
            return struct.pack(">BH", 0xCD, value) if value < 2**16 else b"\xce" + value.to_bytes(4)
        case float():
            return struct.pack(">Bd", 0xCB, value)


def forward(lines: list[str]) -> bytes:
    """PackedForward messages of up to 1,000 events, tagged with `service` where there is one."""
    messages, time = [], b"\x92\xd7\x00" + struct.pack(">II", 1_792_165_320, 0)
    for start in range(0, len(lines), 1000):
        records = map(json.loads, lines[start : start + 1000])
        for tag, group in groupby(records, lambda record: record.get("service", "app")):
            entries = b"".join(time + pack(record) for record in group)
            messages.append(b"\x92" + pack(tag) + b"\xc6" + len(entries).to_bytes(4) + entries)
    return b"".join(messages)


def requests(rng: Random, count: int) -> Iterator[Record]:
    return map(json.loads, make_logs.access(rng, count))


def sentence(rng: Random, words: int) -> str:
    return " ".join(
        rng.choices(["the", "request", "failed", "after", "retry", *WORDS[:4]], k=words)
    )


def short(rng: Random, count: int) -> Iterator[str]:
    for seq in range(count):
        yield dumps({"seq": 100_000 + seq, "level": "info", "message": sentence(rng, 6)[:18]})


def long(rng: Random, count: int) -> Iterator[str]:
    for seq in range(count):
        yield dumps({"seq": seq, "level": "info", "message": sentence(rng, 3000)[:16_000]})


def fields(rng: Random, count: int) -> Iterator[str]:
    for _ in range(count):
        values = (rng.choice(WORDS) if n % 2 else rng.randrange(10**6) for n in range(100))
        yield dumps({f"field_{number}": value for number, value in enumerate(values)})


def kubernetes(rng: Random, count: int) -> Iterator[str]:
    for seq in range(count):
        app, revision = rng.choice(WORDS[:4]), rng.randbytes(5).hex()
        labels = {"app.kubernetes.io/name": app, "pod-template-hash": revision, "tier": "backend"}
        pod = {
            "pod_name": f"{app}-{revision}-{rng.randrange(10**5)}",
            "namespace_name": "shop",
            "pod_id": rng.randbytes(16).hex(),
            "labels": labels,
            "annotations": {"prometheus.io/scrape": "true", "prometheus.io/port": "9090"},
            "ips": [address(rng), address(rng)],
            "owners": [{"kind": "ReplicaSet", "name": f"{app}-{revision}", "controller": True}],
            "container": {"name": app, "image": f"example.com/{app}:1.{seq % 9}", "restarts": 0},
        }
        time = f"2026-10-16T15:42:{seq % 60:02}.{seq:09}Z"
        yield dumps({"time": time, "stream": "stdout", "log": sentence(rng, 12), "kubernetes": pod})


def japanese(rng: Random, count: int) -> Iterator[str]:
    for seq in range(count):
        yield f"{seq} " + " ".join(
            rng.choices(["注文を受け付けました", "在庫", "エラー", "id=7"], k=12)
        )


def escapes(rng: Random, count: int) -> Iterator[str]:
    """Every other line spells its CJK with \\u, as Python and Java do by default."""
    pieces = [
        '"quoted"',
        "C:\\logs\\app",
        "\n\tat ",
        "注文を受け付けました",
        "订单已创建",
        "오류",
        "🙂",
        "\x1b[0m",
    ]
    for seq in range(count):
        record = {"seq": seq, "message": " ".join(rng.choices(pieces, k=20))}
        yield json.dumps(record, ensure_ascii=seq % 2 == 0, separators=(",", ":"))


def tagged(tags: int, run: int) -> Lines:
    """Requests with so many values of `service`, each for `run` events on end."""

    def services(rng: Random, count: int) -> Iterator[str]:
        for seq, record in enumerate(requests(rng, count)):
            yield dumps(record | {"service": f"svc.s{seq // run * 7919 % tags}"})

    return services


def logfmt(rng: Random, count: int) -> Iterator[str]:
    for it in requests(rng, count):
        plain = " ".join(f"{key}={it[key]}" for key in ("ts", "seq", "host", "path", "status"))
        yield f'{plain} level=info msg="{sentence(rng, 8)}"'


def nginx(rng: Random, count: int) -> Iterator[str]:
    for it in requests(rng, count):
        start = f"{it['remote_addr']} - - [16/Oct/2026:{it['ts'][11:19]} +0000]"
        request = f'"{it["method"]} {it["path"]} HTTP/1.1" {it["status"]} {it["bytes"]}'
        yield f'{start} {request} "{it["referer"]}" "{rng.choice(AGENTS[:4])}"'


def auth_log(rng: Random, count: int) -> Iterator[str]:
    for line in make_logs.syslog(rng, count):
        _, time, host, ident, pid, _, _, message = line.split(" ", 7)
        yield f"Oct 16 {time[11:19]} {host} {ident}[{pid}]: {message}"


def application(rng: Random, count: int) -> Iterator[str]:
    for seq in range(count):
        time = f"2026-10-16 15:42:{seq // 1000 % 60:02}.{seq % 1000:03}"
        yield f"{time} {rng.choice(['INFO', 'WARN'])} [worker-{seq % 8}] {sentence(rng, 12)} {seq}"


def traces(rng: Random, count: int) -> Iterator[str]:
    """One record in five has a stack trace."""
    for line in application(rng, count):
        depth = rng.choice([0, 0, 0, 0, 10])
        yield line + "".join(f"\n\tat com.example.Shop.run(Shop.java:{n})" for n in range(depth))


def cri(rng: Random, count: int) -> Iterator[str]:
    for seq, line in enumerate(application(rng, count)):
        yield f"2026-10-16T15:42:07.{seq:09}Z stdout F {line}"


def docker(rng: Random, count: int) -> Iterator[str]:
    for seq, line in enumerate(application(rng, count)):
        yield dumps(
            {"log": line + "\n", "stream": "stdout", "time": f"2026-10-16T15:42:07.{seq:09}Z"}
        )


def personal(rng: Random, count: int) -> Iterator[str]:
    """Requests, of which one in five also has an e-mail address or a card number."""
    secrets = ["mail to ann@example.com", "paid with 4111 1111 1111 1111", *["ok"] * 8]
    for record in requests(rng, count):
        yield dumps(record | {"note": rng.choice(secrets)})


def retried(rng: Random, count: int) -> Iterator[str]:
    """Every tenth line repeats the id of the one before it."""
    for seq in range(count):
        is_retry = seq % 10 == 9
        yield dumps({"id": f"req-{seq - is_retry}", "retry": is_retry, "user": rng.randrange(5000)})


def points(rng: Random, count: int) -> Iterator[str]:
    for seq in range(count):
        yield dumps(
            {
                "time": 1_792_165_320_000 + seq,
                "host": f"web-{seq % 16}",
                "bytes": rng.randrange(10**6),
            }
        )


def gzipped(lines: list[str]) -> bytes:
    return gzip.compress(text(lines), 6, mtime=0)


ACCESS, SYSLOG = Input(make_logs.access), Input(make_logs.syslog)
# For jobs with a memory, to which a repeated block would be a different job.
UNREPEATED = 10**9
