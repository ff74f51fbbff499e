"""Does what each event's field `do` says."""

import logging
from collections.abc import Iterator
from datetime import timedelta

import weir

seen = 0


@weir.filter
class Conformance:
    def __init__(self, label: str, tick: timedelta | None = None) -> None:
        self.label, self.tick_interval, self.is_armed = label, tick, False

    def filter(self, event: weir.Event) -> weir.Event | list[dict[str, str]] | None:
        global seen
        seen += 1
        match event.get("do"):
            case "drop":
                return None
            case "reject":
                raise weir.Reject("not wanted")
            case "label":
                event["label"] = self.label
            case "edit":
                event.pop("gone", None)
                event["status"] = "changed"
            case "split":
                return [{"item": item} for item in event["items"]]
            case "retag":
                event.tag = f"new.{event.tag}"
            case "time":
                event["seconds"], event["nanoseconds"] = divmod(event.time_ns, 10**9)
                event.time_ns += 10**9 + 1
            case "big":
                event["next"] = event["n"] + 1
            case "state":
                event["total"] = weir.state["total"] = weir.state.get("total", 0) + 1
            case "fail":
                weir.state["total"] = 999
                event["label"] = "spoiled"
                raise ValueError("boom")
            case "global":
                event["seen"] = seen
            case "log":
                logging.warning("logged")
                print("printed")
                weir.count("greetings", 2)
                weir.gauge("level", 1.5)
            case "arm":
                self.is_armed = True
                return None
        return event

    def tick(self, last: bool) -> Iterator[weir.Event]:
        if self.is_armed:
            self.is_armed = False
            yield weir.Event({"last": last}, tag="ticked")
