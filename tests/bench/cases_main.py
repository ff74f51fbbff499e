"""The main jobs."""

from dataclasses import replace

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
    RSYSLOG,
    STAMP,
    SYSLOG_EXTRA,
    WASM,
    Case,
    fb_filter,
    fb_listen,
    fb_lua,
    fb_send,
    fb_tail,
    file,
    listen,
    output,
    tail,
)
from check import Result
from programs import HERE

EVENTS = 1_000_000
FILTER = 'filter "./redact-rust.wasm"\n'
FB_WASM = fb_filter("wasm", "wasm_path peer.module; function_name redact")
FB_EXTRACT = fb_filter("parser", "key_name message; parser login; reserve_data on; preserve_key on")
INTERCEPTORS = f"""tag sys
    filter timestamp
    filter host {{ use-ip #false; field collector }}
    filter regex-filter {{ drop "^[0-9]*$" }}
    filter regex-extractor {{ regex #"{expect.LOGIN}"# }}
"""

RELAY = Case(
    "relay",
    "tail JSON lines, and write them",
    tail() + file(),
    {FLUENT_BIT: fb_tail() + FB_FILE},
    events=EVENTS,
    goal=4,
)
REDACT = Case(
    "redact",
    "relay, through a user's filter",
    tail() + FILTER + file(),
    {LUA: fb_tail() + fb_lua("redact") + FB_FILE, WASM: fb_tail() + FB_WASM + FB_FILE},
    Result(expect.redact),
    events=EVENTS,
    needs=["redact-rust.wasm", "peer.module"],
    goal=5,
)
SYSLOG = Case(
    "syslog",
    "one connection, through four filters",
    listen("syslog", INTERCEPTORS) + file(),
    {
        FLUENT_BIT: fb_listen("syslog", f"mode tcp; {FB_SYSLOG}")
        + fb_filter("grep", "exclude message ^[0-9]*$")
        + FB_EXTRACT
        + fb_filter("record_modifier", "record collector ${HOSTNAME}")
        + FB_STAMPED,
        RSYSLOG: (HERE / "peers/rsyslog.conf").read_text(),
    },
    Result(expect.intercepted, [STAMP], SYSLOG_EXTRA),
    inputs.SYSLOG,
    EVENTS,
    senders.stream,
    goal=3.5,
)
FORWARD = Case(
    "forward",
    "Forward in and out, through the filter",
    listen("forward") + FILTER + output("forward", NEXT),
    {LUA: FB_FORWARD + fb_lua("redact") + fb_send("forward")},
    Result(expect.redact),
    replace(inputs.ACCESS, encode=inputs.forward),
    EVENTS,
    senders.stream,
    receivers.forward,
    stored="forward",
    needs=["redact-rust.wasm"],
)
POST = Case(
    "http",
    "tail JSON lines, and post them",
    tail() + output("http", HTTP),
    {FLUENT_BIT: fb_tail() + fb_send("http", FB_HTTP)},
    events=EVENTS,
    receiver=receivers.http,
)
CORE = [RELAY, REDACT, SYSLOG]
MAIN = [*CORE, FORWARD, POST]
