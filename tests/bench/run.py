#!/usr/bin/env python3
"""Runs weir's jobs, in turn with Fluent Bit's if given, and checks every output."""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import make_logs
from jobs import JOBS, Job
from process import Process
from programs import HERE, add_weir_argument, build_redact, build_weir

LANGUAGES = {"c": "C", "go": "Go", "js": "JavaScript", "python": "Python"}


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
    for language in options.language if job.name == "redact" else []:
        found.append(Entrant(f"weir, {LANGUAGES[language]}", [weir, "run", f"{language}.kdl"]))
    if options.fluent_bit:
        wasm = "wasm, compiled" if options.wamrc else "wasm, interpreted"
        peers = {"Fluent Bit": job.name}
        if job.name == "redact":
            peers = {"Fluent Bit, Lua": "redact", f"Fluent Bit, {wasm}": "redact-wasm"}
        stdout = "out.jsonl" if job.name == "syslog" else "stdout"
        for name, file in peers.items():
            found.append(Entrant(name, [options.fluent_bit, "-c", f"{file}.conf"], stdout))
    return found


def measure(job: Job, entrant: Entrant, weir: Path, work: Path) -> Sample:
    folder, source = work / "run", work / job.input
    shutil.copytree(work / "settings", folder, copy_function=os.link)
    os.link(source, folder / "in.log")
    output = folder / "out.jsonl"
    is_finished = job.is_finished(source, output)
    os.sync()
    with ExitStack() as stack:

        def neighbour(role: str, next_port: int = 0) -> Process:
            (folder / role).mkdir()
            shutil.copy(folder / f"{job.name}-{role}.kdl", folder / role / "weir.kdl")
            command: list[str | Path] = [weir, "run", "weir.kdl"]
            return stack.enter_context(Process(command, folder / role, next_port=next_port))

        next_port = 0
        if job.has_receiver:
            receiver = neighbour("receiver")
            receiver.connect().close()
            next_port = receiver.port
        process = stack.enter_context(Process(entrant.command, folder, entrant.stdout, next_port))
        if job.has_sender:
            process.connect().close()
            neighbour("sender", process.port)
        elif job.input == "syslog":
            with process.connect() as connection, source.open("rb") as lines:
                connection.sendfile(lines)
        process.wait_for(f"{entrant.name} to finish {job.name}", is_finished)
        wall, memory = time.perf_counter() - process.started, process.memory()
        sample = Sample(process.stop(), wall, memory)
    # Fluent Bit sends on several connections at once.
    job.check(source, output, may_reorder=job.has_receiver and entrant.command[0] != weir)
    shutil.rmtree(folder)
    return sample


def warm_up(entrant: Entrant, weir: Path, settings: Path) -> None:
    """Fills the compile cache."""
    with tempfile.TemporaryDirectory() as logs:
        command: list[str | Path] = [weir, "check", settings / entrant.command[-1]]
        with Process(command, Path(logs), next_port=1) as check:
            if check.child.wait() != 0:
                sys.exit((check.folder / "stderr").read_text())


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
    parser.add_argument("--job", choices=[job.name for job in JOBS], nargs="+")
    parser.add_argument("--language", choices=LANGUAGES, nargs="+", default=[], help="for redact")
    options = parser.parse_args()
    jobs = [job for job in JOBS if job.name in (options.job or [job.name])]
    weir = options.weir or build_weir()

    with tempfile.TemporaryDirectory(prefix="weir-bench-") as temporary:
        work = Path(temporary)
        settings = work / "settings"
        shutil.copytree(HERE / "weir", settings)
        build_redact(weir, "rust", settings / "redact.wasm")
        for language in options.language:
            build_redact(weir, language, settings / f"{language}.wasm")
            config = (settings / "redact.kdl").read_text().replace("redact", language)
            (settings / f"{language}.kdl").write_text(config)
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
            field = entrants(job, weir, options)
            for entrant in field:
                if entrant.command[0] == weir:
                    warm_up(entrant, weir, settings)
            samples: dict[str, list[Sample]] = {entrant.name: [] for entrant in field}
            for entrant in field * options.runs:
                samples[entrant.name].append(measure(job, entrant, weir, work))
            report(job, options.events, samples)


if __name__ == "__main__":
    main()
