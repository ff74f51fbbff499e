"""What all the benchmarks share: options, folders, built files, and the report."""

import argparse
import json
import os
import resource
import shutil
import socket
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import inputs
import programs
from process import Command, Process


def absolute(path: str) -> Path:
    return Path(path).absolute()


def arguments(about: str | None, runs: int | None = None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("--weir", type=absolute, help="default: build a release of it")
    parser.add_argument("--cache", type=absolute, help="keeps inputs and modules between runs")
    parser.add_argument("--json", type=absolute, help="writes the results to this file too")
    parser.add_argument("--seed", type=int, default=1)
    if runs:
        parser.add_argument("--runs", type=int, default=runs)
    return parser


class Rig(ExitStack):
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__()
        self.options = options
        self.weir: Path = options.weir or programs.build_weir()
        self.work = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="weir-bench-")))
        self.cache: Path = options.cache or self.work
        # weir holds the SDKs, so modules last only as long as the binary that built them.
        self.built = (
            self.cache / f"built-{self.weir.stat().st_size}-{self.weir.stat().st_mtime:.0f}"
        )
        self.built.mkdir(parents=True, exist_ok=True)
        self.results: list[dict[str, object]] = []
        self.failures = 0
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    def data(self, source: inputs.Input, events: int) -> inputs.Data:
        return inputs.make(source, events, self.options.seed, self.cache)

    def file(self, name: str) -> Path:
        wamrc = getattr(self.options, "wamrc", None) if name == "peer.module" else None
        path = self.built / (f"compiled-{name}" if wamrc else name)
        if not path.exists():
            programs.build(name, self.work / name, self.weir, wamrc)
            shutil.move(self.work / name, path)
        return path

    @contextmanager
    def folder(self, config: str, needs: Sequence[str] = ()) -> Iterator[Path]:
        """A new folder with `weir.kdl`, the files that it names, and an empty `out`."""
        with tempfile.TemporaryDirectory(dir=self.work) as name:
            folder = Path(name)
            (folder / "out").mkdir()
            (folder / "weir.kdl").write_text(config)
            for need in needs:
                (folder / need).symlink_to(self.file(need))
            # Otherwise weir's first sync would pay for deleting the last run's files.
            descriptor = os.open(folder, os.O_RDONLY)
            os.fsync(descriptor)
            os.close(descriptor)
            yield folder

    def warm_up(self, folder: Path, env: dict[str, str] | None = None) -> None:
        """Fills the compile cache."""
        with Process([self.weir, "check", "weir.kdl"], folder, env=env) as check:
            check.reap()

    @contextmanager
    def node(self, folder: Path) -> Iterator[Process]:
        """A node that is ready, and has started from the compile cache."""
        self.warm_up(folder)
        with Process([self.weir, "run", "weir.kdl"], folder) as process:
            process.wait_for("the node", lambda: is_ready(folder), 0.001)
            yield process
            process.stop()

    def tell(self, folder: Path, *command: str | Path) -> str:
        whole: Command = [self.weir, *command, "--node", folder / "weir-data"]
        return programs.call(whole)

    def record(self, **result: object) -> None:
        """Saves after each result, so that an interrupted run keeps what it has."""
        self.results.append(result)
        if self.options.json:
            self.options.json.write_text(json.dumps(self.results, indent=1) + "\n")

    @contextmanager
    def attempt(self, name: str) -> Iterator[None]:
        """Reports a failure, and lets the run go on."""
        try:
            yield
        except Exception as error:
            self.failures += 1
            print(f"{name} failed: {type(error).__name__}: {error}", file=sys.stderr, flush=True)
            self.record(name=name, error=str(error))


def is_ready(folder: Path) -> bool:
    """Asks as `weir status` does, without the time that starting a program takes."""
    with socket.socket(socket.AF_UNIX) as admin:
        if admin.connect_ex(str(folder / "weir-data/admin.sock")) != 0:
            return False
        admin.sendall(b"GET /v1/status HTTP/1.1\r\nHost: weir\r\nConnection: close\r\n\r\n")
        body = admin.makefile("rb").read().partition(b"\r\n\r\n")[2]
        return json.loads(body).get("ready") is True


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def heading(*titles: str) -> None:
    """A title that starts with `<` is that of a column of text."""
    row(*(title.removeprefix("<") for title in titles))
    print(f"|{'|'.join('---' if title[0] == '<' else '--:' for title in titles)}|")


def verdict(goal: str, is_met: bool) -> str:
    return f"{goal}: {'met' if is_met else '**missed**'}"
