"""Drops health checks, and adds a class to every other request's status."""

import weir


@weir.filter(stateless=True)
def classify(event: weir.Event) -> weir.Event | None:
    if event.get("path") == "/healthz":
        return None
    event["status_class"] = f"{event['status'] // 100}xx"
    return event
