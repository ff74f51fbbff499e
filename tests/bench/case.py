"""What a case is, and the pieces of configuration that cases share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import expect
from check import Result
from inputs import ACCESS, Data, Input
from process import Process
from receivers import Receiver

FLUENT_BIT, LUA, WASM, RSYSLOG = "Fluent Bit", "Fluent Bit, Lua", "Fluent Bit, wasm", "rsyslog"


@dataclass(frozen=True)
class Case:
    """A job. It reads the folder `in` or is sent its input, and writes to the folder `out`."""

    name: str
    about: str
    weir: str
    peers: Mapping[str, str] = field(default_factory=dict)
    result: Result = Result(expect.same)
    input: Input = ACCESS
    events: int = 300_000
    sender: Callable[[Process, Data], None] | None = None
    receiver: Receiver | None = None
    # Where the events go, unless it is to JSON lines in `out`.
    stored: Literal["forward", "gzip", "kafka", "hdfs"] | None = None
    server: Literal["kafka", "hdfs"] | None = None
    # Files that programs.py builds, for the configurations to name.
    needs: Sequence[str] = ()
    # `weir run --once`, where the end cannot be seen in the output.
    once: bool = False
    # Leaves the start and the stop out of the figures.
    is_steady: bool = False
    # The seconds between Fluent Bit's flushes.
    fb_flush: float = 0.2
    # How many times less CPU than the best peer weir should take.
    goal: float | None = 2


def tail(options: str = "format json", tag: str = "app", path: str = "in/*") -> str:
    return f'source tail {{ path "{path}"; tag "{tag}"; {options} }}\n'


def listen(kind: str, options: str = "") -> str:
    return f'source {kind} {{ listen (env)"LISTEN"; {options} }}\n'


def output(kind: str, options: str) -> str:
    return f'match "**" {{ output {kind} {{ {options} }} }}\n'


def file(options: str = "") -> str:
    return output("file", f'path "out/all.jsonl"; {options}')


def section(kind: str, settings: str) -> str:
    """A section for Fluent Bit, from settings between semicolons."""
    return f"[{kind}]\n" + "".join(f"    {it.strip()}\n" for it in settings.split(";") if it)


def fb_tail(settings: str = "parser json", path: str = "in/*") -> str:
    sizes = "buffer_chunk_size 256k; buffer_max_size 1M; static_batch_size 2M; mem_buf_limit 64M"
    start = f"name tail; tag app; path {path}; read_from_head on; file_cache_advise off"
    return section("INPUT", f"{start}; {sizes};{settings}")


def fb_listen(name: str, settings: str) -> str:
    return section("INPUT", f"name {name}; listen 127.0.0.1; port ${{PORT}};{settings}")


def fb_filter(name: str, settings: str, match: str = "*") -> str:
    return section("FILTER", f"name {name}; match {match};{settings}")


def fb_output(name: str, settings: str, match: str = "*") -> str:
    return section("OUTPUT", f"name {name}; match {match};{settings}")


def fb_send(name: str, settings: str = "") -> str:
    return fb_output(name, f"host 127.0.0.1; port ${{NEXT_PORT}};{settings}")


def fb_lua(function: str) -> str:
    return fb_filter("lua", f"script filters.lua; call {function}")


FB_FILE = fb_output("file", "file out/all.jsonl; format plain")
# Its file output cannot add the time to a record.
FB_STAMPED = fb_output(
    "stdout", "format json_lines; json_date_key timestamp; json_date_format epoch_ms"
)
FB_SYSLOG = "parser rfc5424; buffer_chunk_size 256k; buffer_max_size 1M"
FB_FORWARD = fb_listen("forward", "buffer_chunk_size 1M; buffer_max_size 16M")
FB_HTTP = "uri /app; format json_lines; json_date_key false; log_response_payload false"
HTTP = 'url (env)"NEXT_URL"; time-key #false'
NEXT = 'endpoint (env)"NEXT"'
STAMP = (rb'"timestamp": ?\d{10,13}\b', b'"timestamp":0')
SYSLOG_EXTRA = ("facility", "severity", "peer", "pri", "time", "msgid", "data")
