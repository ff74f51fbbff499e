"""Every source, format, filter, language and output, and inputs that nothing was tuned to."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import expect
import inputs
import receivers
import senders
from case import (
    FB_FILE,
    FB_FORWARD,
    FB_HTTP,
    FB_STAMPED,
    FB_SYSLOG,
    FLUENT_BIT,
    HTTP,
    LUA,
    NEXT,
    STAMP,
    SYSLOG_EXTRA,
    Case,
    fb_filter,
    fb_listen,
    fb_lua,
    fb_output,
    fb_send,
    fb_tail,
    file,
    listen,
    output,
    tail,
)
from cases_main import FB_EXTRACT, REDACT
from check import Result
from inputs import ACCESS, SYSLOG, UNREPEATED, Input, Record

SAME, TEXT = Result(expect.same), Result(expect.text)
# Fluent Bit sends a map of metadata with each event.
FORWARDED = replace(SAME, extra=["_metadata"])
UNORDERED = replace(SAME, is_ordered=False)
FILED = replace(UNORDERED, is_filed=True)
MESSAGES = Result(expect.syslog, extra=SYSLOG_EXTRA)
APPLICATION = Input(inputs.application)
# Fluent Bit calls a line `log`, and leaves a line feed on some.
LOG = [(rb'"log":', b'"message":'), (rb'\\n"', b'"')]
# Its default format, which alone has the tag, is `TAG: [TIME, RECORD]`.
FB_TAGGED = fb_output("file", "file out/all.jsonl")
WITHOUT_TIME = [(rb": \[\d+\.\d+, \{", b" {")]
KAFKA = 'brokers (env)"SERVER"; format json'


def with_tag(line: str) -> Record:
    if line.startswith("{"):
        return expect.same(line)
    tag, _, record = line.partition(" ")
    return expect.same(record.removesuffix("]")) | {"tag": tag}


def put(line: str) -> Record:
    _, metric, time, value, host = line.split()
    tags = {"host": host.removeprefix("host=")}
    return {"metric": metric, "timestamp": int(time), "value": json.loads(value), "tags": tags}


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


def lines(name: str, about: str, input: Input, events: int) -> Case:
    result = SAME if input.files == 1 else UNORDERED
    return source(name, about, tail(), fb_tail(), result, input, events)


def formatted(name: str, input: Input, result: Result, theirs: str, options: str = "") -> Case:
    ours = tail(f"format {name}; {options}")
    return source(f"format-{name}", f"tail, `format {name}`", ours, fb_tail(theirs), result, input)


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


def syslog(name: str, about: str, ours: str, theirs: str) -> Case:
    return source(
        name,
        about,
        listen("syslog", ours),
        fb_listen("syslog", f"{FB_SYSLOG}; {theirs}"),
        MESSAGES,
        SYSLOG,
    )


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


def adding(**fields: object) -> Callable[[str], Record]:
    return lambda line: expect.same(line) | fields


FB_RETAG = fb_filter(
    "rewrite_tag", "rule $method . web.$method false; emitter_mem_buf_limit 1G", "app"
)
RETAGGED = Result(expect.retagged, WITHOUT_TIME, parse=with_tag, is_ordered=False)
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

WIDE = SOURCES + FORMATS + FILTERS + LANGUAGES + OUTPUTS + UNTUNED
