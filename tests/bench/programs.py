"""Builds weir, and the modules and other files that the benchmarks load."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from process import Command

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent


def call(command: Command, folder: Path | None = None) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def build_weir() -> Path:
    command = ["cargo", "build", "--release", "--message-format=json-render-diagnostics"]
    lines = subprocess.check_output(command, cwd=ROOT).splitlines()
    return Path(next(filter(None, (json.loads(line).get("executable") for line in lines))))


def build(name: str, path: Path, weir: Path, wamrc: Path | None) -> None:
    """Makes the file that a case needs under that name."""
    rustc: Command = ["rustc", "--edition=2024", "-O", "-o", path]
    if name.startswith("redact-"):
        call([weir, "build", ROOT / "filters/examples" / name.removesuffix(".wasm"), "-o", path])
    elif name == "copy.wasm":
        call([*rustc, "--target=wasm32-wasip2", HERE / "copy.rs"], ROOT)
    elif name == "peer.module":
        target = "wasm32-unknown-unknown"
        call(["rustup", "target", "add", target], ROOT)
        options = ["--crate-type=cdylib", "-Ctarget-cpu=mvp", f"--target={target}"]
        call([*rustc, *options, HERE / "peers/redact.rs"], ROOT)
        if wamrc:
            call([wamrc, "-o", path, path.rename(path.with_suffix(".core"))])
    elif name == "slow_sync.so":
        call(["cc", "-O", "-shared", "-fPIC", "-o", path, HERE / "slow_sync.c"])
    elif name == "tls.pem":
        options = [
            "-x509",
            "-newkey",
            "rsa:2048",
            "-nodes",
            "-days",
            "3650",
            "-subj",
            "/CN=localhost",
        ]
        call(["openssl", "req", *options, "-keyout", path, "-out", path])
    else:
        build_guest(name.removesuffix(".wasm"), path)


def build_guest(name: str, path: Path) -> None:
    """An example of tests/guests."""
    target = ROOT / "target/guests"
    command = ["cargo", "build", "--quiet", "--profile=guest", "--target=wasm32-wasip2"]
    command += [f"--target-dir={target}", "--package=weir-test-guests", f"--example={name}"]
    env = os.environ | {"CARGO_ENCODED_RUSTFLAGS": "-Ctarget-feature=+simd128"}
    subprocess.run(command, cwd=ROOT, env=env, check=True)
    shutil.copy(target / f"wasm32-wasip2/guest/examples/{name}.wasm", path)


def unique(module: Path, copy: Path) -> Path:
    """A custom section with a name of its own makes a module that is in no cache."""
    copy.write_bytes(module.read_bytes() + b"\0\x11\x10" + os.urandom(8).hex().encode())
    return copy
