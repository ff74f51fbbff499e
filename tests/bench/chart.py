#!/usr/bin/env python3
"""Draws the main table as SVG on standard output: chart.py RESULTS.json."""

import json
import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path

WIDTH, LEFT, LONGEST, ROW, GAP, TOP = 720, 200, 390, 20, 14, 48
STYLE = """text { font: 13px system-ui, sans-serif; fill: #59636e }
.strong { font-weight: 600; fill: #1f2328 } .end { text-anchor: end }
.page { fill: #fff } .ours { fill: #0969da } .theirs { fill: #afb8c1 }
@media (prefers-color-scheme: dark) {
text { fill: #9198a1 } .strong { fill: #f0f6fc }
.page { fill: #0d1117 } .ours { fill: #4493f8 } .theirs { fill: #4d5560 } }"""
TITLE = "Thousands of events per CPU-second, and weir against the best peer"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y}" class="{style}">{escape(words)}</text>'


def draw(jobs: dict[str, dict[str, float]]) -> Iterator[str]:
    height = TOP + sum(GAP + ROW * len(rates) for rates in jobs.values())
    scale = LONGEST / max(max(rates.values()) for rates in jobs.values())
    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img">'
    yield f"<title>{TITLE}</title><style>{STYLE}</style>"
    yield f'<rect class="page" width="{WIDTH}" height="{height}" rx="6"/>'
    yield text(16, 28, TITLE, "strong")
    y = TOP
    for job, rates in jobs.items():
        yield text(16, y + 13, job, "strong")
        best = max((rate for name, rate in rates.items() if name != "weir"), default=0)
        for name, rate in rates.items():
            is_ours, label = name == "weir", f"{rate / 1000:,.0f}"
            if is_ours and best:
                label += f" ({rate / best:.1f}×)"
            style = "ours" if is_ours else "theirs"
            yield text(LEFT - 8, y + 13, name, "end")
            yield f'<rect class="{style}" x="{LEFT}" y="{y + 1}" width="{rate * scale:.0f}" height="{ROW - 4}" rx="2"/>'
            yield text(LEFT + rate * scale + 6, y + 13, label, "strong" if is_ours else "")
            y += ROW
        y += GAP
    yield "</svg>"


def main(path: Path) -> None:
    jobs: dict[str, dict[str, float]] = {}
    for result in json.loads(path.read_text()):
        if "error" not in result:
            jobs.setdefault(result["case"], {})[result["collector"]] = (
                result["events"] / result["cpu"]
            )
    print("\n".join(draw(jobs)))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
