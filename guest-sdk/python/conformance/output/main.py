"""Prints each event, unless its field `do` says otherwise."""

import weir

has_retried = False


@weir.output
def deliver(events: list[weir.Event], label: str) -> None:
    global has_retried
    if not has_retried and any(event.get("do") == "retry" for event in events):
        has_retried = True
        raise weir.Retry("not yet")
    for event in events:
        if event.get("do") == "refuse":
            event.refuse("not wanted")
        else:
            print(label, event.tag, event.get("message", ""))
