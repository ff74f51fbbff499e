"""Inputs that nothing was tuned to."""

from dataclasses import replace

import expect
import inputs
import senders
from case import (
    FB_FORWARD,
    FLUENT_BIT,
    Case,
    fb_filter,
    fb_listen,
    fb_output,
    fb_tail,
    file,
    listen,
    tail,
)
from cases_shared import (
    FB_TAGGED,
    FILED,
    MESSAGES,
    SAME,
    UNORDERED,
    WITHOUT_TIME,
    source,
    syslog,
    with_tag,
)
from check import Result
from inputs import ACCESS, Input


def lines(name: str, about: str, input: Input, events: int) -> Case:
    result = SAME if input.files == 1 else UNORDERED
    return source(name, about, tail(), fb_tail(), result, input, events)


TAGGED = Result(expect.tagged, WITHOUT_TIME, parse=with_tag, is_ordered=False)
# Fluent Bit hangs when one flush has over about 8,000 tags, so it takes them in small doses.
FB_DOSED_FORWARD = fb_listen("forward", "threaded on; buffer_chunk_size 32k; buffer_max_size 16M")
BY_SERVICE = tail(tag="%{service}")
FB_BY_SERVICE = fb_tail() + fb_filter(
    "rewrite_tag", "rule $service . $service false; emitter_mem_buf_limit 1G", "app"
)
RULES = "".join(
    f'match "svc.s{n}.**" {{ output file {{ path "out/svc.s{n}.jsonl" }} }}\n' for n in range(200)
)
FB_RULES = "".join(
    fb_output("file", f"file out/svc.s{n}.jsonl; format plain; workers 0", f"svc.s{n}")
    for n in range(200)
)
UNTUNED = [
    lines("short", "60-byte lines", Input(inputs.short), 800_000),
    replace(lines("long", "16 KB lines", Input(inputs.long, 500), 10_000), goal=None),
    lines("fields", "100 fields", Input(inputs.fields, 2000), 40_000),
    lines("kubernetes", "nested Kubernetes records", Input(inputs.kubernetes, 10_000), 140_000),
    lines("escapes", "escapes and CJK", Input(inputs.escapes, 10_000), 200_000),
    lines("files", "1,000 files", replace(ACCESS, files=1000), 300_000),
    replace(
        syslog("connections", "1,000 connections", "", "mode tcp; net.backlog 1024"),
        result=replace(MESSAGES, is_ordered=False),
        sender=senders.crowd,
    ),
    Case(
        "tags",
        "10,000 tags, over Forward",
        listen("forward") + file("tag-key tag"),
        {FLUENT_BIT: FB_DOSED_FORWARD + FB_TAGGED},
        TAGGED,
        Input(inputs.tagged(10_000, 2), encode=inputs.forward),
        60_000,
        senders.stream,
        fb_flush=0.01,
    ),
    Case(
        "tags-mixed",
        "10,000 tags, from a field",
        BY_SERVICE + file("tag-key tag"),
        # Here Fluent Bit hangs, or with a limit on its buffer leaves some tags unchanged.
        {},
        TAGGED,
        Input(inputs.tagged(10_000, 1)),
        200_000,
    ),
    Case(
        "rules",
        "200 match rules, over Forward",
        listen("forward") + RULES,
        {FLUENT_BIT: FB_FORWARD + FB_RULES},
        FILED,
        Input(inputs.tagged(200, 100), encode=inputs.forward),
        sender=senders.stream,
    ),
    Case(
        "rules-mixed",
        "200 match rules, tags from a field",
        BY_SERVICE + RULES,
        {FLUENT_BIT: FB_BY_SERVICE + FB_RULES},
        FILED,
        Input(inputs.tagged(200, 1)),
        200_000,
    ),
    replace(
        source(
            "trickle",
            "ten events a second",
            tail(path="live.log"),
            fb_tail(path="live.log"),
            events=30,
        ),
        sender=senders.trickle,
        is_steady=True,
        goal=None,
    ),
]
