"""Counts, once a second, and goes on from there after a restart."""

import weir


@weir.source
def count(position: int | None) -> weir.Polled:
    number = (position or 0) + 1
    event = weir.Event({"count": number}, tag="example.count")
    return weir.Polled([event], position=number, delay=1)
