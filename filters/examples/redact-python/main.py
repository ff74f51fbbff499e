"""Drops health checks, hides the last octet of the client's address, and adds a status class."""

import weir


@weir.filter(stateless=True)
def redact(event: weir.Event) -> weir.Event | None:
    if event.get("path") == "/healthz":
        return None
    network, dot, _ = event["remote_addr"].rpartition(".")
    if not dot:
        raise weir.Reject("remote_addr is not an IPv4 address")
    event["remote_addr"] = f"{network}.0"
    event["status_class"] = f"{event['status'] // 100}xx"
    return event
