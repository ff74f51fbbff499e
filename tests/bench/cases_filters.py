"""Every built-in filter and guest language."""

from collections.abc import Callable
from dataclasses import replace

import expect
import inputs
from case import (
    FB_FILE,
    FB_STAMPED,
    FLUENT_BIT,
    LUA,
    STAMP,
    Case,
    fb_filter,
    fb_lua,
    fb_tail,
    file,
    tail,
)
from cases_main import FB_EXTRACT, REDACT
from cases_shared import FB_RETAG, FB_TAGGED, RETAGGED, SAME, UNORDERED, source
from check import Result
from inputs import ACCESS, SYSLOG, UNREPEATED, Input, Record


def filtered(
    name: str,
    options: str,
    theirs: str | None,
    of_line: Callable[[str], Record | None],
    input: Input = ACCESS,
    is_text: bool = False,
) -> Case:
    start, fb_start = (tail(""), fb_tail("key message")) if is_text else (tail(), fb_tail())
    ours = f"{start}filter {name} {{ {options} }}\n"
    return source(
        f"filter-{name}",
        f"`filter {name}`",
        ours,
        theirs and fb_start + theirs,
        Result(of_line),
        input,
    )


def language(suffix: str, name: str, events: int) -> Case:
    module = f"redact-{suffix}.wasm"
    ours = REDACT.weir.replace("redact-rust.wasm", module)
    return Case(
        f"guest-{suffix}",
        f"`redact` in {name}",
        ours,
        {LUA: REDACT.peers[LUA]},
        REDACT.result,
        events=events,
        needs=[module],
    )


def adding(**fields: object) -> Callable[[str], Record]:
    return lambda line: expect.same(line) | fields


FILTERS = [
    replace(
        filtered("timestamp", "", None, expect.same),
        peers={FLUENT_BIT: fb_tail() + FB_STAMPED},
        result=Result(adding(timestamp=0), [STAMP]),
    ),
    filtered(
        "host",
        "",
        fb_filter("record_modifier", "record hostname ${HOSTNAME}"),
        adding(hostname=expect.HOST_NAME),
    ),
    filtered(
        "static",
        "fields { dc tokyo; env prod }",
        fb_filter("record_modifier", "record dc tokyo; record env prod"),
        adding(dc="tokyo", env="prod"),
    ),
    replace(
        filtered("uuid", "", fb_filter("record_modifier", "uuid_key id"), expect.same),
        result=Result(adding(id=0), [(rb'"id":"[-0-9a-f]{36}"', b'"id":0')]),
    ),
    filtered(
        "regex-filter",
        'drop "^/health" field=path',
        fb_filter("grep", "exclude path ^/health"),
        lambda it: None if '"/healthz"' in it else expect.same(it),
    ),
    filtered(
        "regex-extractor",
        f'regex #"{expect.LOGIN}"#',
        FB_EXTRACT,
        lambda it: expect.text(it) | expect.groups(expect.LOGIN, it),
        SYSLOG,
        is_text=True,
    ),
    replace(
        filtered(
            "search-replace", 'field path; search "[0-9]+$"; replace ID', None, expect.replaced
        ),
        peers={LUA: fb_tail() + fb_lua("replace") + FB_FILE},
        events=200_000,
    ),
    filtered(
        "modify",
        "rename { remote_addr client }; set { env prod }; remove referer",
        fb_filter("modify", "rename remote_addr client; set env prod; remove referer"),
        expect.modified,
    ),
    filtered(
        "parse", "", fb_filter("parser", "key_name message; parser json"), expect.same, is_text=True
    ),
    Case(
        "filter-retag",
        "`filter retag`",
        tail() + 'filter retag { tag "web.%{method}" }\n' + file("tag-key tag"),
        {FLUENT_BIT: fb_tail() + FB_RETAG + FB_TAGGED},
        RETAGGED,
        events=200_000,
    ),
    replace(
        filtered("sample", "one-in 10; by seq", None, expect.same),
        result=replace(SAME, share=0.1),
        once=True,
    ),
    filtered("mask", "", None, expect.masked, Input(inputs.personal)),
    filtered(
        "throttle",
        "limit 1000000000",
        fb_filter("throttle", "rate 1000000000; window 5; interval 1s"),
        expect.same,
    ),
    replace(
        filtered(
            "dedupe",
            "by id",
            None,
            lambda it: None if "true" in it else expect.same(it),
            Input(inputs.retried, UNREPEATED),
        ),
        events=150_000,
    ),
    replace(
        filtered("aggregate", 'window "366d"; by host status; sum bytes', None, expect.same),
        result=replace(UNORDERED, summary=expect.totals),
        once=True,
    ),
    replace(filtered("exec", 'module "./copy.wasm"', None, expect.same), needs=["copy.wasm"]),
]

LANGUAGES = [
    language("c", "C", 200_000),
    language("go", "Go", 200_000),
    language("js", "JavaScript", 200_000),
    language("python", "Python", 200_000),
]
