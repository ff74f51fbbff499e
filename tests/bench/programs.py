"""Builds weir and the modules that the benchmarks load."""

import argparse
import json
import os
import shutil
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


def build_redact(weir: Path, language: str, module: Path) -> None:
    source = ROOT / f"filters/examples/redact-{language}"
    subprocess.run([weir, "build", source, "-o", module], check=True, stdout=subprocess.DEVNULL)


def build_guests(folder: Path, *names: str) -> None:
    """Puts examples of tests/guests in the folder, as NAME.wasm."""
    target = ROOT / "target/guests"
    command = ["cargo", "build", "--quiet", "--profile=guest", "--target=wasm32-wasip2"]
    command += [f"--target-dir={target}", "--package=weir-test-guests"]
    env = os.environ | {"CARGO_ENCODED_RUSTFLAGS": "-Ctarget-feature=+simd128"}
    subprocess.run(command + [f"--example={name}" for name in names], cwd=ROOT, env=env, check=True)
    for name in names:
        shutil.copy(target / f"wasm32-wasip2/guest/examples/{name}.wasm", folder)
