"""Builds weir and the modules that the benchmarks load."""

import argparse
import json
import os
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent


def add_weir_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--weir", type=os.path.abspath, help="default: build a release of it")


def build_weir() -> Path:
    command = ["cargo", "build", "--release", "--message-format=json-render-diagnostics"]
    lines = subprocess.check_output(command, cwd=ROOT).splitlines()
    return Path(next(filter(None, (json.loads(line).get("executable") for line in lines))))


def build_redact(weir: Path, module: Path) -> None:
    command: list[str | Path] = [weir, "build", ROOT / "filters/examples/redact-rust", "-o", module]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
