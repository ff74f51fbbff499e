"""Every source and format."""

import json
from dataclasses import replace
from functools import partial

import expect
import inputs
import senders
from case import (
    FB_FORWARD,
    Case,
    fb_listen,
    fb_tail,
    listen,
    tail,
)
from cases_shared import (
    APPLICATION,
    KAFKA,
    SAME,
    TEXT,
    UNORDERED,
    source,
    syslog,
)
from check import Result
from inputs import ACCESS, Input

# Fluent Bit calls a line `log`, and leaves a line feed on some.
LOG = [(rb'"log":', b'"message":'), (rb'\\n"', b'"')]


def formatted(name: str, input: Input, result: Result, theirs: str, options: str = "") -> Case:
    ours = tail(f"format {name}; {options}")
    return source(f"format-{name}", f"tail, `format {name}`", ours, fb_tail(theirs), result, input)


SOURCES = [
    replace(syslog("source-tcp", "syslog over TCP", "", "mode tcp"), sender=senders.stream),
    replace(
        syslog(
            "source-udp", "syslog over UDP", "transport udp", "mode udp; receive_buffer_size 4M"
        ),
        sender=senders.datagrams,
        events=140_000,
    ),
    replace(
        syslog(
            "source-tls",
            "syslog over TLS",
            'tls { cert "tls.pem"; key "tls.pem" }',
            "mode tcp; tls on; tls.verify off; tls.crt_file tls.pem; tls.key_file tls.pem",
        ),
        sender=senders.tls,
        needs=["tls.pem"],
    ),
    replace(
        source(
            "source-forward",
            "packed Forward",
            listen("forward"),
            FB_FORWARD,
            SAME,
            replace(ACCESS, encode=inputs.forward),
        ),
        sender=senders.stream,
    ),
    replace(
        source(
            "source-http",
            "posts of 1,000 records",
            listen("http"),
            fb_listen("http", "buffer_chunk_size 1M"),
            UNORDERED,
        ),
        sender=senders.posts,
    ),
    replace(
        source(
            "source-kafka",
            "a topic of JSON",
            f'source kafka {{ {KAFKA}; topic (env)"TOPIC"; group (env)"RUN" }}\n',
            None,
        ),
        server="kafka",
    ),
]

CONTAINER = partial(Result, rewrites=LOG, extra=["time", "_p"])
FORMATS = [
    formatted("text", APPLICATION, TEXT, "key message"),
    formatted("logfmt", Input(inputs.logfmt), Result(expect.logfmt), "parser logfmt"),
    formatted(
        "regex",
        APPLICATION,
        Result(partial(expect.groups, expect.APPLICATION)),
        "parser application",
        f'regex #"{expect.APPLICATION}"#',
    ),
    formatted("nginx", Input(inputs.nginx), Result(expect.nginx), "parser nginx"),
    formatted(
        "syslog",
        Input(inputs.auth_log),
        Result(partial(expect.groups, expect.AUTH_LOG), extra=["time"]),
        "parser auth_log",
    ),
    formatted(
        "cri",
        Input(inputs.cri),
        CONTAINER(lambda it: {"message": it.split(" ", 3)[3], "stream": "stdout"}),
        "multiline.parser cri",
    ),
    formatted(
        "docker",
        Input(inputs.docker),
        CONTAINER(lambda it: {"message": json.loads(it)["log"][:-1], "stream": "stdout"}),
        "multiline.parser docker",
    ),
    source(
        "format-multiline",
        "stack traces",
        tail(r'multiline { start #"^\d{4}-"#; timeout "1500ms" }'),
        fb_tail("multiline.parser traces"),
        Result(expect.text, LOG),
        Input(inputs.traces),
        140_000,
    ),
    source(
        "format-sjis",
        "text in Shift JIS",
        tail("encoding shift_jis"),
        # Fluent Bit loses lines where a read ends within a character.
        None,
        TEXT,
        Input(inputs.japanese, encode=partial(inputs.text, encoding="shift_jis")),
    ),
    source(
        "format-gzip",
        "JSON lines in a `.gz` file",
        tail(),
        None,
        SAME,
        replace(ACCESS, encode=inputs.gzipped, suffix=".gz"),
    ),
]
