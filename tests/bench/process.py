"""A collector under measurement."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from types import TracebackType

PATIENCE = 300.0


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


class Process:
    """Runs a command in a folder. LISTEN or PORT is its own address, and NEXT its receiver's."""

    def __init__(
        self,
        command: Sequence[str | Path],
        folder: Path,
        stdout: str = "stdout",
        next_port: int = 0,
    ) -> None:
        self.folder, self.port = folder, free_port()
        env = os.environ | {
            "PORT": str(self.port),
            "LISTEN": f"127.0.0.1:{self.port}",
            "NEXT_PORT": str(next_port),
            "NEXT": f"127.0.0.1:{next_port}",
            "NEXT_URL": f"http://127.0.0.1:{next_port}/app",
            "HOSTNAME": socket.gethostname(),
        }
        self.started = time.perf_counter()
        with (folder / stdout).open("wb") as out, (folder / "stderr").open("wb") as err:
            self.child = subprocess.Popen(command, cwd=folder, env=env, stdout=out, stderr=err)

    def __enter__(self) -> "Process":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.child.kill()
        self.child.wait()

    def wait_for(self, what: str, is_done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE
        while not is_done():
            if self.child.poll() is not None or time.monotonic() > deadline:
                log = (self.folder / "stderr").read_text(errors="replace")
                raise RuntimeError(f"waited in vain for {what}:\n{log[-2000:]}")
            time.sleep(0.002)

    def connect(self) -> socket.socket:
        connection = socket.socket()
        self.wait_for("a listener", lambda: connection.connect_ex(("127.0.0.1", self.port)) == 0)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection

    def memory(self, field: str = "VmHWM") -> float:
        """Resident MiB, by default at the peak. rusage would count this script's memory too."""
        lines = Path(f"/proc/{self.child.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024

    def cpu_so_far(self) -> float:
        fields = Path(f"/proc/{self.child.pid}/stat").read_text().rpartition(")")[2].split()
        return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")

    def stop(self) -> float:
        """Stops it cleanly, and returns the CPU-seconds of it and its children."""
        self.child.terminate()
        _, status, usage = os.wait4(self.child.pid, 0)
        self.child.returncode = os.waitstatus_to_exitcode(status)
        if self.child.returncode != 0:
            raise RuntimeError(f"the collector ended with status {self.child.returncode}")
        return usage.ru_utime + usage.ru_stime
