"""Counts up to a limit."""

import weir


@weir.source
def count(position: int | None, limit: int) -> weir.Polled:
    n = (position or 0) + 1
    if n > limit:
        return weir.Polled(delay=0.1)
    return weir.Polled([weir.Event({"n": n}, tag="counted")], position=n, delay=0.001)
