#!/usr/bin/env python3
"""Runs weir's three main jobs, in turn with Fluent Bit's if given, and checks every output."""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import make_logs
from jobs import JOBS, Job
from process import Process
from programs import HERE, add_weir_argument, build_redact, build_weir


@dataclass(frozen=True)
class Entrant:
    name: str
    command: list[str | Path]
    stdout: str = "stdout"


@dataclass(frozen=True)
class Sample:
    cpu: float
    wall: float
    memory: float


def build_peer_filter(wamrc: Path | None, settings: Path) -> None:
    wasm, module = settings / "redact.core.wasm", settings / "redact.module"
    target = "wasm32-unknown-unknown"
    subprocess.run(["rustup", "--quiet", "target", "add", target], check=True)
    rustc = ["rustc", "--edition=2024", "--crate-type=cdylib", "-O", f"--target={target}"]
    subprocess.run([*rustc, "-Ctarget-cpu=mvp", "-o", wasm, settings / "redact.rs"], check=True)
    if wamrc:
        subprocess.run([wamrc, "-o", module, wasm], check=True, stdout=subprocess.DEVNULL)
    else:
        wasm.rename(module)


def entrants(job: Job, weir: Path, options: argparse.Namespace) -> list[Entrant]:
    found = [Entrant("weir", [weir, "run", f"{job.name}.kdl"])]
    if options.fluent_bit:
        wasm = "wasm, compiled" if options.wamrc else "wasm, interpreted"
        peers = {"Fluent Bit": job.name}
        if job.name == "redact":
            peers = {"Fluent Bit, Lua": "redact", f"Fluent Bit, {wasm}": "redact-wasm"}
        stdout = "out.jsonl" if job.name == "syslog" else "stdout"
        for name, file in peers.items():
            found.append(Entrant(name, [options.fluent_bit, "-c", f"{file}.conf"], stdout))
    return found


def measure(job: Job, entrant: Entrant, work: Path) -> Sample:
    folder, source = work / "run", work / job.input
    shutil.copytree(work / "settings", folder)
    os.link(source, folder / "in.log")
    output, is_finished = folder / "out.jsonl", job.is_finished(source)
    os.sync()
    with Process(entrant.command, folder, entrant.stdout) as process:
        if job.input == "syslog":
            with process.connect() as connection, source.open("rb") as lines:
                connection.sendfile(lines)
        process.wait_for(f"{entrant.name} to finish {job.name}", lambda: is_finished(output))
        wall, memory = time.perf_counter() - process.started, process.memory()
        sample = Sample(process.stop(), wall, memory)
    job.check(source, output)
    shutil.rmtree(folder)
    return sample


def report(job: Job, events: int, samples: dict[str, list[Sample]]) -> None:
    medians = {
        name: Sample(*(median(getattr(run, key) for run in runs) for key in vars(runs[0])))
        for name, runs in samples.items()
    }
    ours = medians["weir"]
    for name, it in medians.items():
        ratios = f"{it.cpu / ours.cpu:.1f}× | {it.wall / ours.wall:.1f}×"
        figures = f"{events / it.cpu:,.0f} | {it.wall:.2f} | {it.memory:.0f}"
        print(
            f"| {job.name} | {name} | {figures} | {' | ' if it is ours else ratios} |", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_weir_argument(parser)
    parser.add_argument("--fluent-bit", type=os.path.abspath, help="Fluent Bit 5.1's binary")
    parser.add_argument("--wamrc", type=Path, help="compiles Fluent Bit's wasm filter ahead")
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--job", choices=[job.name for job in JOBS], action="append")
    options = parser.parse_args()
    jobs = [job for job in JOBS if job.name in (options.job or [job.name])]
    weir = options.weir or build_weir()

    with tempfile.TemporaryDirectory(prefix="weir-bench-") as temporary:
        work = Path(temporary)
        settings = work / "settings"
        shutil.copytree(HERE / "weir", settings)
        build_redact(weir, settings / "redact.wasm")
        if options.fluent_bit:
            shutil.copytree(HERE / "fluent-bit", settings, dirs_exist_ok=True)
            build_peer_filter(options.wamrc, settings)
        for kind in {job.input for job in jobs}:
            lines = getattr(make_logs, kind)(random.Random(options.seed), options.events)
            with (work / kind).open("w", encoding="utf-8") as file:
                file.writelines(line + "\n" for line in lines)

        print("| Job | Collector | Events per CPU-second | Wall time, s | Peak MiB", end="")
        print(" | weir, by CPU | weir, by the clock |\n|---|---|--:|--:|--:|--:|--:|")
        for job in jobs:
            # `check` fills the compile cache.
            with Process([weir, "check", f"{job.name}.kdl"], settings) as check:
                if check.child.wait() != 0:
                    sys.exit((settings / "stderr").read_text())
            field = entrants(job, weir, options)
            samples: dict[str, list[Sample]] = {entrant.name: [] for entrant in field}
            for entrant in field * options.runs:
                samples[entrant.name].append(measure(job, entrant, work))
            report(job, options.events, samples)


if __name__ == "__main__":
    main()
