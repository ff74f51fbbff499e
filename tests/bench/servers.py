"""Kafka and HDFS on loopback, from the libraries that scripts/interop has installed."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from process import Command, Process, free_port
from programs import ROOT

BROKER = """process.roles=broker,controller
node.id=1
log.dirs=logs
listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{quorum}
controller.listener.names=CONTROLLER
controller.quorum.voters=1@127.0.0.1:{quorum}
group.initial.rebalance.delay.ms=0
offsets.topic.num.partitions=1
offsets.topic.replication.factor=1
log.cleaner.enable=false
"""


@dataclass(frozen=True)
class Server:
    process: Process
    address: str
    control: int


@contextmanager
def running(name: str, folder: Path) -> Iterator[Server]:
    installed = ROOT / "target/interop"
    if not (installed / name / "lib").exists():
        raise RuntimeError(f"{name} is not installed: run `scripts/interop {name}` first")
    port, control = free_port(), free_port()
    address, path = f"127.0.0.1:{port}", f"{installed}/{name}/lib/*:{installed}/kafka-broker"
    main: Command = [ROOT / "tests/interop/hdfs.java", folder / "hdfs", str(port), str(control)]
    if name == "kafka":
        (folder / "broker.properties").write_text(BROKER.format(port=port, quorum=free_port()))
        main = [
            "Broker",
            "broker.properties",
            address,
            str(control),
            "-t",
            "d2Vpci1iZW5jaC1icm9rZQ",
        ]
    java = ["java", "-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", path]
    with Process([*java, *main], folder) as process:
        process.connect(control).close()
        yield Server(process, address, control)


def read_hdfs(server: Server, folder: str) -> Iterator[bytes]:
    """The contents of a folder's files, as Hadoop's own client reads them."""
    with server.process.connect(server.control) as connection, connection.makefile("rb") as answer:
        connection.sendall(f"read {folder}\n".encode())
        while (about := answer.readline()) != b"ok":
            yield answer.read(int(about.split(b"\t")[4]))
