"""Sends numbered events with fluent-logger: HOST PORT COUNT."""

import sys

from fluent import sender

host, port, count = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
for name, precise, time in [("seconds", False, 1772600767), ("nanos", True, 1772600767.5)]:
    logger = sender.FluentSender("app", host, port, timeout=90, nanosecond_precision=precise)
    for n in range(count):
        record = {"n": n, "text": "café", "more": [1.5, None, {"ok": True}]}
        assert logger.emit_with_time(name, time, record), logger.last_error
    logger.close()
