"""A table of single figures, each the median of several runs."""

import sys
from collections.abc import Callable, Mapping, Sequence
from statistics import median

from rig import Rig, arguments, heading, row, verdict

Part = Callable[[Rig], dict[str, float]]


def main(about: str | None, parts: Sequence[Part], limits: Mapping[str, float]) -> None:
    parser = arguments(about, runs=3)
    parser.add_argument("--part", choices=[part.__name__ for part in parts], nargs="+")
    options = parser.parse_args()
    with Rig(options) as rig:
        heading("<Figure", "Median", "<Goal")
        for part in (it for it in parts if it.__name__ in (options.part or [it.__name__])):
            with rig.attempt(part.__name__):
                runs = [part(rig) for _ in range(options.runs)]
                for name in runs[0]:
                    values = [run[name] for run in runs]
                    value, limit = median(values), limits.get(name)
                    rig.record(name=name, value=value, runs=values)
                    outcome = verdict(f"under {limit}", value < limit) if limit else ""
                    row(name, f"{value:,.{0 if value >= 10 else 2}f}", outcome)
    sys.exit(rig.failures > 0)
