"""Prints each event's tag and message."""

import weir


@weir.output
def show(events: list[weir.Event]) -> None:
    for event in events:
        if "message" in event:
            print(event.tag, event["message"])
        else:
            event.refuse("the event has no message")
