"""Senders. They only copy prepared bytes, to leave the cores to the collector."""

import http.client
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from inputs import Data, text
from process import Process


def stream(process: Process, data: Data) -> None:
    for path in data.folder.iterdir():
        with path.open("rb") as file:
            process.connect().sendfile(file)


def tls(process: Process, data: Data) -> None:
    context = ssl.create_default_context(cafile=process.folder / "tls.pem")
    connection = context.wrap_socket(process.connect(), server_hostname="localhost")
    process.enter_context(connection)
    block = text(data.lines)
    for _ in range(data.repeats):
        connection.sendall(block)


def crowd(process: Process, data: Data) -> None:
    """1,000 connections, which take turns to send their share of the block."""
    shares = [(process.connect(), text(data.lines[start::1000])) for start in range(1000)]
    for connection, share in shares * data.repeats:
        connection.sendall(share)


def unread_bytes(port: int) -> int | None:
    """What waits in a UDP socket, if there is one."""
    for row in map(str.split, Path("/proc/net/udp").read_text().splitlines()):
        if row[1].endswith(f":{port:04X}"):
            return int(row[4].partition(":")[2], 16)
    return None


def datagrams(process: Process, data: Data) -> None:
    """As fast as the collector reads, since UDP drops what overflows its buffer."""
    messages = [line.encode() for line in data.lines] * data.repeats
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.connect(("127.0.0.1", process.port))
        for start in range(0, len(messages), 200):
            process.wait_for("room", lambda: unread_bytes(process.port) in range(1 << 17), 0.0005)
            for message in messages[start : start + 200]:
                sender.send(message)


def posts(process: Process, data: Data) -> None:
    """Arrays of 1,000 records, over four connections."""
    starts = range(0, len(data.lines), 1000)
    bodies = [f"[{','.join(data.lines[at : at + 1000])}]".encode() for at in starts] * data.repeats

    def post(connection: socket.socket, share: list[bytes]) -> None:
        client = http.client.HTTPConnection("127.0.0.1", process.port)
        client.sock = connection
        for body in share:
            client.request("POST", "/app", body, {"Content-Type": "application/json"})
            with client.getresponse() as answer:
                answer.read()
                if answer.status >= 300:
                    raise process.failure(f"a request got status {answer.status}")

    connections = [process.connect() for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(post, connections, [bodies[start::4] for start in range(4)]))


def trickle(process: Process, data: Data) -> None:
    with (process.folder / "live.log").open("ab", buffering=0) as file:
        for line in data.lines * data.repeats:
            file.write(text([line]))
            time.sleep(0.1)
