"""Every output."""

import json
from dataclasses import replace

import expect
import inputs
import receivers
from case import (
    FB_HTTP,
    FLUENT_BIT,
    HTTP,
    NEXT,
    Case,
    fb_output,
    fb_send,
    fb_tail,
    file,
    output,
    tail,
)
from cases_shared import (
    APPLICATION,
    FB_RETAG,
    FB_TAGGED,
    FILED,
    KAFKA,
    RETAGGED,
    SAME,
    TEXT,
)
from check import Result
from inputs import UNREPEATED, Input, Record


def put(line: str) -> Record:
    _, metric, time, value, host = line.split()
    tags = {"host": host.removeprefix("host=")}
    return {"metric": metric, "timestamp": int(time), "value": json.loads(value), "tags": tags}


# Fluent Bit sends a map of metadata with each event.
FORWARDED = replace(SAME, extra=["_metadata"])
POINTS = Input(inputs.points, UNREPEATED)
OPENTSDB = f'{NEXT}; metric "web.bytes" value=bytes; tags host'
OUTPUTS = [
    Case(
        "output-reroute",
        "a new tag, and then a file",
        tail() + 'match app { output reroute { tag "web.%{method}" } }\n' + file("tag-key tag"),
        {FLUENT_BIT: fb_tail() + FB_RETAG + FB_TAGGED},
        RETAGGED,
        events=200_000,
    ),
    Case(
        "output-discard",
        "nothing",
        tail() + "match { output discard }",
        {},
        Result(lambda _: None),
        once=True,
    ),
    Case(
        "output-text",
        "a file of plain lines",
        tail("") + file("format text"),
        {
            FLUENT_BIT: fb_tail("key message")
            + fb_output("file", "file out/all.jsonl; format template; template {message}")
        },
        replace(TEXT, parse=expect.text),
        APPLICATION,
        600_000,
    ),
    Case(
        "output-paths",
        "16 files, named by a field",
        tail() + output("file", 'path "out/%{host}.jsonl"'),
        {
            FLUENT_BIT: fb_tail()
            + fb_output("file", "path out; file $host.jsonl; fallback_file other; format plain")
        },
        FILED,
    ),
    Case(
        "output-gzip",
        "a compressed file",
        tail() + file("gzip"),
        stored="gzip",
        once=True,
        events=200_000,
    ),
    Case(
        "output-stdout",
        "JSON lines on standard output",
        tail() + output("stdout", "format json"),
        {FLUENT_BIT: fb_tail() + fb_output("stdout", "format json_lines; json_date_key false")},
    ),
    Case(
        "output-forward",
        "Forward",
        tail() + output("forward", NEXT),
        {FLUENT_BIT: fb_tail() + fb_send("forward")},
        FORWARDED,
        receiver=receivers.forward,
        stored="forward",
    ),
    Case(
        "output-forward-gzip",
        "Forward, compressed",
        tail() + output("forward", f"{NEXT}; compress gzip"),
        {FLUENT_BIT: fb_tail() + fb_send("forward", "compress gzip")},
        FORWARDED,
        events=140_000,
        receiver=receivers.forward,
        stored="forward",
    ),
    Case(
        "output-http-gzip",
        "posts, compressed",
        tail() + output("http", f"{HTTP}; gzip"),
        {FLUENT_BIT: fb_tail() + fb_send("http", f"{FB_HTTP}; compress gzip")},
        events=140_000,
        receiver=receivers.http,
    ),
    Case(
        "output-opentsdb",
        "data points over HTTP",
        tail() + output("opentsdb", OPENTSDB),
        {},
        Result(expect.point, is_ordered=False),
        POINTS,
        60_000,
        receiver=receivers.arrays,
    ),
    Case(
        "output-telnet",
        "data points over telnet",
        tail() + output("opentsdb", f"{OPENTSDB}; protocol telnet"),
        {},
        Result(expect.point, parse=put),
        POINTS,
        60_000,
        receiver=receivers.raw,
    ),
    Case(
        "output-kafka",
        "a topic of JSON",
        tail() + output("kafka", f'{KAFKA}; topic (env)"RUN"'),
        result=replace(SAME, extra=["time"]),
        stored="kafka",
        server="kafka",
        once=True,
    ),
    Case(
        "output-hdfs",
        "a file in HDFS",
        tail() + output("hdfs", 'path (env)"HDFS_PATH"'),
        stored="hdfs",
        server="hdfs",
        once=True,
    ),
]
