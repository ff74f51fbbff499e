"""Runs one case with one collector after another, and checks each output."""

import gzip
import os
import shutil
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

import receivers
import senders
import servers
from case import RSYSLOG, Case, file, listen, output, section, tail
from check import Checker
from inputs import Data
from process import Command, Process
from programs import HERE
from rig import Rig


@dataclass(frozen=True)
class Sample:
    cpu: float
    wall: float
    memory: float


@dataclass
class Progress:
    """Counts the events in a folder's files, while the collector has no use for the cores."""

    process: Process
    folder: Path
    left: int
    # What each event has once.
    marker: bytes = b"\n"
    offsets: dict[str, int] = field(default_factory=dict)
    cpu: float = 0
    counted: float = field(default_factory=time.monotonic)
    since: float = field(default_factory=time.time)

    def is_whole(self) -> bool:
        before, self.cpu = self.cpu, self.process.cpu_so_far()
        if self.cpu - before > 0.004 and time.monotonic() < self.counted + 1:
            return False
        silence = time.time() - max(self.since, last_write(self.folder))
        if silence > 15:
            raise self.process.failure(f"the output has stopped {self.left} events short")
        for entry in os.scandir(self.folder):
            while entry.stat().st_size >= self.offsets.get(entry.path, 0) + len(self.marker):
                if silence < 0.5 and self.process.cpu_so_far() - self.cpu > 0.004:
                    self.counted = time.monotonic()
                    return False
                with open(entry, "rb") as stored:
                    stored.seek(self.offsets.get(entry.path, 0))
                    self.left -= stored.read(1 << 20).count(self.marker)
                    self.offsets[entry.path] = stored.tell() - len(self.marker) + 1
        return self.left <= 0

    def wait(self) -> None:
        self.process.wait_for("the whole output", self.is_whole, 0.025)


def last_write(folder: Path) -> float:
    return max((entry.stat().st_mtime for entry in os.scandir(folder)), default=0)


class Trial(ExitStack):
    """A case that is ready to run: its input is written, and its modules are compiled."""

    def __init__(self, rig: Rig, case: Case, events: int) -> None:
        super().__init__()
        self.rig, self.case, self.data = rig, case, rig.data(case.input, events)
        self.checker = Checker(case.result, self.data)
        self.server: servers.Server | None = None
        with rig.folder(case.weir, case.needs) as folder:
            rig.warm_up(folder, self.env(1))

    def env(self, next_port: int) -> dict[str, str]:
        run, next_ = f"run{time.time_ns()}", f"127.0.0.1:{next_port}"
        server = self.server.address if self.server else next_
        env = {"NEXT_PORT": str(next_port), "NEXT": next_, "NEXT_URL": f"http://{next_}/app"}
        return env | {
            "SERVER": server,
            "RUN": run,
            "TOPIC": "input",
            "HDFS_PATH": f"hdfs://{server}/{run}",
        }

    def start_server(self, name: str) -> None:
        self.server = self.enter_context(
            servers.running(name, self.enter_context(self.rig.folder("")))
        )
        if self.case.stored is None:
            config = tail("") + output("kafka", 'brokers (env)"SERVER"; topic input; format text')
            with self.rig.folder(config) as folder:
                (folder / "in").symlink_to(self.data.folder)
                command: Command = [self.rig.weir, "run", "weir.kdl", "--once"]
                with Process(command, folder, env=self.env(0)) as producer:
                    producer.reap()

    def furnish(self, folder: Path, peer: str | None) -> Command:
        """Puts the input and a peer's settings in the folder, and returns the command."""
        (folder / "in").symlink_to(self.data.folder)
        (folder / "live.log").touch()
        if peer is None:
            return [self.rig.weir, "run", "weir.kdl", *["--once"] * self.case.once]
        shutil.copytree(HERE / "peers", folder, dirs_exist_ok=True)
        if peer == RSYSLOG:
            (folder / "peer.conf").write_text(self.case.peers[peer])
            return [self.rig.options.rsyslog, "-n", "-C", "-iNONE", "-f", folder / "peer.conf"]
        service = section("SERVICE", f"flush {self.case.fb_flush}; parsers_file parsers.conf")
        (folder / "peer.conf").write_text(service + self.case.peers[peer])
        return [self.rig.options.fluent_bit, "-c", "peer.conf"]

    def run(self, peer: str | None = None, prefix: Sequence[str] = ()) -> Sample:
        """Measures a peer, or else weir. The prefix is a command that runs it."""
        case = self.case
        if case.server and not self.server:
            self.start_server(case.server)
        with self.rig.folder(case.weir, case.needs) as folder, ExitStack() as stack:
            command, out = [*prefix, *self.furnish(folder, peer)], folder / "out"
            env = self.env(
                stack.enter_context(receivers.listening(case.receiver, out)) if case.receiver else 0
            )
            with Process(command, folder, "out/stdout", env) as process:
                sample = self.watch_once(process) if case.once else self.watch(process, bool(peer))
            self.checker.check(self.decoded(out, env, stack), bool(peer))
            return sample

    def watch(self, process: Process, is_peer: bool) -> Sample:
        case, out = self.case, process.folder / "out"
        start, idle = process.started, 0.0
        if case.is_steady:
            time.sleep(0.5)
            start, idle = time.time(), process.cpu_so_far()
        if case.sender:
            case.sender(process, self.data)
        marker = b"\xa3seq" if case.stored == "forward" else b"\n"
        Progress(process, out, self.checker.count, marker).wait()
        wall, memory = last_write(out) - start, process.memory()
        # Peers are spared their stop, which takes them seconds.
        cpu = process.cpu_so_far() - idle if is_peer or case.is_steady else process.stop()
        return Sample(cpu, wall, memory)

    def watch_once(self, process: Process) -> Sample:
        peaks = [0.0]

        def has_ended() -> bool:
            peaks.append(process.memory())
            return process.has_ended()

        process.wait_for("the end of the run", has_ended, 0.005)
        wall = time.time() - process.started
        return Sample(process.reap(), wall, max(peaks))

    def decoded(self, out: Path, env: dict[str, str], stack: ExitStack) -> Path:
        """A folder with the output as lines."""
        if self.case.stored == "gzip":
            for path in list(out.glob("*.gz")):
                path.write_bytes(gzip.decompress(path.read_bytes()))
        elif self.case.stored == "hdfs" and self.server:
            (out / "hdfs").write_bytes(b"".join(servers.read_hdfs(self.server, f"/{env['RUN']}")))
        elif self.case.stored:
            kafka = 'source kafka { brokers (env)"SERVER"; topic (env)"RUN"; group (env)"RUN"; format json }\n'
            source = kafka if self.server else listen("forward")
            folder = stack.enter_context(self.rig.folder(source + file()))
            with Process([self.rig.weir, "run", "weir.kdl"], folder, env=env) as reader:
                if not self.server:
                    (out / "stdout").unlink()
                    senders.stream(reader, Data([], 1, out))
                Progress(reader, folder / "out", self.checker.count).wait()
                reader.stop()
            return folder / "out"
        return out
