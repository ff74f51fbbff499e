#!/usr/bin/env python3
"""Runs a table of jobs, in turn with the peers that are given, and checks every output."""

import os
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from fnmatch import fnmatch
from functools import partial
from statistics import median

from case import RSYSLOG, Case
from cases_filters import FILTERS, LANGUAGES
from cases_main import CORE, MAIN
from cases_outputs import OUTPUTS
from cases_sources import FORMATS, SOURCES
from cases_untuned import UNTUNED
from measure import Sample, Trial
from rig import Rig, absolute, arguments, heading, row, verdict

WIDE = SOURCES + FORMATS + FILTERS + LANGUAGES + OUTPUTS + UNTUNED
FIGURES = ["Events per CPU-second", "Wall time, s", "Peak MiB"]


def medians(
    rig: Rig, trial: Trial, entrants: Mapping[str, Callable[[], Sample]]
) -> dict[str, Sample]:
    """Runs the entrants in turn. One that fails drops out, and the others go on."""
    samples: dict[str, list[Sample]] = {name: [] for name in entrants}
    for number in range(rig.options.runs):
        for name in (name for name in entrants if len(samples[name]) == number):
            with rig.attempt(f"{trial.case.name} ({name})"):
                samples[name].append(entrants[name]())
    found = {}
    for name, runs in samples.items():
        if len(runs) == rig.options.runs:
            found[name] = Sample(
                **{key: median(vars(it)[key] for it in runs) for key in vars(runs[0])}
            )
            rig.record(
                case=trial.case.name,
                collector=name,
                events=trial.data.events,
                **asdict(found[name]),
                runs=list(map(asdict, runs)),
            )
    return found


def peers(rig: Rig, case: Case) -> list[str]:
    return [
        it
        for it in case.peers
        if (rig.options.rsyslog if it == RSYSLOG else rig.options.fluent_bit)
    ]


def against_peers(rig: Rig, trial: Trial, prefix: Sequence[str] = ()) -> dict[str, Sample]:
    others = {peer: partial(trial.run, peer, prefix) for peer in peers(rig, trial.case)}
    return medians(rig, trial, {"weir": partial(trial.run, None, prefix), **others})


def figures(trial: Trial, it: Sample) -> list[str]:
    return [f"{trial.data.events / it.cpu:,.0f}", f"{it.wall:.2f}", f"{it.memory:.0f}"]


def ratios(ours: Sample, theirs: Sample) -> list[str]:
    return [f"{theirs.cpu / ours.cpu:.1f}×", f"{theirs.wall / ours.wall:.1f}×"]


def main_rows(rig: Rig, trial: Trial) -> None:
    case, found = trial.case, against_peers(rig, trial)
    ours, goal = found.pop("weir"), case.goal or 0
    row(case.name, "weir", *figures(trial, ours), "", "", "")
    for name, it in found.items():
        outcome = verdict(f"{goal}×", it.cpu >= goal * ours.cpu)
        if case in CORE:
            outcome += "; " + verdict("3×", it.wall >= 3 * ours.wall)
        row(case.name, name, *figures(trial, it), *ratios(ours, it), outcome)


def wide_row(rig: Rig, trial: Trial) -> None:
    case, found = trial.case, against_peers(rig, trial)
    ours, cells = found.pop("weir"), ["failed" if peers(rig, case) else "", "", "", "", ""]
    for it in found.values():
        rate, _, memory = figures(trial, it)
        outcome = verdict(f"{case.goal}×", it.cpu >= case.goal * ours.cpu) if case.goal else ""
        cells = [rate, memory, *ratios(ours, it), outcome]
    rate, _, memory = figures(trial, ours)
    row(case.name, case.about, rate, memory, *cells)


def scale_row(rig: Rig, trial: Trial) -> None:
    with Trial(rig, trial.case, 10 * trial.data.events) as large:
        found = medians(rig, trial, {"weir": trial.run, "weir, ten times": large.run})
    one, ten = found["weir"], found["weir, ten times"]
    cpu = [f"{one.cpu:.2f}", f"{ten.cpu:.2f}", f"{ten.cpu / one.cpu:.1f}×"]
    # Peaks differ by some MiB between equal runs.
    outcome = [
        verdict("11× the CPU", ten.cpu <= 11 * one.cpu),
        verdict("memory within 10%", ten.memory <= 1.1 * one.memory),
    ]
    row(
        trial.case.name,
        f"{trial.data.events:,}",
        *cpu,
        f"{one.memory:.0f}",
        f"{ten.memory:.0f}",
        "; ".join(outcome),
    )


def sync_row(rig: Rig, trial: Trial) -> None:
    slowed = partial(trial.run, None, ["env", f"LD_PRELOAD={rig.file('slow_sync.so')}"])
    found = medians(rig, trial, {"weir": trial.run, "weir, slow syncs": slowed})
    usual, slow = found["weir"], found["weir, slow syncs"]
    row(trial.case.name, *figures(trial, slow), *ratios(usual, slow))


def cores_row(rig: Rig, trial: Trial) -> None:
    first, second, *_ = sorted(os.sched_getaffinity(0))
    cores = {"weir, one core": f"{second}", "weir, two cores": f"{first},{second}"}
    found = medians(
        rig,
        trial,
        {name: partial(trial.run, None, ["taskset", "-c", cores[name]]) for name in cores},
    )
    one, two = (found[name].wall for name in cores)
    row(
        trial.case.name,
        f"{one:.2f}",
        f"{two:.2f}",
        f"{one / two:.2f}×",
        verdict("1.6×", one >= 1.6 * two),
    )


@dataclass(frozen=True)
class Table:
    cases: Sequence[Case]
    rows: Callable[[Rig, Trial], None]
    runs: int
    titles: Sequence[str]


RATIOS = ["weir, by CPU", "weir, by the clock", "<Goal"]
TABLES = {
    "main": Table(MAIN, main_rows, 5, ["<Collector", *FIGURES, *RATIOS]),
    "wide": Table(
        WIDE,
        wide_row,
        3,
        ["<What", "weir, events per CPU-second", "MiB", "Fluent Bit", "MiB", *RATIOS],
    ),
    "scale": Table(
        CORE,
        scale_row,
        3,
        ["Events", "CPU, s", "With ten times", "Ratio", "Peak MiB", "With ten times", "<Goal"],
    ),
    "slow-sync": Table(
        CORE, sync_row, 3, [*FIGURES, "CPU, against fast syncs", "Wall time, against fast syncs"]
    ),
    "cores": Table(CORE, cores_row, 3, ["One core, s", "Two cores, s", "Faster by", "<Goal"]),
}


def keep(rig: Rig, trial: Trial) -> None:
    with rig.folder(trial.case.weir, trial.case.needs) as folder:
        trial.furnish(folder, next(iter(trial.case.peers), None))
        shutil.copytree(folder, rig.options.keep / trial.case.name, dirs_exist_ok=True)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("table", choices=TABLES, nargs="?", default="main")
    parser.add_argument("--case", nargs="+", help="names or globs, from any table")
    parser.add_argument("--skip", nargs="+", default=[], help="names or globs")
    parser.add_argument("--runs", type=int, help="default: 5 for the main table, and otherwise 3")
    parser.add_argument("--size", type=float, default=1, help="multiplies each case's events")
    parser.add_argument("--fluent-bit", type=absolute, help="Fluent Bit 5.1's binary")
    parser.add_argument("--wamrc", type=absolute, help="compiles Fluent Bit's wasm filter ahead")
    parser.add_argument("--rsyslog", type=absolute, help="rsyslogd's binary")
    parser.add_argument("--prepare", action="store_true", help="only fills the caches")
    parser.add_argument(
        "--keep", type=absolute, help="only writes each case's files here, to profile it"
    )
    options = parser.parse_args()
    table = TABLES[options.table]
    options.runs = options.runs or table.runs
    for pattern in (options.case or []) + options.skip:
        if not any(fnmatch(case.name, pattern) for case in MAIN + WIDE):
            parser.error(
                f"no case is called {pattern}; there are {', '.join(it.name for it in MAIN + WIDE)}"
            )

    def is_among(case: Case, patterns: list[str]) -> bool:
        return any(fnmatch(case.name, pattern) for pattern in patterns)

    cases = (
        [it for it in MAIN + WIDE if is_among(it, options.case)] if options.case else table.cases
    )
    with Rig(options) as rig:
        if not (options.prepare or options.keep):
            heading("<Case", *table.titles)
        for case in (it for it in cases if not is_among(it, options.skip)):
            has_failed = True
            with rig.attempt(case.name), ExitStack() as stack:
                trial = stack.enter_context(
                    Trial(rig, case, max(1, round(case.events * options.size)))
                )
                if options.keep:
                    keep(rig, trial)
                elif not options.prepare:
                    table.rows(rig, trial)
                elif options.table == "scale":
                    rig.data(case.input, 10 * trial.data.events)
                has_failed = False
            if has_failed:
                row(case.name, "failed")
    sys.exit(rig.failures > 0)


if __name__ == "__main__":
    main()
