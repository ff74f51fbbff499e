"""Posts each event's number, or writes it to a socket."""

import socket

import weir


@weir.output
def post(events: list[weir.Event], url: str = "", port: int = 0) -> None:
    body = "".join(f"{event['n']}\n" for event in events).encode()
    if port:
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall(body)
        return
    response = weir.fetch(url, headers={"x-tag": events[0].tag}, body=body)
    if not response.ok:
        raise weir.Retry(f"status {response.status}", after=0.01)
