"""A collector under measurement."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

PATIENCE = 120.0
Command = Sequence[str | Path]


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Process(ExitStack):
    """Runs a command in a folder. The variable LISTEN or PORT tells it its own address."""

    def __init__(
        self,
        command: Command,
        folder: Path,
        stdout: str = "stdout",
        env: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__()
        self.folder, self.port = folder, free_port()
        own = {"PORT": str(self.port), "LISTEN": f"127.0.0.1:{self.port}"}
        env = {**os.environ, **own, "HOSTNAME": socket.gethostname(), **(env or {})}
        with (folder / stdout).open("wb") as out, (folder / "stderr").open("wb") as err:
            self.started = time.time()
            self.child = subprocess.Popen(command, cwd=folder, env=env, stdout=out, stderr=err)
        self.callback(self.child.wait)
        self.callback(self.child.kill)

    def failure(self, what: str) -> RuntimeError:
        log = (self.folder / "stderr").read_text(errors="replace")
        return RuntimeError(f"{what}\n{log[-800:]}")

    def has_ended(self) -> bool:
        """Leaves the process unreaped, so that its use of the processor can still be read."""
        return os.waitid(os.P_PID, self.child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None

    def wait_for(self, what: str, is_done: Callable[[], bool], pause: float = 0.002) -> None:
        deadline = time.monotonic() + PATIENCE
        while not is_done():
            if (self.has_ended() or time.monotonic() > deadline) and not is_done():
                raise self.failure(f"waited in vain for {what}")
            time.sleep(pause)

    def connect(self, port: int | None = None) -> socket.socket:
        """A connection that lasts as long as the process: closing it early could reset it."""
        connection, address = self.enter_context(socket.socket()), ("127.0.0.1", port or self.port)
        self.wait_for("a listener", lambda: connection.connect_ex(address) == 0)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.settimeout(20)
        return connection

    def memory(self, field: str = "VmHWM") -> float:
        """Resident MiB, by default at the peak. rusage would count this script's memory too."""
        lines = Path(f"/proc/{self.child.pid}/status").read_text().splitlines()
        return next((int(line.split()[1]) for line in lines if line.startswith(field)), 0) / 1024

    def cpu_so_far(self) -> float:
        # What clock_getcpuclockid gives on Linux. /proc counts only in hundredths of a second.
        return time.clock_gettime(~self.child.pid << 3 | 2)

    def reap(self) -> float:
        """Waits for its end, and returns the CPU-seconds of it and its children."""
        self.wait_for("its end", self.has_ended)
        _, status, usage = os.wait4(self.child.pid, 0)
        self.child.returncode = os.waitstatus_to_exitcode(status)
        if self.child.returncode != 0:
            raise self.failure(f"the collector ended with status {self.child.returncode}")
        return usage.ru_utime + usage.ru_stime

    def stop(self) -> float:
        self.child.terminate()
        return self.reap()
