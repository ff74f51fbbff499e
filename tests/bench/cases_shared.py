"""The results and the kinds of case that several files of cases use."""

from dataclasses import replace

import expect
import inputs
from case import (
    FB_FILE,
    FB_SYSLOG,
    FLUENT_BIT,
    SYSLOG_EXTRA,
    Case,
    fb_filter,
    fb_listen,
    fb_output,
    file,
    listen,
)
from check import Result
from inputs import ACCESS, SYSLOG, Input, Record

SAME, TEXT = Result(expect.same), Result(expect.text)
UNORDERED = replace(SAME, is_ordered=False)
FILED = replace(UNORDERED, is_filed=True)
MESSAGES = Result(expect.syslog, extra=SYSLOG_EXTRA)
APPLICATION = Input(inputs.application)
# Its default format, which alone has the tag, is `TAG: [TIME, RECORD]`.
FB_TAGGED = fb_output("file", "file out/all.jsonl")
WITHOUT_TIME = [(rb": \[\d+\.\d+, \{", b" {")]
KAFKA = 'brokers (env)"SERVER"; format json'


def with_tag(line: str) -> Record:
    if line.startswith("{"):
        return expect.same(line)
    tag, _, record = line.partition(" ")
    return expect.same(record.removesuffix("]")) | {"tag": tag}


FB_RETAG = fb_filter(
    "rewrite_tag", "rule $method . web.$method false; emitter_mem_buf_limit 1G", "app"
)
RETAGGED = Result(expect.retagged, WITHOUT_TIME, parse=with_tag, is_ordered=False)


def source(
    name: str,
    about: str,
    ours: str,
    theirs: str | None,
    result: Result = SAME,
    input: Input = ACCESS,
    events: int = 300_000,
) -> Case:
    """A case that writes JSON lines."""
    peers = {FLUENT_BIT: theirs + FB_FILE} if theirs else {}
    return Case(name, about, ours + file(), peers, result, input, events)


def syslog(name: str, about: str, ours: str, theirs: str) -> Case:
    return source(
        name,
        about,
        listen("syslog", ours),
        fb_listen("syslog", f"{FB_SYSLOG}; {theirs}"),
        MESSAGES,
        SYSLOG,
    )
