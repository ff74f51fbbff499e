"""Receivers. They only acknowledge and store, and leave decoding until the clock has stopped."""

import gzip
import itertools
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path

Reply = Callable[[bytes], None]
# Reads one connection, and yields what is to be stored.
Receiver = Callable[[BufferedReader, Reply], Iterator[bytes]]


def raw(stream: BufferedReader, reply: Reply) -> Iterator[bytes]:
    return iter(lambda: stream.read1(1 << 18), b"")


def http(stream: BufferedReader, reply: Reply) -> Iterator[bytes]:
    while stream.readline():
        lines = itertools.takewhile(bytes.strip, stream)
        headers = dict(line.lower().strip().split(b": ", 1) for line in lines)
        body = stream.read(int(headers[b"content-length"]))
        reply(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
        yield gzip.decompress(body) if b"content-encoding" in headers else body


def arrays(stream: BufferedReader, reply: Reply) -> Iterator[bytes]:
    """OpenTSDB's requests, with a point on each line."""
    for body in http(stream, reply):
        yield body.strip(b"[]").replace(b"},{", b"}\n{") + b"\n"


def scalar(stream: BufferedReader) -> bytes:
    """The encoding of the next msgpack string, binary or unsigned integer."""
    head = stream.read(1)
    if 0xA0 <= head[0] < 0xC0:
        return head + stream.read(head[0] - 0xA0)
    if 0xCC <= head[0] <= 0xCF:
        return head + stream.read(1 << head[0] - 0xCC)
    if width := {0xC4: 1, 0xC5: 2, 0xC6: 4, 0xD9: 1, 0xDA: 2, 0xDB: 4}.get(head[0]):
        length = stream.read(width)
        return head + length + stream.read(int.from_bytes(length))
    return head


def forward(stream: BufferedReader, reply: Reply) -> Iterator[bytes]:
    """Acknowledges packed messages. Fluent Bit sends arrays, and asks for no acknowledgement."""
    while head := stream.read(1):
        tag = scalar(stream)
        if stream.peek(1)[0] in (*range(0x90, 0xA0), 0xDC, 0xDD):
            yield head + tag
            yield from raw(stream, reply)
            return
        entries, kind = scalar(stream), stream.read(1)[0]
        size = kind - 0x80 if kind < 0x90 else int.from_bytes(stream.read(2 << kind - 0xDE))
        options = {scalar(stream): scalar(stream) for _ in range(size)}
        if chunk := options.get(b"\xa5chunk"):
            reply(b"\x81\xa3ack" + chunk)
        if options.get(b"\xaacompressed") == b"\xa4gzip":
            entries = gzip.decompress(entries[entries.index(b"\x1f\x8b\x08") :])
            entries = b"\xc6" + len(entries).to_bytes(4) + entries
        yield from (b"\x92" + tag, entries)


@contextmanager
def listening(receiver: Receiver, folder: Path) -> Iterator[int]:
    """Stores each connection in a file of the folder, and yields the port."""

    def store(connection: socket.socket, path: Path) -> None:
        # A peer is killed once its output is whole.
        with connection, path.open("wb", buffering=0) as file, suppress(ConnectionError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            file.writelines(receiver(connection.makefile("rb"), connection.sendall))

    def accept() -> None:
        with suppress(OSError):
            for number in itertools.count():
                arguments = listener.accept()[0], folder / f"{number:05}"
                threading.Thread(target=store, args=arguments, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)
