"""What each job must write for a line, worked out with no collector."""

import json
import re
import socket
from collections import Counter

from inputs import Record

HOST_NAME = socket.gethostname()
LOGIN = r"for (?<user>\w+) from (?<ip>[0-9.]+)"
APPLICATION = r"^(?<time>\S+ \S+) (?<level>\w+) \[(?<thread>[^\]]+)\] (?<message>.*)$"
AUTH_LOG = r"^\w+ \d+ \S+ (?<host>\S+) (?<ident>\w+)\[(?<pid>\d+)\]: (?<message>.*)$"
NGINX = (
    r'^(?<remote_addr>\S+) - - \[(?<time>[^\]]+)\] "(?<method>\S+) (?<path>\S+) (?<protocol>\S+)" '
    r'(?<status>\d+) (?<bytes>\d+) "(?:-|(?<referer>[^"]*))" "(?<user_agent>[^"]*)"$'
)


def same(line: str) -> Record:
    record: Record = json.loads(line)
    return record


def text(line: str) -> Record:
    return {"message": line}


def groups(pattern: str, line: str) -> Record:
    found = re.search(pattern.replace("(?<", "(?P<"), line)
    return {key: value for key, value in found.groupdict().items() if value} if found else {}


def redact(line: str) -> Record | None:
    record = same(line)
    if record["path"] == "/healthz":
        return None
    record["remote_addr"] = record["remote_addr"].rpartition(".")[0] + ".0"
    record["status_class"] = f"{record['status'] // 100}xx"
    return record


def syslog(line: str) -> Record:
    _, _, host, ident, pid, _, _, message = line.split(" ", 7)
    return {"host": host, "ident": ident, "pid": pid, "message": message}


def intercepted(line: str) -> Record | None:
    record = syslog(line)
    if record["message"].isdigit():
        return None
    login = groups(LOGIN, record["message"])
    return record | {"timestamp": 0, "collector": HOST_NAME} | login


def tagged(line: str) -> Record:
    record = same(line)
    return record | {"tag": record["service"]}


def logfmt(line: str) -> Record:
    return {key: value.strip('"') for key, value in re.findall(r'(\w+)=("[^"]*"|\S+)', line)}


def nginx(line: str) -> Record:
    record = groups(NGINX, line)
    return record | {key: int(record[key]) for key in ("status", "bytes")}


def modified(line: str) -> Record:
    record = same(line) | {"env": "prod"}
    record["client"] = record.pop("remote_addr")
    del record["referer"]
    return record


def retagged(line: str) -> Record:
    record = same(line)
    return record | {"tag": f"web.{record['method']}"}


def replaced(line: str) -> Record:
    record = same(line)
    return record | {"path": re.sub(r"[0-9]+$", "ID", record["path"])}


def masked(line: str) -> Record:
    line = line.replace("ann@example.com", "[email]").replace("4111 1111 1111 1111", "[card]")
    return same(re.sub(r"\d+\.\d+\.\d+\.\d+", "[ip]", line))


def totals(records: list[Record], repeats: int) -> list[Record]:
    counts, sums = Counter[tuple[str, int]](), Counter[tuple[str, int]]()
    for record in records:
        counts[record["host"], record["status"]] += repeats
        sums[record["host"], record["status"]] += repeats * record["bytes"]
    return [
        {"host": it[0], "status": it[1], "count": counts[it], "bytes": sums[it]} for it in counts
    ]


def point(line: str) -> Record:
    it = same(line)
    return {
        "metric": "web.bytes",
        "timestamp": it["time"],
        "value": it["bytes"],
        "tags": {"host": it["host"]},
    }
