"""Prints what a module depends on, as a requirements file: requirements.py MAIN_FILE [PYPROJECT]."""

import re
import sys
import tomllib
from pathlib import Path


def inline(source: str) -> list[str]:
    """The dependencies in a script's `# /// script` comment."""
    found = re.search(r"^# /// script\n((?:#.*\n)*?)# ///$", source, re.MULTILINE)
    table = re.sub(r"^# ?", "", found[1] if found else "", flags=re.MULTILINE)
    return list(tomllib.loads(table).get("dependencies", []))


def main(script: str, project: str | None = None) -> None:
    needed = inline(Path(script).read_text("utf-8-sig", errors="replace"))
    if project is not None:
        table = tomllib.loads(Path(project).read_text("utf-8-sig"))
        needed += table.get("project", {}).get("dependencies", [])
    print("\n".join(needed))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except tomllib.TOMLDecodeError as error:
        sys.exit(f"the list of dependencies is not valid TOML: {error}")
