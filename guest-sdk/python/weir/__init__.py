"""Write weir modules in Python.

    import weir

    @weir.filter
    def classify(event: weir.Event) -> weir.Event | None:
        if event["path"] == "/healthz":
            return None
        event["status_class"] = f"{event['status'] // 100}xx"
        return event

An event is a lazy mapping: a field is fetched when it is read, and the fields that a filter leaves
alone keep their bytes. An exception makes a dead letter of that event alone.
"""

from ._event import Event
from ._host import Node, Response, StateError, count, fetch, gauge, node, state
from ._module import Polled, Reject, Retry, filter, output, source
from ._options import ConfigError, Size
from ._values import Extension

__all__ = [
    "ConfigError",
    "Event",
    "Extension",
    "Node",
    "Polled",
    "Reject",
    "Response",
    "Retry",
    "Size",
    "StateError",
    "count",
    "fetch",
    "filter",
    "gauge",
    "node",
    "output",
    "source",
    "state",
]
