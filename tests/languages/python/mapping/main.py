"""Uses an event in the ways that make the SDK fetch or send more than simple fields."""

import random
import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import weir

held: list[weir.Event] = []
shared = {"count": 0}


@dataclass
class Limit:
    size: weir.Size
    every: timedelta


def lazily(event: weir.Event) -> None:
    import base64

    from inflection import camelize

    event["name"] = camelize(base64.b64decode(event["name"]).decode())
    event.time = datetime.strptime(event["at"], "%d/%m/%Y").replace(tzinfo=UTC)


@weir.filter
def act(
    event: weir.Event,
    key_names: list[str] | None = None,
    limit: Limit | None = None,
    pattern: re.Pattern[str] | None = None,
) -> Any:
    match event["do"]:
        case "options":
            assert limit and pattern
            found = [key_names, limit.size, limit.every.seconds, bool(pattern.search("abc"))]
            return {"found": found}
        case "nest":
            event["value"]["inner"]["x"] = "changed"
            event["value"]["list"].insert(1, "new")
        case "read":
            event["value"]
        case "rebuild":
            return dict(event.items())
        case "move":
            event["moved"] = event.pop("value")
        case "reorder":
            event["a"] = event.pop("a")
            del event["b"]
            event["keys"] = [*event, "b" in event]
        case "many":
            event["sum"] = sum(event[f"k{n}"] for n in range(40))
        case "copy":
            other = event.copy()
            other["value"]["x"] = 2
            other.tag = "copy"
            return event, other
        case "share":
            shared["count"] += 1
            event["shared"] = shared
        case "hold":
            held.append(event)
            return None
        case "release":
            return held.pop()
        case "large":
            event["value"] = 2**64
        case "unfit":
            event["value"] = print
        case "loop":
            event["value"] = [[]]
            event["value"].append(event["value"])
        case "tag":
            event.tag = "a\nb"
        case "nonsense":
            return True
        case "surrogate":
            raise ValueError("half \ud83c")
        case "library":
            lazily(event)
        case "random":
            event["value"] = random.random()
        case "state":
            weir.state[event["key"]] = {"list": [2**53 + 1]}
            weir.state.pop("a", None)
            event["value"] = [[key, value] for key, value in weir.state.items()]
    return event
