"""Posts each event's number."""

import weir


@weir.output
def post(events: list[weir.Event], url: str) -> None:
    body = "".join(f"{event['n']}\n" for event in events)
    response = weir.fetch(url, headers={"x-tag": events[0].tag}, body=body.encode())
    if not response.ok:
        raise weir.Retry(f"status {response.status}", after=0.01)
